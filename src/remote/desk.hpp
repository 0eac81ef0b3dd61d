// The symmetric words of remote calls. Callers write to a server's desk, so every field has a fixed width.
#pragma once

#include "device/calls/remote.hpp"
#include "include/kshmem/remote.h"

namespace kshmem::remote {

static_assert(kPending == SHMEMX_CALL_PENDING && kBusy == SHMEMX_CALL_BUSY && kNotBound == SHMEMX_CALL_NOT_BOUND);

constexpr u32 kSlots = 1024;    // bindings to one server
constexpr u32 kBindings = 256;  // of one caller

struct Region {
  Address address;
  u64 bytes;

  bool overlaps(const Region& other) const {
    return bytes != 0 && other.bytes != 0 && address < other.address + other.bytes && other.address < address + bytes;
  }
};

// What a caller asks to have bound.
struct Order {
  char name[SHMEMX_CALL_MAX_NAME + 1];
  Region input, output;
  Address reply;
  u64 serial;
};

// In the host heap, which the server's thread can poll.
struct Desk {
  uint64_t serving;
  uint64_t bells[kSlots];   // each a Ring, which the server takes out
  uint64_t owners[kSlots];  // one more than the PE that has claimed the slot, or 0
  Order orders[kSlots];
  uint64_t replies[kBindings];  // for the bindings that only the host uses
};
static_assert(sizeof(Order) == 112 && std::has_unique_object_representations_v<Desk>);

}  // namespace kshmem::remote
