// Registers memory as the provider's mr_mode asks.
#pragma once

#include <rdma/fi_domain.h>

#include "domain.hpp"

namespace kshmem::ofi {

// What another PE needs of a region.
struct Key {
  std::uint64_t key;
  std::uint64_t base;  // what an offset is added to
};

struct MemoryRegion final : Transport::LocalRegion {
  std::shared_ptr<const Domain> domain;
  Owned<fid_mr> registration;
  void* descriptor = nullptr;
  bool on_gpu = false;
};

struct RemoteKey final : Transport::Region {
  Key key{};
};

// Throws if it is no key.
std::unique_ptr<RemoteKey> unpack(std::string_view key);

struct Registrar {
  std::shared_ptr<const Domain> domain;
  fid_ep* endpoint;

  // GPU memory goes by dma-buf where that works, and else by its address, which needs a peer-memory driver.
  std::unique_ptr<MemoryRegion> register_memory(const DeviceMemory& memory, std::uint64_t access) const;
};

}  // namespace kshmem::ofi
