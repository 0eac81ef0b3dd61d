// A set of address ranges that do not overlap. It is a hash table of granules about as long as a range, since a tree or
// a sort would cost more than the copies that it checks.
#pragma once

#include <bit>
#include <vector>

#include "device/abi/types.hpp"

namespace kshmem {

class DisjointRanges {
 public:
  // Empties it, for about so many ranges of so many bytes in all.
  void reset(std::size_t count, u64 bytes) {
    granule_bits_ = static_cast<int>(std::bit_width(bytes / count));
    buckets_.assign(4 * std::bit_ceil(count), kNone);
    links_.clear();
  }

  // Returns false if it overlaps an earlier one. The set must then be reset.
  bool add(u64 begin, u64 bytes) {
    for (u64 granule = begin >> granule_bits_; granule << granule_bits_ < begin + bytes; ++granule) {
      u32& bucket = buckets_[stir(granule) >> 32 & (buckets_.size() - 1)];
      for (u32 at = bucket; at != kNone; at = links_[at].next) {
        const Link& other = links_[at];
        if (other.granule == granule && other.begin < begin + bytes && begin < other.end) return false;
      }
      links_.emplace_back() = {granule, begin, begin + bytes, bucket};
      bucket = static_cast<u32>(links_.size() - 1);
    }
    return true;
  }

 private:
  static constexpr u32 kNone = ~0U;
  struct Link {
    u64 granule, begin, end;
    u32 next;
  };

  int granule_bits_ = 0;
  std::vector<u32> buckets_;
  std::vector<Link> links_;
};

}  // namespace kshmem
