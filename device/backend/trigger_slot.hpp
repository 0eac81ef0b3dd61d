// The kernels' side of a slot, which is the same for every backend.
#pragma once

#include "../wait.hpp"

namespace kshmem {
namespace device {
namespace slots {

KSHMEM_DEVICE TriggerTable& table() { return platform::state().control()->triggers; }
KSHMEM_DEVICE Doorbells& doorbells(u32 index) { return platform::state().pinned->doorbells[index]; }

// The caller has fenced the round's data. Whichever store fires the round comes last, so none can land in a later use.
KSHMEM_DEVICE void fire(u32 index, u32 flags, u64 doorbell, u64 round) {
  platform::store_relaxed(&doorbells(index).fired, round);
  if ((flags & TriggerSlot::kOnGpu) != 0) platform::store_relaxed(&table().slots[index].fired, round);
  if (doorbell != 0) platform::store_relaxed(reinterpret_cast<u64*>(doorbell), u64{1});
}

// The acquire pairs with the backend's completion of the round.
KSHMEM_DEVICE bool is_done(u32 index, u32 flags, u64 round) {
  return platform::load_acquire((flags & TriggerSlot::kOnGpu) != 0 ? &table().slots[index].done
                                                                   : &doorbells(index).done) >= round;
}

// A round that the host carries out may need this PE's inbox.
KSHMEM_DEVICE bool needs_host(u32 flags) {
  return (flags & (TriggerSlot::kOnGpu | TriggerSlot::kHasBackend)) == TriggerSlot::kHasBackend;
}

}  // namespace slots
}  // namespace device
}  // namespace kshmem
