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
  const u64 place = address_bits(word) / 8;
  const auto bytes = static_cast<u8>(((1U << command.size()) - 1) << address_bits(word) % 8);
  const auto kind = static_cast<u16>(command.bits & ~(Command::kOrdered | Command::kAcquire));
  const u64 reach = std::min<u64>({kInboxRound, pushed_ - done_, index - last_ordered_});
  Bucket& bucket = buckets_[place * 0x9e3779b97f4a7c15ULL >> (64 - kBucketBits)];
  Update *same = nullptr, *spare = nullptr;
  for (Update& update : bucket.updates) {
    const bool recent = index - update.index <= reach;
    if (recent && update.word == place) same = &update;
    if (!recent) spare = &update;
  }
  const bool commute = same != nullptr && same->command == kind && command.op() >= Atomic::add;
  // A full bucket starts a new round too, and all that it holds then lies in an earlier one.
  if (same != nullptr ? (same->bytes & bytes) != 0 && !commute : spare == nullptr) command.bits |= Command::kOrdered;
  if (command.ordered()) last_ordered_ = index;
  if (command.fetches()) return command;
  if (same != nullptr && !command.ordered()) {
    *same = {place, index, same->command == kind ? kind : u16{0}, static_cast<u8>(same->bytes | bytes)};
  } else {
    *(same != nullptr ? same : spare != nullptr ? spare : bucket.updates) = {place, index, kind, bytes};
  }
  return command;
}

u64 Inbox::push(Command command, void* word, u64 operand, u64 expected) {
  command = kept_in_order(command, word);
  const auto index = static_cast<u32>(pushed_);
  const Cell cell = Cell::make(inbox_mark(index), command, 0, address_bits(word), operand, expected);
  Cell& slot = pinned_->inbox[index % kInboxCells];
  // The release pairs with the fence before a signal in serve().
  for (int i = 0; i < 4; ++i) std::atomic_ref(slot.word[i]).store(cell.word[i], std::memory_order_release);
  return ++pushed_;
}

bool Inbox::poll() {
  if (done_ == pushed_) return false;
  // One server's report may arrive after the next one's. The helper always reports, so the true count comes again.
  const u64 report = observe(pinned_->inbox_done);
  const u32 finished =
      reached(static_cast<u32>(report), static_cast<u32>(done_)) ? static_cast<u32>(report - done_) : 0;
  done_ += finished;
  if (finished != 0) waiters_ = (report & kServedByHelper) == 0;
  if (done_ == pushed_) {
    watching_ = false;
    return true;
  }
  copier_.check();
  const Clock::time_point now = Clock::now();
  if (finished != 0 || !std::exchange(watching_, true)) since_ = now;
  if (copier_.served(helper_) && (!waiters_ || now - since_ > kGrace || pushed_ - done_ > kBacklog))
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
