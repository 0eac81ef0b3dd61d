#include "inbox.hpp"

#include "src/diagnostics/messages.hpp"

namespace kshmem {
namespace {

// A waiter answers within about half of this. A lone one takes an entry at a time, so a backlog gets help at once.
constexpr std::chrono::microseconds kGrace{12};
constexpr u64 kBacklog = 24;
constexpr std::chrono::seconds kPatience{30};

}  // namespace

u64 Inbox::push(Command command, void* word, u64 operand, u64 expected) {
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
