// Which network devices suit a PE best.
#pragma once

#include "transports/transport.hpp"

namespace kshmem {

struct DeviceRanking {
  std::vector<std::size_t> order;  // of all the devices, with the best first
  std::size_t equals = 0;          // how many are as good as the first
};

// Ports of the fastest kind come first, since the others are mostly for management or storage. Among them, those
// nearest the GPU do. `gpu` is a PCI address, and may be empty.
DeviceRanking rank_devices(const std::vector<NetworkDevice>& devices, const std::string& gpu,
                           const std::string& sysfs = "/sys/class/infiniband");

}  // namespace kshmem
