// Tells when everything that a channel had started by some moment is complete, which is all that a quiet needs. The
// operations between two such moments are a generation, and share a counter.
#pragma once

#include <list>
#include <vector>

#include "op.hpp"

namespace kshmem {

class CompletionTracker {
 public:
  CompletionTracker() { begin(0); }
  CompletionTracker(const CompletionTracker&) = delete;
  CompletionTracker& operator=(const CompletionTracker&) = delete;
  ~CompletionTracker() = default;

  CompletionCounter& current() { return open_.back(); }

  // Ends the current generation. The next one's ring messages begin at this position.
  void cut(u32 ring_position) {
    if (!open_.back().done()) return begin(ring_position);
    open_.back().position = ring_position;
    open_.back().serial = ++serial_;
  }
  void cut() { cut(open_.back().position); }

  // Holds a count on `waiter` until all operations so far are complete.
  void notify(CompletionCounter& waiter) {
    cut();
    if (open_.size() > 1) std::prev(open_.end(), 2)->waiters.push_back(CompletionCounter::add(&waiter));
  }

  bool empty() const { return open_.front().done(); }
  // It changes when the oldest generation is complete, and is 0 if all are.
  u64 oldest() const { return empty() ? 0 : open_.front().serial; }
  // Every ring message before this position is complete.
  u32 completed_position() const { return open_.front().position; }

 private:
  struct Generation final : CompletionCounter {
    explicit Generation(CompletionTracker& owner) : CompletionCounter(CallsBack{}), tracker(owner) {}
    void completed() override { tracker.end(place); }

    CompletionTracker& tracker;
    std::list<Generation>::iterator place;
    u64 serial = 0;
    u32 position = 0;
    std::vector<CompletionCounter*> waiters;
  };

  void begin(u32 position) {
    if (spare_.empty()) spare_.emplace_back(*this);
    open_.splice(open_.end(), spare_, spare_.begin());
    Generation& made = open_.back();
    made.place = std::prev(open_.end());
    made.serial = ++serial_;
    made.position = position;
  }

  // One that ends before its elders leaves its waiters to them, so a stopped PE does not make the list grow.
  void end(std::list<Generation>::iterator ended) {
    if (std::next(ended) == open_.end()) return;
    for (CompletionCounter* waiter : ended->waiters) {
      if (ended == open_.begin()) {
        CompletionCounter::release(waiter);
      } else {
        std::prev(ended)->waiters.push_back(waiter);
      }
    }
    ended->waiters.clear();
    spare_.splice(spare_.begin(), open_, ended);
  }

  std::list<Generation> open_, spare_;
  u64 serial_ = 0;
};

}  // namespace kshmem
