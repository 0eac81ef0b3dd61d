// Hands out offsets, best fit first, in a time that is logarithmic in the number of blocks. It keeps its books in
// private memory, and the same calls give the same offsets.
#pragma once

#include <array>
#include <map>
#include <optional>
#include <set>

#include "device/abi/types.hpp"

namespace kshmem {

class Allocator {
 public:
  // Offsets begin at `start`. That and every size are rounded up to `unit`, a power of two.
  Allocator(u64 start, u64 unit);

  void extend_to(u64 end) { end_ = end; }
  // Leaves out what lies between the old end and the new.
  void skip_to(u64 end);
  // Adds a block that is already in use, beyond the end.
  void append(u64 offset, u64 bytes);
  // The alignment is a power of two.
  std::optional<u64> allocate(u64 bytes, u64 alignment);
  // At this offset, if it is free. Both numbers are multiples of the unit.
  bool allocate_at(u64 offset, u64 bytes);
  // The offset must be that of a block.
  void release(u64 offset);
  // Without moving it. Returns whether there was room.
  bool resize(u64 offset, u64 bytes);

  std::optional<u64> size_of(u64 offset) const;
  bool overlaps_gap(u64 offset, u64 bytes) const;
  // The largest request that would fit if the end moved by `growth`.
  u64 largest_block(u64 alignment, u64 growth) const;
  // How far the end must move for a request that did not fit.
  u64 shortfall(u64 bytes, u64 alignment) const;

 private:
  using Fits = std::set<std::pair<u64, u64>>;  // the bytes that a gap has room for, and its offset

  std::size_t class_of(u64 alignment) const;
  template <class Visit>
  void for_each_fit(u64 offset, u64 bytes, Visit visit);
  void list_gap(u64 offset, u64 bytes);
  u64 unlist_gap(u64 offset);
  void give_back(u64 offset, u64 bytes);

  u64 unit_;
  u64 top_, end_;                     // all between them is free, and is not listed as a gap
  std::map<u64, u64> gaps_, blocks_;  // offset to size
  std::array<Fits, 64> fits_;         // by the alignment's logarithm, the gaps that hold an offset so aligned
};

}  // namespace kshmem
