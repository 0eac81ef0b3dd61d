#include "inbox.hpp"

#include "src/diagnostics/messages.hpp"

namespace kshmem {
namespace {

// A waiter answers within about half of this. A lone one takes an entry at a time, so a backlog gets help at once.
constexpr std::chrono::microseconds kGrace{12};
constexpr u64 kBacklog = 24;
constexpr std::chrono::seconds kPatience{30};

}  // namespace

// Only the latest update of these bytes counts: if it commutes with this entry, then so do those that share its round.
bool Inbox::clashes(Command command, u64 address, u32 reach) const {
  constexpr u32 kKind = ~(Command::kOrdered | Command::kAcquire);
  for (u32 back = 1; back <= reach; ++back) {
    const Cell& earlier = pinned_->inbox[(pushed_ - back) % kInboxCells];
    if (earlier.address() / 8 != address / 8 || earlier.command().fetches()) continue;
    if (earlier.address() >= address + command.size() || address >= earlier.address() + earlier.command().size())
      continue;
    return ((earlier.command().bits ^ command.bits) & kKind) != 0 || command.op() < Atomic::add;
  }
  return false;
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
