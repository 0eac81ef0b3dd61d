// The kernels' side of a lane, which is the same for every engine.
#pragma once

#include "../wait.hpp"

namespace kshmem {
namespace device {
namespace lanes {

KSHMEM_DEVICE Board& board() { return platform::state().control()->board; }
KSHMEM_DEVICE Bells& bells(u32 index) { return platform::state().pinned->bells[index]; }

// The caller has fenced the round's data. Whichever store fires the round comes last, so none can land in a later use.
KSHMEM_DEVICE void ring(u32 index, u32 flags, u64 doorbell, u64 round) {
  platform::store_relaxed(&bells(index).rung, round);
  if ((flags & Lane::kOnGpu) != 0) platform::store_relaxed(&board().lanes[index].rung, round);
  if (doorbell != 0) platform::store_relaxed(reinterpret_cast<u64*>(doorbell), u64{1});
}

// The acquire pairs with the engine's completion of the round.
KSHMEM_DEVICE bool is_done(u32 index, u32 flags, u64 round) {
  return platform::load_acquire((flags & Lane::kOnGpu) != 0 ? &board().lanes[index].done : &bells(index).done) >= round;
}

// A round that the host carries out may need this PE's inbox.
KSHMEM_DEVICE bool needs_host(u32 flags) { return (flags & (Lane::kOnGpu | Lane::kHasEngine)) == Lane::kHasEngine; }

KSHMEM_DEVICE void count(Path path, u64 bytes) {
  if (!platform::state().counting) return;
  Count& count = board().counts[path];
  platform::atomic_add<false>(bytes > 8 ? &count.transfers : &count.words, u64{1});
  platform::atomic_add<false>(&count.bytes, bytes);
}

}  // namespace lanes
}  // namespace device
}  // namespace kshmem
