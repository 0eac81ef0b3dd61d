// Hands out offsets, best fit first. It keeps its books in private memory, and the same calls give the same offsets.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <unordered_map>

#include "device/abi/types.hpp"

namespace kshmem {

class Allocator {
 public:
  // Offsets begin at `start`. That and every size are rounded up to `unit`, a power of two.
  Allocator(u64 start, u64 unit);

  void extend_to(u64 end);
  // Leaves out what lies between the old end and the new.
  void skip_to(u64 end) { end_ = end; }
  // Adds a block that is already in use, beyond the end.
  void append(u64 offset, u64 bytes) {
    blocks_.emplace(offset, bytes);
    end_ = offset + bytes;
  }
  std::optional<u64> allocate(u64 bytes, u64 alignment);
  // The offset must be that of a block.
  void release(u64 offset);
  // Without moving it. Returns whether there was room.
  bool resize(u64 offset, u64 bytes);

  std::optional<u64> size_of(u64 offset) const;
  bool overlaps_gap(u64 offset, u64 bytes) const;
  u64 free_bytes() const;
  // How far the end must move for a request that did not fit.
  u64 shortfall(u64 bytes, u64 alignment) const;

 private:
  void add_gap(u64 offset, u64 bytes);
  void remove_gap(u64 offset, u64 bytes);
  void carve(u64 gap, u64 gap_bytes, u64 offset, u64 bytes);

  u64 unit_, end_;
  std::map<u64, u64> gaps_;                // offset to size
  std::set<std::pair<u64, u64>> by_size_;  // size and offset
  std::unordered_map<u64, u64> blocks_;
};

}  // namespace kshmem
