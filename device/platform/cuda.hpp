// The CUDA platform: warps, pauses, this translation unit's state, and the runtime calls behind shmemx::launch.
#pragma once

#include <cuda_runtime.h>

#include "../shared/state.hpp"
#include "cuda_memory.hpp"

namespace kshmem {
namespace platform {

static __constant__ State state;

using Mask = u32;
constexpr u32 kTileLanes = 32;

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
KSHMEM_DEVICE void sync_lanes(Mask lanes) { __syncwarp(lanes); }
KSHMEM_DEVICE void sync_block() { __syncthreads(); }

KSHMEM_DEVICE u32 arbitrary() { return static_cast<u32>(clock64()) * 2654435761U >> 8; }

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

// Between two looks at a flag, and after the last. The hardware already shares its time among warps and lanes.
KSHMEM_DEVICE void relax() {}
KSHMEM_DEVICE void resume() {}
KSHMEM_DEVICE void sleep(u32 nanoseconds) { __nanosleep(nanoseconds); }
[[noreturn]] KSHMEM_DEVICE void halt() {
  __trap();
  __builtin_unreachable();
}
// For when there is no mailbox to report through.
[[noreturn]] KSHMEM_DEVICE void halt_saying(const char* message, const char* call) {
#ifdef __CUDA_ARCH__
  __assert_fail(message, "kshmem", 0, call);
#else
  (void)message, (void)call;
#endif
  halt();
}

// The host side. Each returns null, or why it failed.
using Stream = cudaStream_t;
constexpr const char* kName = "cuda";

KSHMEM_LOCAL const char* reason(cudaError_t status) {
  if (status == cudaSuccess) return nullptr;
  (void)cudaGetLastError();
  return cudaGetErrorString(status);
}

KSHMEM_LOCAL const char* write_state(const State* value, void* stream) {
  const char* error = reason(
      cudaMemcpyToSymbolAsync(state, value, sizeof(State), 0, cudaMemcpyHostToDevice, static_cast<Stream>(stream)));
  return error != nullptr ? error : reason(cudaStreamSynchronize(static_cast<Stream>(stream)));
}

template <class... Parameters>
KSHMEM_LOCAL const char* launch(void (*kernel)(Parameters...), dim3 grid, dim3 block, size_t shared, Stream stream,
                                bool together, Parameters... arguments) {
  void* list[] = {const_cast<void*>(static_cast<const void*>(&arguments))..., nullptr};
  const void* entry = reinterpret_cast<const void*>(kernel);
  return reason(together ? cudaLaunchCooperativeKernel(entry, grid, block, list, shared, stream)
                         : cudaLaunchKernel(entry, grid, block, list, shared, stream));
}
KSHMEM_LOCAL const char* blocks_per_multiprocessor(int* blocks, const void* kernel, int threads, size_t shared) {
  return reason(cudaOccupancyMaxActiveBlocksPerMultiprocessor(blocks, kernel, threads, shared));
}
KSHMEM_LOCAL const char* synchronize(Stream stream) { return reason(cudaStreamSynchronize(stream)); }
KSHMEM_LOCAL const char* create_stream(Stream* stream) {
  return reason(cudaStreamCreateWithFlags(stream, cudaStreamNonBlocking));
}
KSHMEM_LOCAL const char* destroy_stream(Stream stream) { return reason(cudaStreamDestroy(stream)); }
KSHMEM_LOCAL const char* copy(void* to, const void* from, size_t bytes, Stream stream) {
  return reason(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream));
}
KSHMEM_LOCAL const char* allocate(void** memory, size_t bytes) { return reason(cudaMalloc(memory, bytes)); }
KSHMEM_LOCAL const char* release(void* memory) { return reason(cudaFree(memory)); }

KSHMEM_DEVICE void* dynamic_shared() {
  extern __shared__ __align__(16) char kshmem_dynamic_shared[];
  return kshmem_dynamic_shared;
}

}  // namespace platform
}  // namespace kshmem
