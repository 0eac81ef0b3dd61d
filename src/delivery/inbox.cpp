#include "inbox.hpp"

#include "src/diagnostics/messages.hpp"

namespace kshmem {
namespace {

// A waiter answers within about half of this. A lone one takes an entry at a time, so a backlog gets help at once.
constexpr std::chrono::microseconds kGrace{12};
constexpr std::chrono::microseconds kPromptly{200};  // after that, the application's context is taken to be blocked
constexpr u64 kBacklog = 24;
constexpr std::chrono::seconds kPatience{30};

}  // namespace

// Only the latest update of these bytes counts: if it commutes with this entry, then so do those that share its round.
bool Inbox::clashes(Command command, u64 address, u32 index, u16 latest, u32 reach) const {
  constexpr u32 kKind = ~(Command::kOrdered | Command::kAcquire);
  for (u32 before = 0, back = static_cast<u16>(index - latest); back > before && back <= reach;
       before = std::exchange(back, static_cast<u16>(index - stamps_->earlier[(index - back) % kInboxRound]))) {
    const Cell& earlier = pinned_->inbox[(index - back) % kInboxCells];
    if (earlier.address() / 8 != address / 8 || earlier.command().fetches()) continue;
    if (earlier.address() >= address + command.size() || address >= earlier.address() + earlier.command().size())
      continue;
    return ((earlier.command().bits ^ command.bits) & kKind) != 0 || command.op() < Atomic::add;
  }
  return false;
}

void Inbox::attach(std::unique_ptr<GpuCopier> copier, Pinned& pinned, Control* control) {
  const std::lock_guard lock(lock_);
  for (Backoff backoff; !copier_.idle(); backoff.pause()) copier_.poll();
  copier_.attach(std::move(copier), pinned.helper_marks);
  pinned_ = &pinned;
  control_ = control;
  if (!stamps_) stamps_ = std::make_unique<Stamps>();
}

// The helper takes its work from pinned memory, so one that comes late or twice does no harm.
void Inbox::start_helper(Clock::time_point now) {
  if (observe(pinned_->prompt_helpers) != prompt_helpers_) {
    if (now - std::max(prompted_, since_) < kPromptly) return;
  } else if (copier_.serve_inbox_promptly(control_, pinned_, &pinned_->prompt_helpers, prompt_helpers_ + 1)) {
    ++prompt_helpers_;
    prompted_ = now;
    return;
  }
  if (!copier_.served(helper_)) return;
  helper_ = copier_.serve_inbox(control_, pinned_);
  copier_.flush();
}

void Inbox::collect_results(u64 done) {
  for (; !fetches_.empty(); fetches_.pop_front()) {
    Results left = fetches_.front();
    for (; left.next < std::min(left.end, done); ++left.next)
      *left.place++ = pinned_->inbox_results[left.next % kInboxCells];
    fetches_.front() = left;
    if (left.next != left.end) return;
  }
}

bool Inbox::poll() {
  const std::unique_lock lock(lock_, std::try_to_lock);
  u64 done = done_.load(std::memory_order_relaxed);
  if (!lock || done == pushed_) return false;
  // One server's report may arrive after the next one's. The helper always reports, so the true count comes again.
  const u64 report = observe(pinned_->inbox_done);
  const u32 finished = reached(static_cast<u32>(report), static_cast<u32>(done)) ? static_cast<u32>(report - done) : 0;
  if (finished != 0) {
    done += finished;
    collect_results(done);
    done_.store(done, std::memory_order_release);
    waiters_ = (report & kServedByHelper) == 0;
  }
  if (done == pushed_) {
    watching_ = false;
    return true;
  }
  copier_.poll();
  const Clock::time_point now = Clock::now();
  if (finished != 0 || !std::exchange(watching_, true)) since_ = now;
  if (!waiters_ || now - since_ > kGrace || pushed_ - done > kBacklog) start_helper(now);
  if (now - since_ > kPatience && !std::exchange(warned_, true)) {
    say("warning", my_pe_,
        "atomics and signals for this PE have waited 30 s for room on its GPU. A grid that fills the GPU must wait "
        "with "
        "shmem_wait_until or shmem_test, not in a loop of its own");
  }
  return finished != 0;
}

}  // namespace kshmem
