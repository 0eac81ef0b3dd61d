// CUDA's loads, stores, atomics and fences, all on global memory and with the scope of the whole system.
#pragma once

#include "../abi/types.hpp"

namespace kshmem {
namespace platform {

#define KSHMEM_PTX_ACCESS(T, Register, type, constraint)                                                        \
  KSHMEM_DEVICE T load_relaxed(const T* from) {                                                                 \
    Register value;                                                                                             \
    asm volatile("ld.relaxed.sys.global." type " %0, [%1];" : "=" constraint(value) : "l"(from) : "memory");    \
    return static_cast<T>(value);                                                                               \
  }                                                                                                             \
  KSHMEM_DEVICE T load_acquire(const T* from) {                                                                 \
    Register value;                                                                                             \
    asm volatile("ld.acquire.sys.global." type " %0, [%1];" : "=" constraint(value) : "l"(from) : "memory");    \
    return static_cast<T>(value);                                                                               \
  }                                                                                                             \
  KSHMEM_DEVICE void store_relaxed(T* to, T value) {                                                            \
    asm volatile("st.relaxed.sys.global." type " [%0], %1;" ::"l"(to), constraint(Register{value}) : "memory"); \
  }
KSHMEM_PTX_ACCESS(u8, u32, "u8", "r")
KSHMEM_PTX_ACCESS(u16, u16, "u16", "h")
KSHMEM_PTX_ACCESS(u32, u32, "u32", "r")
KSHMEM_PTX_ACCESS(u64, u64, "u64", "l")
#undef KSHMEM_PTX_ACCESS

// One instruction, but only each half is promised to be atomic.
KSHMEM_DEVICE Vector load_relaxed(const Vector* from) {
  Vector value;
  asm volatile("ld.relaxed.sys.global.v2.u64 {%0, %1}, [%2];"
               : "=l"(value.low), "=l"(value.high)
               : "l"(from)
               : "memory");
  return value;
}
KSHMEM_DEVICE Vector load_acquire(const Vector* from) {
  Vector value;
  asm volatile("ld.acquire.sys.global.v2.u64 {%0, %1}, [%2];"
               : "=l"(value.low), "=l"(value.high)
               : "l"(from)
               : "memory");
  return value;
}
KSHMEM_DEVICE void store_relaxed(Vector* to, Vector value) {
  asm volatile("st.relaxed.sys.global.v2.u64 [%0], {%1, %2};" ::"l"(to), "l"(value.low), "l"(value.high) : "memory");
}

// An atomic that fetches also acquires, since programs build their own locks and flags from them.
#define KSHMEM_PTX_UPDATE(name, T, op, constraint)                                                     \
  template <bool Fetch>                                                                                \
  KSHMEM_DEVICE T name(T* to, T value) {                                                               \
    T old = 0;                                                                                         \
    if (Fetch)                                                                                         \
      asm volatile("atom.acquire.sys.global." op " %0, [%1], %2;"                                      \
                   : "=" constraint(old)                                                               \
                   : "l"(to), constraint(value)                                                        \
                   : "memory");                                                                        \
    else                                                                                               \
      asm volatile("red.relaxed.sys.global." op " [%0], %1;" ::"l"(to), constraint(value) : "memory"); \
    return old;                                                                                        \
  }
#define KSHMEM_PTX_ATOMICS(T, bits, constraint)                            \
  KSHMEM_PTX_UPDATE(atomic_add, T, "add.u" bits, constraint)               \
  KSHMEM_PTX_UPDATE(atomic_float_add, T, "add.f" bits, constraint)         \
  KSHMEM_PTX_UPDATE(atomic_and, T, "and.b" bits, constraint)               \
  KSHMEM_PTX_UPDATE(atomic_or, T, "or.b" bits, constraint)                 \
  KSHMEM_PTX_UPDATE(atomic_xor, T, "xor.b" bits, constraint)               \
  KSHMEM_DEVICE T atomic_swap(T* to, T value) {                            \
    T old;                                                                 \
    asm volatile("atom.acquire.sys.global.exch.b" bits " %0, [%1], %2;"    \
                 : "=" constraint(old)                                     \
                 : "l"(to), constraint(value)                              \
                 : "memory");                                              \
    return old;                                                            \
  }                                                                        \
  KSHMEM_DEVICE T atomic_compare_swap(T* to, T expected, T value) {        \
    T old;                                                                 \
    asm volatile("atom.acquire.sys.global.cas.b" bits " %0, [%1], %2, %3;" \
                 : "=" constraint(old)                                     \
                 : "l"(to), constraint(expected), constraint(value)        \
                 : "memory");                                              \
    return old;                                                            \
  }
KSHMEM_PTX_ATOMICS(u32, "32", "r")
KSHMEM_PTX_ATOMICS(u64, "64", "l")
#undef KSHMEM_PTX_ATOMICS
#undef KSHMEM_PTX_UPDATE

// It may find an old value in the multiprocessor's cache, but none older than a store that is ordered before it.
KSHMEM_DEVICE u32 load_cached(const u32* from) {
  u32 value;
  asm volatile("ld.relaxed.cta.global.u32 %0, [%1];" : "=r"(value) : "l"(from) : "memory");
  return value;
}
KSHMEM_DEVICE u64 load_cached(const u64* from) {
  u64 value;
  asm volatile("ld.relaxed.cta.global.u64 %0, [%1];" : "=l"(value) : "l"(from) : "memory");
  return value;
}
// Counts among this GPU's threads. Only stores may depend on it, since it does not acquire, which would empty that
// cache.
KSHMEM_DEVICE u32 take_ticket(u32* counter) {
  u32 old;
  asm volatile("atom.relaxed.gpu.global.add.u32 %0, [%1], 1;" : "=r"(old) : "l"(counter) : "memory");
  return old;
}

KSHMEM_DEVICE void fence_system() { asm volatile("fence.acq_rel.sys;" ::: "memory"); }
// For this GPU's memory as its threads and a NIC see it, which both reach through the same cache.
KSHMEM_DEVICE void fence_device() { asm volatile("fence.acq_rel.gpu;" ::: "memory"); }
// The half of it that keeps later stores behind earlier accesses. It leaves the multiprocessor's cache alone.
KSHMEM_DEVICE void release_device() {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900 && __CUDACC_VER_MAJOR__ >= 13
  asm volatile("fence.release.gpu;" ::: "memory");
#else
  fence_device();
#endif
}
// It also keeps later loads behind earlier stores.
KSHMEM_DEVICE void fence_sequentially() { asm volatile("fence.sc.sys;" ::: "memory"); }
// Keeps later stores behind atomics that have fetched. Those were performed where all see them before they returned.
KSHMEM_DEVICE void fence_after_fetches() {}

}  // namespace platform
}  // namespace kshmem
