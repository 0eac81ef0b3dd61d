// Untyped descriptions of the larger calls, as they pass from a typed name to whoever carries them out.
#pragma once

#include "types.hpp"

namespace kshmem {

// The values are those of SHMEM_CMP_* and SHMEM_SIGNAL_*.
enum class Comparison : int { equal, not_equal, greater, at_most, less, at_least };
constexpr int kSignalSet = 9, kSignalAdd = 10;

enum class Direction : u8 { put, get };

struct Signal {
  const void* word;
  u64 value;
  Atomic op;
};

// `blocks` runs of `bytes` bytes each. The strides are in bytes too.
struct Strides {
  u64 dest, source, bytes, blocks;

  // From the first byte to the last. Saturates, so that an overflow fails the bounds check.
  KSHMEM_SHARED u64 extent(u64 stride) const {
    if (blocks == 0 || bytes == 0) return 0;
    return blocks - 1 > (~u64{0} - bytes) / stride ? ~u64{0} : (blocks - 1) * stride + bytes;
  }
};

enum class Number : u8 {
  i8,
  i16,
  i32,
  i64,
  u8,
  u16,
  u32,
  u64,
  f16,
  bf16,
  f32,
  f64,
  long_double,
  complex_float,
  complex_double,  // host only
};
enum class Operator : u8 { sum, prod, min, max, bit_and, bit_or, bit_xor };
struct Reduction {
  Number number;
  Operator op;
};

enum class Pattern : u8 {
  sync,
  barrier,
  broadcast,
  collect,
  fcollect,
  alltoall,
  alltoalls,
  reduce,
  reduce_scatter,
  inscan,
  exscan
};

KSHMEM_SHARED bool is_sync(Pattern pattern) { return pattern == Pattern::sync || pattern == Pattern::barrier; }

struct Collective {
  u32 slot;
  int root;
  char* dest;
  const char* source;
  u64 bytes;        // what one PE gives to one other
  Strides strides;  // the same, for alltoalls
};

// What the members of a collective call must agree on. The host's own calls, such as allocation, also say which they
// are.
struct CollSignature {
  Vector bits;

  KSHMEM_SHARED static CollSignature of(Pattern pattern, Reduction reduction, u64 amount, int root, u8 internal = 0) {
    return {{pattern == Pattern::collect ? 0 : amount,
             static_cast<u64>(pattern) | static_cast<u64>(reduction.number) << 8 |
                 static_cast<u64>(reduction.op) << 16 | u64{internal} << 24 | u64{static_cast<u32>(root)} << 32}};
  }
  KSHMEM_SHARED u64 amount() const { return bits.low; }
  KSHMEM_SHARED Pattern pattern() const { return static_cast<Pattern>(bits.high & 255); }
  KSHMEM_SHARED u8 internal() const { return static_cast<u8>(bits.high >> 24); }
  KSHMEM_SHARED int root() const { return static_cast<int>(bits.high >> 32); }

  // A hash above a count of one, so that a sum of hashes also tells how many there are.
  KSHMEM_SHARED u64 hash() const { return stir(stir(bits.high) + bits.low) >> 32 << 32 | 1; }
};

}  // namespace kshmem
