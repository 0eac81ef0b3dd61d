// Carries out one operation on one word of mapped memory. Kernels and the host both use it.
#pragma once

#include "abi/types.hpp"
#include "platform/select.hpp"

namespace kshmem {

template <class T>
KSHMEM_DEVICE T access_word(Atomic op, T* word, T operand) {
  if (op == Atomic::load) return platform::load_acquire(word);
  platform::store_relaxed(word, operand);
  return 0;
}

template <bool Fetch, bool Reals, class T>
KSHMEM_DEVICE T update_word(Atomic op, T* word, T operand, T expected) {
  switch (op) {
    case Atomic::swap: return platform::atomic_swap(word, operand);
    case Atomic::compare_swap: return platform::atomic_compare_swap(word, expected, operand);
    case Atomic::add: return platform::atomic_add<Fetch>(word, operand);
    case Atomic::bit_and: return platform::atomic_and<Fetch>(word, operand);
    case Atomic::bit_or: return platform::atomic_or<Fetch>(word, operand);
    case Atomic::bit_xor: return platform::atomic_xor<Fetch>(word, operand);
    case Atomic::float_add: return Reals ? platform::atomic_float_add<Fetch>(word, operand) : 0;
    default: return access_word(op, word, operand);
  }
}

KSHMEM_DEVICE u64 load_word(const void* word, u32 size) {
  if (size == 8) return platform::load_relaxed(static_cast<const u64*>(word));
  if (size == 4) return platform::load_relaxed(static_cast<const u32*>(word));
  if (size == 2) return platform::load_relaxed(static_cast<const u16*>(word));
  return platform::load_relaxed(static_cast<const u8*>(word));
}

// Returns the old value, if Fetch. Without `Doubles`, the caller sees to the adding of those.
template <bool Fetch, bool Doubles = true>
KSHMEM_DEVICE u64 apply(Atomic op, u32 size, void* word, u64 operand, u64 expected) {
  if (size == 8) return update_word<Fetch, Doubles>(op, static_cast<u64*>(word), operand, expected);
  if (size == 4) {
    return update_word<Fetch, true>(op, static_cast<u32*>(word), static_cast<u32>(operand), static_cast<u32>(expected));
  }
  if (size == 2) return access_word(op, static_cast<u16*>(word), static_cast<u16>(operand));
  return access_word(op, static_cast<u8*>(word), static_cast<u8>(operand));
}

}  // namespace kshmem
