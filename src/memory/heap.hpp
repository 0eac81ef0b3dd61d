// A symmetric heap: an allocator over a reservation, which grows when a request does not fit. Every PE makes the same
// calls.
#pragma once

#include "allocator.hpp"
#include "va_reservation.hpp"

namespace kshmem {

class Heap {
 public:
  // Collective. The first `head` bytes are the runtime's, and at least `initial` more are mapped.
  Heap(Segment& segment, Backing& backing, const Node& node, u64 head, u64 initial, Sharing sharing);

  // Throws on every PE if it cannot be met, with how much was asked and is free.
  char* allocate(u64 bytes, u64 alignment);
  // These throw for a pointer that is not a block.
  u64 size_of(const void* block) const;
  void release(const void* block);
  bool resize(const void* block, u64 bytes);

  // Collective. Grows by a chunk that holds so much, and that no allocation will use. Throws on every PE or on none.
  Chunk set_aside(u64 bytes);

  // Collective. Maps memory of the program's into the heap, at `preferred` if such memory has been there and
  // has left. Throws on every PE if that cannot be done.
  char* adopt(void* memory, u64 bytes, const void* preferred);
  // Whether adopt has returned this, for that size. Only such a block may be disowned.
  bool adopted(const void* block, u64 bytes) const;
  void disown(const void* block);

  bool in_use(u64 offset, u64 bytes) const {
    return !allocator_.overlaps_gap(offset, bytes) && !guests_.overlaps_gap(offset, bytes);
  }
  const VaReservation& reservation() const { return reservation_; }

 private:
  std::string refusal(u64 bytes, u64 alignment, const std::string& problem) const;
  u64 offset_of_block(const void* block) const;

  Segment& segment_;
  Backing& backing_;
  VaReservation reservation_;
  Allocator allocator_;
  Allocator guests_{0, kGranule};  // of address ranges only
};

}  // namespace kshmem
