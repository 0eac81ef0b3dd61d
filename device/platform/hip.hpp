// The HIP platform: wavefronts, pauses, this translation unit's state, and the runtime calls behind shmemx::launch.
#pragma once

#include <hip/hip_runtime.h>

#include "../shared/state.hpp"
#include "builtin_memory.hpp"
#include "software_half.hpp"

namespace kshmem {
namespace platform {

static __constant__ State own_state;
KSHMEM_DEVICE const State& state() { return own_state; }

using Mask = u64;
constexpr u32 kTileLanes = 64;

KSHMEM_DEVICE u32 warp_width() { return warpSize; }
KSHMEM_DEVICE u32 lane() { return __lane_id(); }
KSHMEM_DEVICE Mask active_lanes() { return __ballot(1); }
KSHMEM_DEVICE u32 count_lanes(Mask lanes) { return __popcll(lanes); }
KSHMEM_DEVICE u32 lowest_lane(Mask lanes) { return __ffsll(lanes) - 1; }
// The lanes of a wavefront run in lock step, so the ones named are the ones here.
KSHMEM_DEVICE u32 shuffle(Mask /*lanes*/, u32 value, u32 from) { return __shfl(value, static_cast<int>(from)); }
KSHMEM_DEVICE Mask ballot(Mask lanes, bool vote) { return __ballot(static_cast<int>(vote)) & lanes; }
KSHMEM_DEVICE void sync_lanes(Mask /*lanes*/) {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");
  __builtin_amdgcn_wave_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");
}
KSHMEM_DEVICE void sync_block() { __syncthreads(); }

KSHMEM_DEVICE u32 arbitrary() { return static_cast<u32>(clock64()) * 2654435761U >> 8; }

// For a clock of 100 MHz. On a card with a slower one, long waits are reported late.
KSHMEM_DEVICE u32 milliseconds() { return static_cast<u32>(__builtin_amdgcn_s_memrealtime() * 21 >> 21); }

KSHMEM_DEVICE void await_earlier_kernel() {}
KSHMEM_DEVICE void relax() {}
KSHMEM_DEVICE void resume() {}
KSHMEM_DEVICE void sleep(u32 nanoseconds) {
  for (u32 slept = 0; slept < nanoseconds; slept += 128) __builtin_amdgcn_s_sleep(3);  // 64 clocks a unit
}
[[noreturn]] KSHMEM_DEVICE void halt() { __builtin_trap(); }
// HIP's device assert goes through printf, which would cost every kernel its registers.
[[noreturn]] KSHMEM_DEVICE void halt_saying(const char* /*message*/, const char* /*call*/) { halt(); }

// The host side. Each returns null, or why it failed.
using Stream = hipStream_t;
constexpr const char* kName = "hip";

inline const char* reason(hipError_t status) {
  if (status == hipSuccess) return nullptr;
  (void)hipGetLastError();
  return hipGetErrorString(status);
}
inline const char* take_error() { return reason(hipGetLastError()); }

static inline const char* write_state(const State* value, void* stream) {
  const char* error = reason(hipMemcpyToSymbolAsync(HIP_SYMBOL(own_state), value, sizeof(State), 0,
                                                    hipMemcpyHostToDevice, static_cast<Stream>(stream)));
  return error != nullptr ? error : reason(hipStreamSynchronize(static_cast<Stream>(stream)));
}

template <class... Parameters>
const char* launch(void (*kernel)(Parameters...), dim3 grid, dim3 block, size_t shared, Stream stream, bool together,
                   Parameters... arguments) {
  void* list[] = {const_cast<void*>(static_cast<const void*>(&arguments))..., nullptr};
  const void* entry = reinterpret_cast<const void*>(kernel);
  return reason(together ? hipLaunchCooperativeKernel(entry, grid, block, list, static_cast<u32>(shared), stream)
                         : hipLaunchKernel(entry, grid, block, list, shared, stream));
}
template <class Kernel>
const char* launch_packed(Kernel* kernel, dim3 grid, dim3 block, size_t shared, Stream stream, void** list) {
  return reason(hipLaunchCooperativeKernel(reinterpret_cast<const void*>(kernel), grid, block, list,
                                           static_cast<u32>(shared), stream));
}
inline const char* blocks_per_multiprocessor(int* blocks, const void* kernel, int threads, size_t shared) {
  return reason(hipOccupancyMaxActiveBlocksPerMultiprocessor(blocks, kernel, threads, shared));
}
inline const char* synchronize(Stream stream) { return reason(hipStreamSynchronize(stream)); }
inline const char* create_stream(Stream* stream) {
  return reason(hipStreamCreateWithFlags(stream, hipStreamNonBlocking));
}
inline const char* destroy_stream(Stream stream) { return reason(hipStreamDestroy(stream)); }
inline const char* copy(void* to, const void* from, size_t bytes, Stream stream) {
  return reason(hipMemcpyAsync(to, from, bytes, hipMemcpyDefault, stream));
}
inline const char* allocate(void** memory, size_t bytes) { return reason(hipMalloc(memory, bytes)); }
inline const char* release(void* memory) { return reason(hipFree(memory)); }

KSHMEM_DEVICE void* dynamic_shared() {
  extern __shared__ __attribute__((aligned(16))) char kshmem_dynamic_shared[];
  return kshmem_dynamic_shared;
}

}  // namespace platform
}  // namespace kshmem
