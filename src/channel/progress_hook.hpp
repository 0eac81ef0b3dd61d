// Work of a higher layer that the channel does in each turn, under its lock.
#pragma once

#include "src/channel/am/initiator.hpp"

namespace kshmem {

class ProgressHook {
 public:
  ProgressHook() = default;
  ProgressHook(const ProgressHook&) = delete;
  ProgressHook& operator=(const ProgressHook&) = delete;
  virtual ~ProgressHook() = default;

  // Returns whether anything happened.
  virtual bool advance(Initiator& initiator, CompletionTracker& tracker) = 0;
  // Opens a range to another PE under a key of its own, or with no bytes closes it again. An empty key refuses. The key
  // must stay in place until the lease is closed.
  virtual const Registry::PackedKey& lease(int pe, u32 id, Address address, u64 bytes) = 0;
};

}  // namespace kshmem
