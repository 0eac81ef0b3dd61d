// The symmetric words of remote calls. Callers write to a server's mailbox, so every field has a fixed width.
#pragma once

#include "device/calls/rpc.hpp"
#include "include/kshmem/remote.h"

namespace kshmem::rpc {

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
struct BindRequest {
  char name[SHMEMX_CALL_MAX_NAME + 1];
  Region input, output;
  Address reply;
  u64 serial;
};

// In the host heap, which the server's thread can poll.
struct RpcMailbox {
  uint64_t serving;
  uint64_t doorbells[kSlots];  // each a RpcCommand, which the server takes out
  uint64_t owners[kSlots];     // one more than the PE that has claimed the slot, or 0
  BindRequest requests[kSlots];
  uint64_t replies[kBindings];  // for the bindings that only the host uses
};
static_assert(sizeof(BindRequest) == 112 && std::has_unique_object_representations_v<RpcMailbox>);

}  // namespace kshmem::rpc
