// An untyped description of what a wait or a test looks for.
#pragma once

#include "operation.hpp"

namespace kshmem {

struct Watch {
  const char* words;
  u64 count;
  const int* status;   // a word whose status is not zero is left out; may be null
  const char* values;  // one to compare with for each word, or null for `value`
  u64 value;
  Comparison comparison;
  u8 size;
  bool is_signed;

  // Maps a word to an unsigned number that is ordered the same way.
  KSHMEM_SHARED u64 key(u64 bits) const { return (bits << (64 - 8 * size)) ^ (is_signed ? u64{1} << 63 : 0); }

  KSHMEM_SHARED u64 value_for(u64 index) const {
    if (values == nullptr) return value;
    if (size == 8) return reinterpret_cast<const uint64_t*>(values)[index];
    return size == 4 ? reinterpret_cast<const u32*>(values)[index] : reinterpret_cast<const u16*>(values)[index];
  }

  KSHMEM_SHARED bool holds(u64 seen, u64 index) const {
    const u64 left = key(seen), right = key(value_for(index));
    switch (comparison) {
      case Comparison::equal: return left == right;
      case Comparison::not_equal: return left != right;
      case Comparison::greater: return left > right;
      case Comparison::at_most: return left <= right;
      case Comparison::less: return left < right;
      default: return left >= right;
    }
  }

  // The comparison, the size and the sign, four bits each from the lowest.
  KSHMEM_SHARED u32 shape() const { return static_cast<u32>(comparison) | u32{size} << 4 | (is_signed ? 1U << 8 : 0); }

  KSHMEM_SHARED bool includes(u64 index) const { return status == nullptr || status[index] == 0; }
};

}  // namespace kshmem
