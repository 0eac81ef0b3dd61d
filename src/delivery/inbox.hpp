// The host's side of the inbox, through which the GPU itself carries out every word operation on a GPU heap. All
// channels share it, since waiting threads then have one place to poll across the bus. A ticket of 0 is always done.
#pragma once

#include <mutex>
#include <vector>

#include "copy_tracker.hpp"

namespace kshmem {

class Inbox {
 public:
  explicit Inbox(int my_pe) : my_pe_(my_pe) {}

  // It waits until the copier before has no helper kernel left.
  void attach(std::unique_ptr<GpuCopier> copier, Pinned& pinned, Control* control);
  void detach() { copier_.attach(nullptr, nullptr); }

  // The next three need the lock.
  void lock() { lock_.lock(); }
  void unlock() { lock_.unlock(); }
  u64 room() const { return kInboxCells - (pushed_ - done_.load(std::memory_order_relaxed)); }
  // The old values that the last entries fetch will be there by the time those are done.
  void keep_results(u64* place, u32 count) { fetches_.push_back({pushed_ - count, pushed_, place}); }

  // An entry for each of `count` words. Only the first gets the command's flags for order. Returns the last ticket.
  //
  // The standard does not order two operations on one word without a fence, but the direct path does, and results
  // should not depend on the path. So an entry waits for an update that could share its round, unless the two commute.
  template <class Words>
  u64 push(Command command, u32 count, Words words) {
    Cell* const cells = pinned_->inbox;
    Stamps& stamps = *stamps_;
    auto index = static_cast<u32>(pushed_);
    u32 reach = std::min(static_cast<u32>(pushed_ - done_.load(std::memory_order_relaxed)), index - last_ordered_);
    for (const u32 end = index + count; index != end; ++index, ++reach) {
      const auto [address, operand, expected] = words(index + count - end);
      reach = std::min(reach, kInboxRound);
      u16& latest = stamps.latest[address / 8 * 0x9e3779b97f4a7c15ULL >> (64 - kHashBits)];
      if (static_cast<u16>(index - latest) <= reach && clashes(command, address, index, latest, reach)) [[unlikely]]
        command.bits |= Command::kOrdered;
      if (command.ordered()) [[unlikely]] {
        last_ordered_ = index;
        reach = 0;
      }
      if (!command.fetches()) stamps.earlier[index % kInboxRound] = std::exchange(latest, static_cast<u16>(index));

      const Cell cell = Cell::make(inbox_mark(index), command, 0, address, operand, expected);
      if (reach > 8) prefetch_to_write(&cells[(index + 48) % kInboxCells]);
      // The release pairs with the fence before a signal in serve().
#pragma GCC unroll 4
      for (int i = 0; i < 4; ++i) announce(cells[index % kInboxCells].word[i], cell.word[i]);
      command.bits &= ~(Command::kOrdered | Command::kAcquire);
    }
    return pushed_ += count;
  }

  // The acquire pairs with the release in poll().
  bool done(u64 ticket) const { return done_.load(std::memory_order_acquire) >= ticket; }

  // Counts the times that the bulk channel has completed copies into the GPU heap. An entry of another channel that a
  // fence has put behind them must acquire those.
  std::atomic<u64> bulk_writes = 0;

  // Returns whether anything has finished. Starts the helper kernel if no waiting thread seems to be serving.
  bool poll();

 private:
  static constexpr u32 kHashBits = 14;
  // The entries that change words of one hash and are not waited for, as a list of the low bits of their numbers.
  struct Stamps {
    u16 latest[1U << kHashBits];
    u16 earlier[kInboxRound];
  };
  struct Results {
    u64 next, end;  // entries
    u64* place;
  };

  bool clashes(Command command, u64 address, u32 index, u16 latest, u32 reach) const;
  void collect_results(u64 done);
  void start_helper(Clock::time_point now);

  SpinLock lock_;
  CopyTracker copier_;
  int my_pe_;
  Pinned* pinned_ = nullptr;
  Control* control_ = nullptr;
  u64 pushed_ = 0, helper_ = 0, prompt_helpers_ = 0;
  std::atomic<u64> done_ = 0;
  std::deque<Results> fetches_;
  std::unique_ptr<Stamps> stamps_;
  u32 last_ordered_ = 0;
  bool waiters_ = true;  // whether a waiting thread, and not the helper, served the last entries
  bool watching_ = false, warned_ = false;
  Clock::time_point prompted_;
  Clock::time_point since_;  // when it last moved
};

}  // namespace kshmem
