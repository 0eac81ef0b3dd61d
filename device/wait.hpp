// The one loop in which device threads wait. While it spins, it serves the host.
#pragma once

#include "group.hpp"
#include "inbox.hpp"

namespace kshmem {
namespace device {

// The lock is taken and given back within one call, so lanes that run in lock step cannot wait on each other for it.
KSHMEM_APART void progress(u32 spins) {
  Control* control = platform::state().control();
  const Lanes lanes;
  u64 seen = 0;
  if (lanes.rank() == 0) seen = try_lock_inbox(control);
  if (lanes.from_leader(static_cast<u32>(seen >> 32)) != 0) {
    // A whole grid may be waiting, and the holder's accesses queue behind these attempts.
    platform::sleep(256 + 64 * smaller(spins, 128U));
    return;
  }
  const u32 head = lanes.from_leader(static_cast<u32>(seen));
  const u32 entries = serve(lanes, control, platform::state().pinned, head);
  if (lanes.rank() == 0) {
    if (entries != 0) report(platform::state().pinned, head + entries);
    unlock_inbox(control, head + entries);
  }
  if (entries != 0) platform::resume();
}

// A wait that is not eager still serves the host now and then, since its grid may leave no room for another kernel.
constexpr u32 kLazyPoll = 256;

template <class Done>
KSHMEM_DEVICE void wait(bool eager, Done done) {
  const u32 poll_mask = eager ? 0 : kLazyPoll - 1;
  KSHMEM_NO_UNROLL
  for (u32 spins = 1; !done(); ++spins) {
    if ((spins & poll_mask) == 0) progress(spins);
    platform::relax();
  }
  platform::resume();
}

}  // namespace device
}  // namespace kshmem
