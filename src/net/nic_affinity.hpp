// Which network device is nearest a GPU.
#pragma once

#include "transports/transport.hpp"

namespace kshmem {

// `gpu` is a PCI address, and may be empty. PEs take turns, by `rank`, at devices that are equally near.
std::size_t nearest_device(const std::vector<NetworkDevice>& devices, const std::string& gpu, int rank);

}  // namespace kshmem
