// Work of a higher layer that the engine does in each turn, under its lock.
#pragma once

#include "initiator.hpp"

namespace kshmem {

class Tenant {
 public:
  Tenant() = default;
  Tenant(const Tenant&) = delete;
  Tenant& operator=(const Tenant&) = delete;
  virtual ~Tenant() = default;

  // Returns whether anything happened.
  virtual bool advance(Initiator& initiator, Ledger& ledger) = 0;
  // Opens a range to another PE under a key of its own, or with no bytes closes it again. An empty key refuses. The key
  // must stay in place until the lease is closed.
  virtual const Registry::PackedKey& lease(int pe, u32 id, Address address, u64 bytes) = 0;
};

}  // namespace kshmem
