#include "inbox.hpp"

#include "src/diagnostics/messages.hpp"

namespace kshmem {
namespace {

// A waiter answers within about half of this. A lone one takes an entry at a time, so a backlog gets help at once.
constexpr std::chrono::microseconds kGrace{12};
constexpr u64 kBacklog = 24;
constexpr std::chrono::seconds kPatience{30};

}  // namespace

// The standard does not order two operations on one word without a fence, but the direct path does, and results should
// not depend on the path. So an entry waits for an update that could share its round, unless the two commute.
Command Inbox::kept_in_order(Command command, const void* word) {
  const auto index = static_cast<u32>(pushed_);
  Update& earlier = updates_[address_bits(word) / 8 * 0x9e3779b97f4a7c15ULL >> 50];
  const bool commute = earlier.command == command.bits && command.op() >= Atomic::add;
  const u64 reach = std::min<u64>({kInboxRound, pushed_ - done_, index - last_ordered_});
  const bool clash = earlier.command != 0 && !commute && index - earlier.index <= reach;
  if (!command.fetches()) earlier = {index, command.bits & ~Command::kOrdered};
  if (clash) command.bits |= Command::kOrdered;
  if (command.ordered()) last_ordered_ = index;
  return command;
}

u64 Inbox::push(Command command, void* word, u64 operand, u64 expected) {
  command = kept_in_order(command, word);
  const auto index = static_cast<u32>(pushed_);
  const Cell cell = Cell::make(inbox_mark(index), command, 0, address_bits(word), operand, expected);
  Cell& slot = pinned_->inbox[index % kInboxCells];
  // The release pairs with the fence before an ordered entry in serve().
  for (int i = 0; i < 4; ++i) std::atomic_ref(slot.word[i]).store(cell.word[i], std::memory_order_release);
  return ++pushed_;
}

bool Inbox::poll() {
  if (done_ == pushed_) return false;
  const u32 finished = observe(pinned_->inbox_done) - static_cast<u32>(done_);
  done_ += finished;
  if (done_ == pushed_) {
    watching_ = false;
    return true;
  }
  copier_.check();
  const Clock::time_point now = Clock::now();
  if (finished != 0 || !std::exchange(watching_, true)) since_ = now;
  if (copier_.served(helper_) && (now - since_ > kGrace || pushed_ - done_ > kBacklog))
    helper_ = copier_.serve_inbox(control_);
  if (now - since_ > kPatience && !std::exchange(warned_, true)) {
    say("warning", my_pe_,
        "atomics and signals for this PE have waited 30 s for room on its GPU. A grid that fills the GPU must wait "
        "with "
        "shmem_wait_until or shmem_test, not in a loop of its own");
  }
  return finished != 0;
}

}  // namespace kshmem
