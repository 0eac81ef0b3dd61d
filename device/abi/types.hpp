// The small vocabulary that kernels, the host and the wire have in common.
#pragma once

#include "../platform/integers.h"
#include "../platform/qualifiers.hpp"

namespace kshmem {

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long long;

// Sixteen bytes of any type: the unit of copies and reductions.
struct __attribute__((aligned(16), may_alias)) Vector {
  u64 low, high;
};

using AliasedWord = u32 __attribute__((may_alias));

enum Space : u32 { kGpuHeap, kHostHeap, kGlobals, kSpaces };

// Names the same object on every PE: a space and an offset into it.
using Address = u64;
constexpr u32 kOffsetBits = 56;
KSHMEM_SHARED Address make_address(u32 space, u64 offset) { return u64{space} << kOffsetBits | offset; }
KSHMEM_SHARED u32 space_of(Address address) { return static_cast<u32>(address >> kOffsetBits); }
KSHMEM_SHARED u64 offset_of(Address address) { return address & ((u64{1} << kOffsetBits) - 1); }

// Operations on one aligned word. All take 4 or 8 bytes; load and store also take 1 or 2.
enum class Atomic : u8 { load, store, swap, compare_swap, add, bit_and, bit_or, bit_xor, float_add };
// These need nothing of a link that a copy does not.
KSHMEM_SHARED bool is_access(Atomic op) { return op <= Atomic::store; }

// Whether a transfer is done with its local buffer when the call returns, or only after a quiet. Inside a kernel's put
// with a signal, it may be done once that has been sent.
enum class Completion : u8 { blocking, deferred, at_signal };

// Compares counters that wrap around.
KSHMEM_SHARED bool reached(u32 counter, u32 goal) { return static_cast<int>(counter - goal) >= 0; }

// Here and on the other quick paths, conditions are named first. Of a chain of && that computes them, nvcc makes
// branches.
KSHMEM_SHARED bool fits(u64 offset, u64 bytes, u64 limit) {
  const bool begins_inside = offset < limit, ends_inside = bytes <= limit - offset;
  return begins_inside && ends_inside;
}

// Whether a range that is not empty is one aligned word.
KSHMEM_SHARED bool is_word(u64 address, u64 bytes) { return bytes <= 8 && ((bytes | address) & (bytes - 1)) == 0; }

// One step of a hash.
KSHMEM_SHARED u64 stir(u64 bits) { return (bits ^ bits >> 29) * 0xbf58476d1ce4e5b9ULL ^ bits >> 32; }

template <class T>
KSHMEM_SHARED T smaller(T a, T b) {
  return a < b ? a : b;
}

template <class T>
KSHMEM_SHARED u64 address_bits(const T* pointer) {
  return reinterpret_cast<u64>(pointer);
}

template <class T>
KSHMEM_SHARED u64 to_bits(T value) {
  static_assert(sizeof(T) <= sizeof(u64), "a word has at most 8 bytes");
  u64 bits = 0;
  __builtin_memcpy(&bits, &value, sizeof(T));
  return bits;
}

template <class T>
KSHMEM_SHARED T from_bits(u64 bits) {
  T value;
  __builtin_memcpy(static_cast<void*>(&value), &bits, sizeof(T));
  return value;
}

}  // namespace kshmem
