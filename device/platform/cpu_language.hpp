// The part of CUDA's language that kernels can use on the CPU platform.
#pragma once

#include <math.h>

#include <type_traits>

#include "builtin_memory.hpp"
#include "cpu_runtime.hpp"

#define __global__
#define __device__
#define __host__
#define __constant__
#define __forceinline__ inline
#define __launch_bounds__(...)
// A block runs on one OS thread from start to end.
#define __shared__ static thread_local

#define threadIdx (kshmem_cpu_self()->thread)
#define blockIdx (kshmem_cpu_self()->block)
#define blockDim (kshmem_cpu_self()->block_shape)
#define gridDim (kshmem_cpu_self()->grid_shape)
#define warpSize (static_cast<int>(kshmem_cpu_self()->warp_width))

struct alignas(16) double2 {
  double x, y;
};

namespace kshmem {
namespace cpu {

template <class T>
using Same = typename std::common_type<T>::type;  // keeps an argument out of deduction

// A full 32-bit mask means every lane, so that code written for CUDA also runs with warps of 64.
inline u64 widen(u64 mask) { return mask == 0xffffffffU ? ~u64{0} : mask; }

template <class T>
T take_from(u64 mask, T value, int lane, bool valid) {
  const u64* values = kshmem_cpu_meet(widen(mask), to_bits(value));
  return valid ? from_bits<T>(values[lane]) : value;
}

inline int lane() { return static_cast<int>(kshmem_cpu_self()->lane); }

template <class T, class Change>
T update(T* word, Change change) {
  T old;
  __atomic_load(word, &old, __ATOMIC_RELAXED);
  T next = change(old);
  while (!__atomic_compare_exchange(word, &old, &next, false, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE)) next = change(old);
  // An atomic that changes nothing is a poll, perhaps for another fiber of this block.
  if (to_bits(next) == to_bits(old)) {
    kshmem_cpu_yield();
  } else {
    kshmem_cpu_resume();
  }
  return old;
}

}  // namespace cpu
}  // namespace kshmem

inline void __syncthreads() { kshmem_cpu_sync_block(false); }
inline int __syncthreads_count(int vote) { return static_cast<int>(kshmem_cpu_sync_block(vote != 0)); }
inline int __syncthreads_or(int vote) { return __syncthreads_count(vote) != 0 ? 1 : 0; }
inline int __syncthreads_and(int vote) { return __syncthreads_count(vote == 0 ? 1 : 0) == 0 ? 1 : 0; }
inline void __syncwarp(unsigned long long mask = ~0ULL) { kshmem_cpu_meet(kshmem::cpu::widen(mask), 0); }
inline void __threadfence_block() { kshmem::platform::fence_system(); }
inline void __threadfence() { kshmem::platform::fence_system(); }
inline void __threadfence_system() { kshmem::platform::fence_system(); }
inline void __nanosleep(unsigned /*nanoseconds*/) { kshmem_cpu_yield(); }
inline int __popc(unsigned bits) { return __builtin_popcount(bits); }
inline int __popcll(unsigned long long bits) { return __builtin_popcountll(bits); }
inline int __ffs(int bits) { return __builtin_ffs(bits); }

inline unsigned long long __ballot_sync(unsigned long long mask, int vote) {
  const unsigned long long* votes = kshmem_cpu_meet(kshmem::cpu::widen(mask), vote != 0 ? 1 : 0);
  unsigned long long result = 0;
  for (int lane = 0; lane < warpSize; ++lane) result |= (votes[lane] & 1) << lane;
  return result & kshmem::cpu::widen(mask);
}
inline int __any_sync(unsigned long long mask, int vote) { return __ballot_sync(mask, vote) != 0 ? 1 : 0; }
inline int __all_sync(unsigned long long mask, int vote) { return __ballot_sync(mask, vote == 0 ? 1 : 0) == 0 ? 1 : 0; }

template <class T>
T __shfl_sync(unsigned long long mask, T value, int from, int width = warpSize) {
  return kshmem::cpu::take_from(mask, value, (kshmem::cpu::lane() & -width) + (from & (width - 1)), true);
}
template <class T>
T __shfl_up_sync(unsigned long long mask, T value, int delta, int width = warpSize) {
  return kshmem::cpu::take_from(mask, value, kshmem::cpu::lane() - delta, kshmem::cpu::lane() % width >= delta);
}
template <class T>
T __shfl_down_sync(unsigned long long mask, T value, int delta, int width = warpSize) {
  return kshmem::cpu::take_from(mask, value, kshmem::cpu::lane() + delta, kshmem::cpu::lane() % width + delta < width);
}
template <class T>
T __shfl_xor_sync(unsigned long long mask, T value, int flip, int width = warpSize) {
  const int from = kshmem::cpu::lane() ^ flip;
  return kshmem::cpu::take_from(mask, value, from, from / width <= kshmem::cpu::lane() / width);
}

#define KSHMEM_CPU_ATOMIC(name, result)                                              \
  template <class T>                                                                 \
  T name(T* word, kshmem::cpu::Same<T> value) {                                      \
    return kshmem::cpu::update(word, [=](T old) { return static_cast<T>(result); }); \
  }
KSHMEM_CPU_ATOMIC(atomicAdd, old + value)
KSHMEM_CPU_ATOMIC(atomicSub, old - value)
KSHMEM_CPU_ATOMIC(atomicAnd, (old & value))
KSHMEM_CPU_ATOMIC(atomicOr, old | value)
KSHMEM_CPU_ATOMIC(atomicXor, old ^ value)
KSHMEM_CPU_ATOMIC(atomicMin, value < old ? value : old)
KSHMEM_CPU_ATOMIC(atomicMax, value > old ? value : old)
KSHMEM_CPU_ATOMIC(atomicInc, old >= value ? 0 : old + 1)
KSHMEM_CPU_ATOMIC(atomicExch, ((void)old, value))
#undef KSHMEM_CPU_ATOMIC
template <class T>
T atomicCAS(T* word, kshmem::cpu::Same<T> expected, kshmem::cpu::Same<T> value) {
  return kshmem::cpu::update(word, [=](T old) { return old == expected ? value : old; });
}
