// The HIP platform: wavefronts, pauses, and this translation unit's state.
#pragma once

#include "../abi/state.hpp"
#include "builtin_memory.hpp"
#include "hip_launch.hpp"
#include "software_half.hpp"

namespace kshmem {
namespace platform {

static __constant__ State kshmem_device_state;
KSHMEM_DEVICE const State& state() { return kshmem_device_state; }

using Mask = u64;
constexpr u32 kTileLanes = 64;

KSHMEM_DEVICE constexpr bool in_lock_step() { return true; }
KSHMEM_DEVICE u32 warp_width() { return warpSize; }
KSHMEM_DEVICE u32 lane() { return __lane_id(); }
KSHMEM_DEVICE Mask active_lanes() { return __ballot(1); }
KSHMEM_DEVICE u32 count_lanes(Mask lanes) { return __popcll(lanes); }
KSHMEM_DEVICE u32 lowest_lane(Mask lanes) { return __ffsll(lanes) - 1; }
// The lanes of a wavefront run in lock step, so the ones named are the ones here.
KSHMEM_DEVICE u32 shuffle(Mask /*lanes*/, u32 value, u32 from) { return __shfl(value, static_cast<int>(from)); }
KSHMEM_DEVICE Mask ballot(Mask lanes, bool vote) { return __ballot(static_cast<int>(vote)) & lanes; }
// Those of the lanes that have the caller's value.
KSHMEM_DEVICE Mask match(Mask lanes, u32 value) {
  Mask equals = 0;
  for (Mask left = lanes; left != 0;) {
    const bool equal = value == shuffle(lanes, value, lowest_lane(left));
    const Mask voters = ballot(lanes, equal);
    if (equal) equals = voters;
    left &= ~voters;
  }
  return equals;
}
KSHMEM_DEVICE void sync_lanes(Mask /*lanes*/) {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");
  __builtin_amdgcn_wave_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");
}
// The leader's fence waits only for its own wavefront's stores.
KSHMEM_DEVICE void sync_block() {
  await_stores();
  __syncthreads();
}

KSHMEM_DEVICE u32 arbitrary() { return static_cast<u32>(clock64()) * 2654435761U >> 8; }

// For a clock of 100 MHz. On a card with a slower one, long waits are reported late.
KSHMEM_DEVICE u32 milliseconds() {
#if __has_builtin(__builtin_readsteadycounter)
  const u64 ticks = __builtin_readsteadycounter();
#elif HIP_VERSION_MAJOR >= 6  // RDNA 3 has dropped the instruction
  const u64 ticks = wall_clock64();
#else
  const u64 ticks = __builtin_amdgcn_s_memrealtime();
#endif
  return static_cast<u32>(ticks * 21 >> 21);
}

KSHMEM_DEVICE void await_earlier_kernel() {}
KSHMEM_DEVICE void relax() {}
KSHMEM_DEVICE void resume() {}
KSHMEM_DEVICE Mask enter_loop() { return 0; }
KSHMEM_DEVICE void leave_loop(Mask /*lanes*/) {}
KSHMEM_DEVICE void sleep(u32 nanoseconds) {
  for (u32 slept = 0; slept < nanoseconds; slept += 128) __builtin_amdgcn_s_sleep(3);  // 64 clocks a unit
}
[[noreturn]] KSHMEM_DEVICE void halt() { __builtin_trap(); }
// HIP's device assert goes through printf, which would cost every kernel its registers.
[[noreturn]] KSHMEM_DEVICE void halt_saying(const char* /*message*/, const char* /*call*/) { halt(); }

KSHMEM_LOCAL const char* write_state(const State* value, void* stream) {
  const char* error = reason(hipMemcpyToSymbolAsync(HIP_SYMBOL(kshmem_device_state), value, sizeof(State), 0,
                                                    hipMemcpyHostToDevice, static_cast<Stream>(stream)));
  return error != nullptr ? error : reason(hipStreamSynchronize(static_cast<Stream>(stream)));
}

KSHMEM_DEVICE void* dynamic_shared() {
  extern __shared__ __attribute__((aligned(16))) char kshmem_dynamic_shared[];
  return kshmem_dynamic_shared;
}

}  // namespace platform
}  // namespace kshmem
