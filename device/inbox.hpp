// Serves the host: carries out what it has put into the inbox, and copies its ring cursors into GPU memory.
// Whoever waits in the library does this, and a kernel in the copier's context when nobody does.
#pragma once

#include "abi/state.hpp"
#include "soft_double.hpp"
#include "word.hpp"

namespace kshmem {
namespace device {

// Returns the head, with kInboxLocked if somebody else holds the lock. The acquire pairs with the fence in report().
KSHMEM_DEVICE u64 try_lock_inbox(Control* control) {
  return platform::atomic_or<true>(&control->inbox_head, kInboxLocked);
}

// The cursors and the report need no fence here. If an older one lands last, somebody only waits for the next.
KSHMEM_DEVICE void unlock_inbox(Control* control, u32 head) {
  platform::store_relaxed(&control->inbox_head, u64{head});
}

// The fence pairs with the host's acquire of the report, and with the next holder's of the lock.
KSHMEM_DEVICE void report(Pinned* pinned, u64 done) {
  platform::fence_after_fetches();
  platform::store_relaxed(&pinned->inbox_done, done);
}

// Of the rings that somebody waits on. Whoever has yet to see what it waits for asks again.
template <class Drainers>
KSHMEM_DEVICE void copy_cursors(Control* control) {
  u32 wanted = platform::load_relaxed(&control->cursors_wanted) & ~kHelperWaits;
  if (wanted == 0) return;
  const HostRing* rings = Drainers::kHasState ? platform::state().host_rings : control->host_rings;
  KSHMEM_NO_UNROLL
  for (u32 channel = 0; wanted != 0; wanted >>= 1, ++channel) {
    if (wanted % 2 == 0) continue;
    Cursors& copy = control->rings[channel].cursors;
    const Vector now = platform::load_relaxed(reinterpret_cast<const Vector*>(&rings[channel].cursors));
    const auto sum = static_cast<u32>(now.low + (now.low >> 32) + now.high);
    if (sum == platform::load_relaxed(&copy.sum)) continue;
    platform::fence_system();  // acquires the host's release of the cursors, and releases them to the waiters
    platform::store_relaxed(reinterpret_cast<Vector*>(&copy), {now.low, u64{sum} << 32 | static_cast<u32>(now.high)});
  }
  platform::store_relaxed(&control->cursors_wanted, 0U);
}

KSHMEM_DEVICE bool adds_double(Command command) { return command.op() == Atomic::float_add && command.size() == 8; }

// A waiter's round for an entry that adds a double. It reports and unlocks, so that no register is kept across it.
KSHMEM_DEVICE void add_to_double(u32 index) {
  Pinned* pinned = platform::state().pinned;
  const u64* words = pinned->inbox[index % kInboxCells].word;
  const Cell cell{
      {platform::load_relaxed(words), platform::load_relaxed(words + 1), platform::load_relaxed(words + 2), 0}};
  auto* target = reinterpret_cast<u64*>(cell.address());
  platform::fence_system();  // passes on what came before it
  u64 old = 0;
  KSHMEM_NO_UNROLL
  do {
    old = platform::load_relaxed(target);
  } while (platform::atomic_compare_swap(target, old, add_double_bits(old, cell.a())) != old);
  platform::store_relaxed(&pinned->inbox_results[index % kInboxCells], old);
  platform::fence_system();  // before the report
  report(pinned, index + 1);
  unlock_inbox(platform::state().control(), index + 1);
}

// What serve() returns to waiters if the next entry is one of those.
constexpr u32 kDoubleIsNext = ~0U;

// One round, by threads that hold the lock. Each member takes an entry, up to the first that must wait for the
// others. Returns how many there were, which the leader must then report.
template <class Drainers>
KSHMEM_DEVICE u32 serve(const Drainers& drainers, Control* control, Pinned* pinned, u32 head) {
  const u32 index = head + drainers.rank();
  const auto* halves = reinterpret_cast<const Vector*>(&pinned->inbox[index % kInboxCells]);
  const Vector front = platform::load_relaxed(halves), back = platform::load_relaxed(halves + 1);

  if (drainers.rank() == 0) copy_cursors<Drainers>(control);

  const Cell cell{{front.low, front.high, back.low, back.high}};
  const Command command = cell.command();
  const bool written = cell.marked(inbox_mark(index)), is_left = Drainers::kHasState && adds_double(command);
  const u32 entries = drainers.first(!written || is_left || (drainers.rank() != 0 && command.ordered()));
  if (entries == 0) return Drainers::kHasState && drainers.first(written && is_left) == 0 ? kDoubleIsNext : 0;
  if (drainers.rank() < entries) {
    if ((command.bits & Command::kAcquire) != 0) platform::fence_system();  // passes on what came before a signal
    // A swap has taken effect when it returns, which is far sooner than a store and a fence.
    const bool narrow = command.size() < 4;
    const Atomic op = command.op() == Atomic::store && !narrow ? Atomic::swap : command.op();
    const u64 old = apply<true, !Drainers::kHasState>(op, command.size(), reinterpret_cast<void*>(cell.address()),
                                                      cell.a(), cell.b());
    if (command.fetches()) platform::store_relaxed(&pinned->inbox_results[index % kInboxCells], old);
    if (command.fetches() || narrow) platform::fence_system();  // before the report
  }
  drainers.sync();
  return entries;
}

}  // namespace device
}  // namespace kshmem
