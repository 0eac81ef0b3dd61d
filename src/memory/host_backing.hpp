// The host's memory, as the backing of a space.
#pragma once

#include "backing.hpp"

namespace kshmem {

class HostBacking : public Backing {
 public:
  // `sharers` is the number of PEs that draw on this machine's memory.
  explicit HostBacking(int sharers) : sharers_(static_cast<u64>(sharers)) {}

  u64 capacity() const override;
  u64 available() const override;
  char* reserve(u64 bytes) override;
  void release(char* range, u64 bytes) noexcept override;
  bool release_detaches() const override { return true; }
  Descriptor create(char* at, u64 bytes) override;
  void attach(char* at, u64 bytes, int fd) override;
  void detach(char* at, u64 bytes) noexcept override;

 private:
  u64 sharers_;
};

}  // namespace kshmem
