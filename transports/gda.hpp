// What the gda path needs of a NIC: connected queue pairs whose rings lie in memory that kernels can reach, and keys.
// The rings have the formats of device/abi/mlx5.hpp. One thread at a time uses it. Failures are thrown.
#pragma once

#include "transport.hpp"

namespace kshmem {

class GdaNic {
 public:
  struct Options {
    std::function<std::size_t(const std::vector<NetworkDevice>&)> choose;  // among ports, named as in mlx5_0:1
    int gid_index;                                                         // or -1 for the likeliest
    int service_level, traffic_class;
  };

  struct Facts {
    std::string description, device;
    bool has_atomics;
  };

  // Offsets into the memory of the queues. Each ring is aligned to its size, and each doorbell record to 64 bytes.
  struct Layout {
    std::uint32_t depth;  // of both rings; a power of two
    std::uint64_t requests, completions, queue_record, completion_record;
  };

  struct QueuePair {
    std::uint32_t number;
    void* doorbell;  // a register of 8 bytes that no other has, in a page that others may share
  };

  struct Keys {
    std::uint32_t local, remote;
    bool as_dmabuf;
  };

  GdaNic() = default;
  GdaNic(const GdaNic&) = delete;
  GdaNic& operator=(const GdaNic&) = delete;
  virtual ~GdaNic() = default;

  virtual const Facts& facts() const = 0;
  virtual std::string address() const = 0;
  // Requests name its bytes by their addresses in this process.
  virtual Keys register_memory(const DeviceMemory& memory) = 0;
  // Once, before any queue pair is made.
  virtual void hold_queues_in(const DeviceMemory& memory) = 0;
  // Every request gets the completion entry of its own index, whether or not the last one there has been read.
  virtual QueuePair create_queue_pair(const Layout& layout) = 0;
  virtual void connect(std::uint32_t number, std::string_view address, std::uint32_t remote_number) = 0;
};

}  // namespace kshmem

// The entry point of the plug-in. The caller owns the result.
extern "C" __attribute__((visibility("default"))) kshmem::GdaNic* kshmem_open_gda(
    const kshmem::GdaNic::Options& options);
