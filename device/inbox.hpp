// Serves the host: carries out what it has put into the inbox, and copies its ring cursors into GPU memory.
// Whoever waits in the library does this, and a kernel in the aperture's context when nobody does.
#pragma once

#include "shared/state.hpp"
#include "word.hpp"

namespace kshmem {
namespace device {

// Returns the head, with kInboxLocked if somebody else holds the lock. The acquire pairs with unlock_inbox.
KSHMEM_DEVICE u64 try_lock_inbox(Control* control) {
  return platform::atomic_or<true>(&control->inbox_head, kInboxLocked);
}

KSHMEM_DEVICE void unlock_inbox(Control* control, u32 head, bool wrote) {
  if (wrote) platform::fence_device();  // keeps the cursors and inbox_done from going backwards between holders
  platform::store_relaxed(&control->inbox_head, u64{head});
}

struct Served {
  u32 entries;
  bool wrote;  // meaningful for the leader only
};

// One round, by a crew that holds the lock. Each member takes an entry, up to the first that must wait for the others.
template <class Crew>
KSHMEM_DEVICE Served serve(const Crew& crew, Control* control, Pinned* pinned, u32 head) {
  const u32 index = head + crew.rank();
  const auto* halves = reinterpret_cast<const Vector*>(&pinned->inbox[index % kInboxCells]);
  const Vector front = platform::load_relaxed(halves), back = platform::load_relaxed(halves + 1);

  bool wrote = false;
  if (crew.rank() == 0) {
    auto* cached = reinterpret_cast<Vector*>(&control->cursors);
    const Vector now = platform::load_relaxed(reinterpret_cast<const Vector*>(&pinned->cursors));
    const Vector before = platform::load_relaxed(cached);
    wrote = now.low != before.low || now.high != before.high;
    if (wrote) {
      platform::fence_system();  // acquires the host's release of the cursors, and releases them to the waiters
      platform::store_relaxed(cached, now);
    }
  }

  const Cell cell{{front.low, front.high, back.low, back.high}};
  const Command command = cell.command();
  const u32 entries = crew.first(!cell.marked(inbox_mark(index)) || (crew.rank() != 0 && command.ordered()));
  if (entries == 0) return {0, wrote};
  if (crew.rank() < entries) {
    if (command.ordered()) platform::fence_system();  // passes on the data that the host copied in before a signal
    const u64 old =
        apply<true>(command.op(), command.size(), reinterpret_cast<void*>(cell.address()), cell.a(), cell.b());
    if (command.fetches()) platform::store_relaxed(&pinned->inbox_results[index % kInboxCells], old);
  }
  crew.sync();
  if (crew.rank() == 0) {
    platform::fence_system();  // pairs with the host's acquire of inbox_done
    platform::store_relaxed(&pinned->inbox_done, head + entries);
  }
  return {entries, true};
}

}  // namespace device
}  // namespace kshmem
