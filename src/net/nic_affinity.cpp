#include "nic_affinity.hpp"

#include <algorithm>

#include "topology.hpp"

namespace kshmem {
namespace {

hwloc_obj* find(hwloc_topology* topology, const NetworkDevice& device) {
  if (!device.bus.empty()) return hwloc_get_pcidev_by_busidstring(topology, device.bus.c_str());
  const std::string name = device.name.substr(0, device.name.find(':'));  // UCX adds the port
  for (hwloc_obj* object = nullptr; (object = hwloc_get_next_osdev(topology, object)) != nullptr;) {
    if (object->name != nullptr && name == object->name) return object;
  }
  return nullptr;
}

// How many of the GPU's ancestors the device has too: a switch, a host bridge, a package, the machine.
int closeness(hwloc_obj* gpu, hwloc_obj* device) {
  int count = 0;
  for (hwloc_obj* above = gpu; above != nullptr; above = above->parent) {
    for (hwloc_obj* other = device; other != nullptr; other = other->parent) count += other == above ? 1 : 0;
  }
  return count;
}

}  // namespace

std::size_t nearest_device(const std::vector<NetworkDevice>& devices, const std::string& gpu, int rank) {
  std::vector<int> scores(devices.size());
  if (devices.size() > 1 && !gpu.empty()) {
    const Topology topology = read_topology();
    for (std::size_t i = 0; topology && i < devices.size(); ++i)
      scores[i] = closeness(find(topology.get(), {{}, gpu}), find(topology.get(), devices[i]));
  }
  std::vector<std::size_t> best;
  for (std::size_t i = 0; i < devices.size(); ++i) {
    if (scores[i] == std::ranges::max(scores)) best.push_back(i);
  }
  return best.at(static_cast<std::size_t>(rank) % best.size());
}

}  // namespace kshmem
