// Words that the host shares with the GPU, and a lock for a few instructions.
#pragma once

#include <atomic>

#include "backoff.hpp"

namespace kshmem {

// Acquires a word of pinned memory that the GPU writes.
template <class T>
T observe(T& word) {
  return std::atomic_ref(word).load(std::memory_order_acquire);
}

// Releases a word of pinned memory to the GPU.
template <class T>
void announce(T& word, std::type_identity_t<T> value) {
  std::atomic_ref(word).store(value, std::memory_order_release);
}

// The GPU's accesses leave lines shared, and x86 compilers make a prefetch for writing into one that only reads.
inline void prefetch_to_write(const void* line) {
#if defined(__x86_64__)
  asm("prefetchw %0" : : "m"(*static_cast<const char*>(line)));
#else
  __builtin_prefetch(line, 1);
#endif
}

// Being woken from a mutex takes longer than a round trip between two PEs.
class SpinLock {
 public:
  bool try_lock() { return !held_.load(std::memory_order_relaxed) && !held_.exchange(true, std::memory_order_acquire); }
  void lock() {
    for (Backoff backoff; !try_lock();) backoff.pause();
  }
  void unlock() { held_.store(false, std::memory_order_release); }

 private:
  std::atomic<bool> held_ = false;
};

}  // namespace kshmem
