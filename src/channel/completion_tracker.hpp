// Keeps track of what this PE has started and not seen completed, in the order started. That is all a quiet needs.
#pragma once

#include <deque>

#include "device/abi/types.hpp"

namespace kshmem {

class CompletionTracker {
 public:
  // Where in the ring the next operation comes from.
  void stamp(u32 ring_position) { position_ = ring_position; }

  u64 open() {
    entries_.push_back({position_, false});
    return next() - 1;
  }

  void close(u64 id) {
    entries_[id - first_].closed = true;
    for (; !entries_.empty() && entries_.front().closed; ++first_) entries_.pop_front();
  }

  u64 first() const { return first_; }
  u64 next() const { return first_ + entries_.size(); }
  bool closed_before(u64 id) const { return first_ >= id; }
  bool empty() const { return entries_.empty(); }
  // Every ring message before this position is complete.
  u32 completed_position() const { return entries_.empty() ? position_ : entries_.front().position; }

 private:
  struct Entry {
    u32 position;
    bool closed;
  };
  std::deque<Entry> entries_;
  u64 first_ = 0;
  u32 position_ = 0;
};

}  // namespace kshmem
