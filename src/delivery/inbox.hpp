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

  // The next four need the lock.
  void lock() { lock_.lock(); }
  void unlock() { lock_.unlock(); }
  u64 room() const { return kInboxCells - (pushed_ - done_.load(std::memory_order_relaxed)); }
  bool full() const { return room() == 0; }
  // The old value that the last entry fetches will be there by the time it is done.
  void keep_result(u64* place) { fetches_.emplace_back(pushed_, place); }

  // The standard does not order two operations on one word without a fence, but the direct path does, and results
  // should not depend on the path. So an entry waits for an update that could share its round, unless the two commute.
  [[gnu::always_inline]] u64 push(Command command, const void* word, u64 operand, u64 expected) {
    const u64 count = pushed_, address = address_bits(word);
    const auto index = static_cast<u32>(count);
    const u32 reach =
        std::min({kInboxRound, static_cast<u32>(count - done_.load(std::memory_order_relaxed)), index - last_ordered_});
    u16* halves = stamps_[address / 8 * 0x9e3779b97f4a7c15ULL >> (64 - kHashBits)].halves;
    u16 &first = halves[address / 4 % 2], &last = halves[(address + command.size() - 1) / 4 % 2];
    if (std::min<u16>(index - first, index - last) <= reach && clashes(command, address, reach)) [[unlikely]]
      command.bits |= Command::kOrdered;
    if (command.ordered()) last_ordered_ = index;
    if (!command.fetches()) first = last = static_cast<u16>(index);

    const Cell cell = Cell::make(inbox_mark(index), command, 0, address, operand, expected);
    Cell* cells = pinned_->inbox;
    if (reach > 8) prefetch_to_write(&cells[(index + 48) % kInboxCells]);
    // The release pairs with the fence before a signal in serve().
#pragma GCC unroll 4
    for (int i = 0; i < 4; ++i)
      std::atomic_ref(cells[index % kInboxCells].word[i]).store(cell.word[i], std::memory_order_release);
    return pushed_ = count + 1;
  }

  // The acquire pairs with the release in poll().
  bool done(u64 ticket) const { return done_.load(std::memory_order_acquire) >= ticket; }

  // Counts the times that the bulk channel has completed copies into the GPU heap. An entry of another channel that a
  // fence has put behind them must acquire those.
  std::atomic<u64> bulk_writes = 0;

  // Returns whether anything has finished. Starts the helper kernel if no waiting thread seems to be serving.
  bool poll();

 private:
  // For each half of the 8-byte words of some hash, the low bits of the last entry that changed one and is not waited
  // for.
  struct Stamps {
    u16 halves[2];
  };
  static constexpr u32 kHashBits = 15;

  bool clashes(Command command, u64 address, u32 reach) const;
  void start_helper(Clock::time_point now);

  SpinLock lock_;
  CopyTracker copier_;
  int my_pe_;
  Pinned* pinned_ = nullptr;
  Control* control_ = nullptr;
  u64 pushed_ = 0, helper_ = 0, prompt_helpers_ = 0;
  std::atomic<u64> done_ = 0;
  std::deque<std::pair<u64, u64*>> fetches_;
  std::vector<Stamps> stamps_;
  u32 last_ordered_ = 0;
  bool waiters_ = true;  // whether a waiting thread, and not the helper, served the last entries
  bool watching_ = false, warned_ = false;
  Clock::time_point prompted_;
  Clock::time_point since_;  // when it last moved
};

}  // namespace kshmem
