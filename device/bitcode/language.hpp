// What the device library needs of CUDA C++, from clang's builtins. With it the bitcode builds without a CUDA toolkit,
// and with a clang that is too old for the toolkit's headers but old enough for Triton to read its output.
#pragma once

// As under NVRTC, there are no system headers and no host code.
#define __CUDACC__ 1
#define __CUDACC_RTC__ 1
#define __device__ __attribute__((device))
#define __host__ __attribute__((host))
#define __constant__ __attribute__((constant))
#define __shared__ __attribute__((shared))
#define __align__(bytes) __attribute__((aligned(bytes)))

#include <__clang_cuda_builtin_vars.h>

#include "../platform/qualifiers.hpp"

#undef KSHMEM_AT
#define KSHMEM_AT(type, field) __builtin_offsetof(type, field)

using size_t = __SIZE_TYPE__;
using ptrdiff_t = __PTRDIFF_TYPE__;

struct __align__(16) double2 {
  double x, y;
};

// These take the place of platform/halves.h.
#define KSHMEM_HALVES_H
struct shmemx_half {
  unsigned short bits;
};
struct shmemx_bfloat16 {
  unsigned short bits;
};

KSHMEM_DEVICE unsigned __activemask() {
  unsigned lanes = 0;
  asm volatile("activemask.b32 %0;" : "=r"(lanes));
  return lanes;
}
KSHMEM_DEVICE int __popc(unsigned bits) { return __builtin_popcount(bits); }
KSHMEM_DEVICE int __ffs(int bits) { return __builtin_ffs(bits); }
KSHMEM_DEVICE unsigned __shfl_sync(unsigned lanes, unsigned value, int from) {
  return __nvvm_shfl_sync_idx_i32(lanes, static_cast<int>(value), from, 31);
}
KSHMEM_DEVICE unsigned __ballot_sync(unsigned lanes, bool vote) { return __nvvm_vote_ballot_sync(lanes, vote); }
KSHMEM_DEVICE unsigned __match_any_sync(unsigned lanes, unsigned value) {
  return __nvvm_match_any_sync_i32(lanes, value);
}
KSHMEM_DEVICE void __syncwarp(unsigned lanes) { __nvvm_bar_warp_sync(lanes); }
KSHMEM_DEVICE int __syncthreads_or(int vote) { return __nvvm_bar0_or(vote); }
KSHMEM_DEVICE int __syncthreads_count(int vote) { return __nvvm_bar0_popc(vote); }
KSHMEM_DEVICE long long clock64() { return __nvvm_read_ptx_sreg_clock64(); }
KSHMEM_DEVICE void __nanosleep(unsigned nanoseconds) { asm volatile("nanosleep.u32 %0;" ::"r"(nanoseconds)); }
KSHMEM_DEVICE void __trap() { asm volatile("trap;"); }
KSHMEM_DEVICE void* memcpy(void* to, const void* from, size_t bytes) { return __builtin_memcpy(to, from, bytes); }
// A call into the driver would make ptxas serialize a kernel's tensor-core instructions. So a kernel whose module was
// never initialized traps without a message.
KSHMEM_DEVICE void __assertfail(const char* /*message*/, const char* /*file*/, unsigned /*line*/,
                                const char* /*function*/, size_t /*character_size*/) {}
