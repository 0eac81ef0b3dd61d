// The groups of device threads that make a call together. thread.hpp says what a group offers.
#pragma once

#include "thread.hpp"

namespace kshmem {
namespace device {

using kshmem::Thread;

KSHMEM_DEVICE u32 thread_rank() { return (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x; }
KSHMEM_DEVICE u32 block_size() { return blockDim.x * blockDim.y * blockDim.z; }

// The last warp of a block may be short.
struct Warp {
  static constexpr u32 kTile = platform::kTileLanes, kDepth = 8;
  KSHMEM_DEVICE static u32 rank() { return platform::lane(); }
  KSHMEM_DEVICE static u32 size() { return smaller(platform::warp_width(), block_size() - (thread_rank() - rank())); }
  KSHMEM_DEVICE static platform::Mask lanes() { return ~platform::Mask{0} >> (8 * sizeof(platform::Mask) - size()); }
  KSHMEM_DEVICE static void sync() { platform::sync_lanes(lanes()); }
  KSHMEM_DEVICE static u32 from_leader(u32 value) { return platform::shuffle(lanes(), value, 0); }
  KSHMEM_DEVICE static u64 from_lane(u64 value, u32 lane) {
    const u64 high = platform::shuffle(lanes(), static_cast<u32>(value >> 32), lane);
    return high << 32 | platform::shuffle(lanes(), static_cast<u32>(value), lane);
  }
  KSHMEM_DEVICE static bool any(bool vote) {
    sync();
    return platform::ballot(lanes(), vote) != 0;
  }
  // The warps in the caller's run of so many threads. The last run of a block may be short too.
  template <u32 Threads>
  KSHMEM_DEVICE static u32 count_in_run() {
    return (smaller(Threads, block_size() - thread_rank() / Threads * Threads) - 1) / platform::warp_width() + 1;
  }
  using Subgroup = Warp;
  KSHMEM_DEVICE static u32 subgroup_index() { return 0; }
  KSHMEM_DEVICE static u32 subgroups() { return 1; }
};

struct Block {
  static constexpr u32 kTile = platform::kTileLanes, kDepth = 8;
  KSHMEM_DEVICE static u32 rank() { return thread_rank(); }
  KSHMEM_DEVICE static u32 size() { return block_size(); }
  KSHMEM_DEVICE static void sync() { platform::sync_block(); }
  KSHMEM_DEVICE static bool any(bool vote) { return __syncthreads_or(vote ? 1 : 0) != 0; }
  using Subgroup = Warp;
  KSHMEM_DEVICE static u32 subgroup_index() { return rank() / platform::warp_width(); }
  KSHMEM_DEVICE static u32 subgroups() { return (size() + platform::warp_width() - 1) / platform::warp_width(); }
};

// All threads of a one-dimensional grid. They cannot synchronize, so this only shares out loops.
struct Grid {
  static constexpr u32 kTile = platform::kTileLanes, kDepth = 8;
  KSHMEM_DEVICE static u32 rank() { return blockIdx.x * blockDim.x + threadIdx.x; }
  KSHMEM_DEVICE static u32 size() { return gridDim.x * blockDim.x; }
};

// Whichever lanes of a warp happen to be at the same instruction.
class Lanes {
 public:
  static constexpr bool kHasState = true;  // see copy_cursors()

  KSHMEM_DEVICE Lanes() : lanes_(platform::active_lanes()) {}
  KSHMEM_DEVICE u32 rank() const { return before(platform::lane()); }
  KSHMEM_DEVICE u32 size() const { return platform::count_lanes(lanes_); }
  KSHMEM_DEVICE void sync() const { platform::sync_lanes(lanes_); }
  KSHMEM_DEVICE u32 from_leader(u32 value) const {
    return platform::shuffle(lanes_, value, platform::lowest_lane(lanes_));
  }
  // The lowest rank that votes yes, or the size.
  KSHMEM_DEVICE u32 first(bool vote) const {
    const platform::Mask votes = platform::ballot(lanes_, vote);
    return votes == 0 ? size() : before(platform::lowest_lane(votes));
  }
  // Every lane gets every lane's value, with that lane's rank.
  template <class Visit>
  KSHMEM_DEVICE void visit_all(u64 value, Visit visit) const {
    KSHMEM_NO_UNROLL
    for (platform::Mask left = lanes_; left != 0; left &= left - 1) {
      const u32 lane = platform::lowest_lane(left);
      const u64 high = platform::shuffle(lanes_, static_cast<u32>(value >> 32), lane);
      visit(high << 32 | platform::shuffle(lanes_, static_cast<u32>(value), lane), before(lane));
    }
  }
  // Each lane's `turn` is another number below the size.
  template <class Action>
  KSHMEM_DEVICE void take_turns(u32 turn, Action action) const {
    KSHMEM_NO_UNROLL
    for (u32 now = 0; now < size(); ++now) {
      if (now == turn) action();
      sync();
    }
  }
  // Each lane acts together with those that have its value. In lock step such sets take turns, so that none holds
  // anything while it waits for another.
  template <class Action>
  KSHMEM_DEVICE void with_equals(u32 value, Action action) const {
    const Lanes equals(platform::match(lanes_, value));
    if (!platform::in_lock_step()) action(equals);
    KSHMEM_NO_UNROLL
    for (platform::Mask left = platform::in_lock_step() ? lanes_ : 0; left != 0;) {
      const bool now = (equals.lanes_ >> platform::lowest_lane(left) & 1) != 0;
      if (now) action(equals);
      left &= ~platform::ballot(lanes_, now);
    }
  }

 private:
  KSHMEM_DEVICE explicit Lanes(platform::Mask lanes) : lanes_(lanes) {}
  KSHMEM_DEVICE u32 before(u32 lane) const { return platform::count_lanes(lanes_ & ((platform::Mask{1} << lane) - 1)); }
  platform::Mask lanes_;
};

// Lanes in lock step leave a wait only together. So where one may wait for what another does after its own wait, they
// must go one at a time.
template <class Action>
KSHMEM_DEVICE void without_lock_step(Action action) {
  if (!platform::in_lock_step()) return action();
  const Lanes lanes;
  lanes.take_turns(lanes.rank(), action);
}

}  // namespace device
}  // namespace kshmem
