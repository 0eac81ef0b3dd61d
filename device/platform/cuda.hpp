// The CUDA platform: warps, pauses, and this translation unit's state.
#pragma once

#include "../abi/version.hpp"
#include "cuda_memory.hpp"

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900 && __CUDACC_VER_MAJOR__ >= 12
#include "cuda_tma.hpp"
#endif

// The driver finds it by this name. With -rdc it is a template, which is how the device linker comes to keep one copy.
#if defined(__CUDACC_RDC__)
template <int>
KSHMEM_HIDDEN __constant__ kshmem::State kshmem_device_state = kshmem::unbound_state();
#define KSHMEM_STATE kshmem_device_state<0>
#elif defined(__CUDACC_RTC__)
__constant__ kshmem::State kshmem_device_state = kshmem::unbound_state();
#define KSHMEM_STATE kshmem_device_state
#else
static __constant__ kshmem::State kshmem_device_state = kshmem::unbound_state();
#define KSHMEM_STATE kshmem_device_state
#endif

#ifdef KSHMEM_LEAN
// See lean.hpp. It stands here because the host's pass must know every kernel.
template <int Part>
struct kshmem_lean_calls;
template <int Part>
static __global__ __maxnreg__(32) void kshmem_limiter(char* pointer, kshmem::u64 bytes, int number) {
#ifdef KSHMEM_DEVICE_PASS
  kshmem_lean_calls<Part>::make(pointer, bytes, number);
#endif
}
#endif

#ifdef KSHMEM_HIP_ON_NVIDIA
#include "hip_launch.hpp"
#elif !defined(KSHMEM_KERNELS_ONLY)
#include "cuda_launch.hpp"
#endif

namespace kshmem {
namespace platform {

KSHMEM_DEVICE const State& state() { return KSHMEM_STATE; }

using Mask = u32;
constexpr u32 kTileLanes = 32;

KSHMEM_DEVICE constexpr bool in_lock_step() { return false; }
KSHMEM_DEVICE u32 warp_width() { return 32; }
KSHMEM_DEVICE u32 lane() {
  u32 id;
  asm("mov.u32 %0, %%laneid;" : "=r"(id));
  return id;
}
KSHMEM_DEVICE Mask active_lanes() { return __activemask(); }
KSHMEM_DEVICE u32 count_lanes(Mask lanes) { return __popc(lanes); }
KSHMEM_DEVICE u32 lowest_lane(Mask lanes) { return __ffs(static_cast<int>(lanes)) - 1; }
KSHMEM_DEVICE u32 shuffle(Mask lanes, u32 value, u32 from) { return __shfl_sync(lanes, value, static_cast<int>(from)); }
KSHMEM_DEVICE Mask ballot(Mask lanes, bool vote) { return __ballot_sync(lanes, vote); }
KSHMEM_DEVICE Mask match(Mask lanes, u32 value) { return __match_any_sync(lanes, value); }
KSHMEM_DEVICE void sync_lanes(Mask lanes) { __syncwarp(lanes); }
KSHMEM_DEVICE void sync_block() { __syncthreads(); }

KSHMEM_DEVICE u32 arbitrary() { return static_cast<u32>(clock64()) * 2654435761U >> 8; }

// Nanoseconds over 2^20, which is near enough.
KSHMEM_DEVICE u32 milliseconds() {
  u64 nanoseconds;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(nanoseconds));
  return static_cast<u32>(nanoseconds >> 20);
}

KSHMEM_DEVICE float from_half(u16 bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}
KSHMEM_DEVICE u16 to_half(float value) {
  u16 bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}

// Comes first in a kernel that may be launched before the one ahead of it on its stream is quite over.
KSHMEM_DEVICE void await_earlier_kernel() {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

// Between two looks at a flag, and after the last. The hardware already shares its time among warps and lanes.
KSHMEM_DEVICE void relax() {}
KSHMEM_DEVICE void resume() {}
KSHMEM_DEVICE Mask enter_loop() { return 0; }
KSHMEM_DEVICE void leave_loop(Mask /*lanes*/) {}
KSHMEM_DEVICE void sleep(u32 nanoseconds) { __nanosleep(nanoseconds); }
[[noreturn]] KSHMEM_DEVICE void halt() {
  __trap();
  __builtin_unreachable();
}
// For when there is no mailbox to report through.
[[noreturn]] KSHMEM_DEVICE void halt_saying(const char* message, const char* call) {
#if defined(__CUDACC_RTC__)
  __assertfail(message, "kshmem", 0, call, sizeof(char));
#elif defined(__CUDA_ARCH__)
  __assert_fail(message, "kshmem", 0, call);
#else
  (void)message, (void)call;
#endif
  halt();
}

#ifndef KSHMEM_KERNELS_ONLY
KSHMEM_LOCAL const char* write_state(const State* value, void* stream) {
  const char* error = reason(cudaMemcpyToSymbolAsync(KSHMEM_STATE, value, sizeof(State), 0, cudaMemcpyHostToDevice,
                                                     static_cast<Stream>(stream)));
  return error != nullptr ? error : reason(cudaStreamSynchronize(static_cast<Stream>(stream)));
}
#endif

KSHMEM_DEVICE void* dynamic_shared() {
  extern __shared__ __align__(16) char kshmem_dynamic_shared[];
  return kshmem_dynamic_shared;
}

}  // namespace platform
}  // namespace kshmem
