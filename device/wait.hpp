// The one loop in which device threads wait. While it spins, it serves the host.
#pragma once

#include "group.hpp"
#include "inbox.hpp"
#include "stall.hpp"

namespace kshmem {
namespace device {

constexpr u32 kLooksInARow = 4;

// The lock is taken and given back within one call, so lanes that run in lock step cannot wait on each other for it.
KSHMEM_APART void progress(u32 spins) {
  Control* control = platform::state().control();
  const Lanes lanes;
  const u32 wanted = platform::load_relaxed(&control->cursors_wanted);
  u64 seen = kInboxLocked;
  if (lanes.rank() == 0 && wanted < kHelperWaits) seen = try_lock_inbox(control);
  if (lanes.from_leader(static_cast<u32>(seen >> 32)) != 0) {
    // A whole grid may be waiting, and the holder's accesses queue behind these attempts.
    platform::sleep(256 + 64 * smaller(spins, 128U));
    return;
  }
  const u32 head = lanes.from_leader(static_cast<u32>(seen));
  // With no direct peer, little but the inbox can end the wait, so it looks again at once.
  const State& state = platform::state();
  u32 entries = 0,
      looks = spins != 0 && state.mapped_count <= 1 && state.proxied && !state.triggered ? kLooksInARow : 1;
  if (lanes.from_leader(wanted) != 0) looks = 1;
  KSHMEM_NO_UNROLL
  for (; looks != 0 && entries == 0; --looks) entries = serve(lanes, control, platform::state().pinned, head);
  if (lanes.rank() == 0) {
    if (entries == kDoubleIsNext) return add_to_double(head);
    // Now and then without cause, in case the last report was overtaken and no helper has room to run.
    if (entries != 0 || platform::arbitrary() % 1024 == 0) report(platform::state().pinned, head + entries);
    unlock_inbox(control, head + entries);
  }
  if (entries != 0) platform::resume();
}

// A wait that is not eager still serves the host now and then, since its grid may leave no room for another kernel.
constexpr u32 kLazyPoll = 256;

// To save a register, `now_and_then` keeps its state in the count of spins, above the low byte.
template <class Done, class NowAndThen>
KSHMEM_DEVICE void spin(bool eager, Done done, NowAndThen now_and_then) {
  const u32 poll_mask = eager ? 0 : kLazyPoll - 1;
  const platform::Mask lanes = platform::enter_loop();
  KSHMEM_NO_UNROLL
  for (u32 spins = 1; !done(); ++spins) {
    if ((spins & poll_mask) == 0) {
      if (spins % kLazyPoll == 0) spins = now_and_then(spins - kLazyPoll);
      progress(spins);
    }
    platform::relax();
  }
  platform::leave_loop(lanes);
  platform::resume();
}

// For this PE's own operations. If they are held up, the host knows it and says so.
template <class Done>
KSHMEM_DEVICE void wait(bool eager, Done done) {
  spin(eager, done, [](u32 /*state*/) { return kLazyPoll; });
}

// For what the program must bring about. `describe` returns a Stall.
template <class Done, class Describe>
KSHMEM_DEVICE void wait(bool eager, Done done, const char* call, Describe describe) {
  spin(eager, done, [&](u32 since) { return mind_the_time(since, call, describe); });
}

// Between two looks in a loop of the caller's own.
KSHMEM_DEVICE void idle(bool eager) {
  if (eager || platform::arbitrary() % kLazyPoll == 0) progress(0);
  platform::relax();
}

}  // namespace device
}  // namespace kshmem
