// Loads, stores, atomics and fences from the compiler's builtins, whose scope is the whole system. For all but CUDA.
#pragma once

#include "../abi/types.hpp"

namespace kshmem {
namespace platform {

// ThreadSanitizer does not follow fences, so under it each access carries the order that a fence would lend it.
#ifdef __SANITIZE_THREAD__
constexpr int kLoad = __ATOMIC_ACQUIRE, kStore = __ATOMIC_RELEASE, kUpdate = __ATOMIC_ACQ_REL,
              kFetch = __ATOMIC_ACQ_REL;
#else
constexpr int kLoad = __ATOMIC_RELAXED, kStore = __ATOMIC_RELAXED, kUpdate = __ATOMIC_RELAXED,
              kFetch = __ATOMIC_ACQUIRE;
#endif

template <class T>
KSHMEM_DEVICE T load_relaxed(const T* from) {
  return __atomic_load_n(from, kLoad);
}
template <class T>
KSHMEM_DEVICE T load_acquire(const T* from) {
  return __atomic_load_n(from, __ATOMIC_ACQUIRE);
}
template <class T>
KSHMEM_DEVICE void store_relaxed(T* to, T value) {
  __atomic_store_n(to, value, kStore);
}
KSHMEM_DEVICE Vector load_relaxed(const Vector* from) { return {load_relaxed(&from->low), load_relaxed(&from->high)}; }
KSHMEM_DEVICE Vector load_acquire(const Vector* from) { return {load_acquire(&from->low), load_acquire(&from->high)}; }
KSHMEM_DEVICE void store_relaxed(Vector* to, Vector value) {
  store_relaxed(&to->low, value.low);
  store_relaxed(&to->high, value.high);
}

// An atomic that fetches also acquires, since programs build their own locks and flags from them.
template <bool Fetch, class T>
KSHMEM_DEVICE T atomic_add(T* to, T value) {
  return __atomic_fetch_add(to, value, Fetch ? kFetch : kUpdate);
}
template <bool Fetch, class T>
KSHMEM_DEVICE T atomic_and(T* to, T value) {
  return __atomic_fetch_and(to, value, Fetch ? kFetch : kUpdate);
}
template <bool Fetch, class T>
KSHMEM_DEVICE T atomic_or(T* to, T value) {
  return __atomic_fetch_or(to, value, Fetch ? kFetch : kUpdate);
}
template <bool Fetch, class T>
KSHMEM_DEVICE T atomic_xor(T* to, T value) {
  return __atomic_fetch_xor(to, value, Fetch ? kFetch : kUpdate);
}
template <class T>
KSHMEM_DEVICE T atomic_swap(T* to, T value) {
  return __atomic_exchange_n(to, value, kFetch);
}
template <class T>
KSHMEM_DEVICE T atomic_compare_swap(T* to, T expected, T value) {
  __atomic_compare_exchange_n(to, &expected, value, false, kFetch, __ATOMIC_ACQUIRE);
  return expected;
}

// CUDA has cheaper forms of these.
template <class T>
KSHMEM_DEVICE T load_cached(const T* from) {
  return load_relaxed(from);
}
KSHMEM_DEVICE u32 take_ticket(u32* counter) { return atomic_add<true>(counter, 1U); }

template <class Real, class T>
KSHMEM_DEVICE T add_as(T* to, T value) {
  for (T old = load_relaxed(to);;) {
    const T seen = atomic_compare_swap(to, old, static_cast<T>(to_bits(from_bits<Real>(old) + from_bits<Real>(value))));
    if (seen == old) return old;
    old = seen;
  }
}
template <bool Fetch>
KSHMEM_DEVICE u32 atomic_float_add(u32* to, u32 value) {
  return add_as<float>(to, value);
}
template <bool Fetch>
KSHMEM_DEVICE u64 atomic_float_add(u64* to, u64 value) {
  return add_as<double>(to, value);
}

// Old compilers name no family of GPUs, and new ones warn of the width's macro.
#if defined(__GFX10__) || defined(__GFX11__)
#define KSHMEM_RDNA 1
#elif defined(__AMDGCN__) && __clang_major__ < 17
#if __AMDGCN_WAVEFRONT_SIZE == 32
#define KSHMEM_RDNA 1
#endif
#endif

// AMD's compilers leave this wait out after a write-back of the cache and before a block's barrier, and a signal then
// overtakes its data. They cannot drop it from inline assembly. RDNA counts stores apart from loads.
KSHMEM_DEVICE void await_stores() {
#if defined(__HIP_DEVICE_COMPILE__) && defined(__GFX12__)
  asm volatile("s_wait_storecnt 0x0" ::: "memory");
#elif defined(__HIP_DEVICE_COMPILE__) && defined(KSHMEM_RDNA)
  asm volatile("s_waitcnt_vscnt null, 0x0" ::: "memory");
#elif defined(__HIP_DEVICE_COMPILE__)
  asm volatile("s_waitcnt vmcnt(0)" ::: "memory");
#endif
}

KSHMEM_DEVICE void fence_system() {
  __atomic_thread_fence(__ATOMIC_SEQ_CST);
  await_stores();
}
// For this GPU's memory as its threads and a NIC see it. The NIC may not see into the caches.
KSHMEM_DEVICE void fence_device() { fence_system(); }
// The half of it that keeps later stores behind earlier accesses.
KSHMEM_DEVICE void release_device() { fence_device(); }
// It also keeps later loads behind earlier stores.
KSHMEM_DEVICE void fence_sequentially() { fence_system(); }
// Keeps later stores behind atomics that have fetched.
KSHMEM_DEVICE void fence_after_fetches() {
  __atomic_thread_fence(__ATOMIC_RELEASE);
  await_stores();
}

}  // namespace platform
}  // namespace kshmem
