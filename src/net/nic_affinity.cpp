#include "nic_affinity.hpp"

#include <algorithm>
#include <fstream>
#include <numeric>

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

// Its speed in Gb/s, and whether it is InfiniBand. Devices that the kernel's RDMA layer does not know are all alike.
std::pair<double, bool> kind_of(const NetworkDevice& device, const std::string& sysfs) {
  const std::size_t colon = device.name.find(':');
  const std::string port = sysfs + '/' + device.name.substr(0, colon) + "/ports/" +
                           (colon != std::string::npos ? device.name.substr(colon + 1) : "1");
  double speed = 0;
  std::string state, layer;
  std::ifstream(port + "/rate") >> speed;
  std::ifstream(port + "/link_layer") >> layer;
  std::getline(std::ifstream(port + "/state"), state);
  if (!state.empty() && !state.ends_with("ACTIVE")) return {-1, false};
  return {speed, layer == "InfiniBand"};
}

}  // namespace

DeviceRanking rank_devices(const std::vector<NetworkDevice>& devices, const std::string& gpu,
                           const std::string& sysfs) {
  const Topology topology = devices.size() > 1 && !gpu.empty() ? read_topology() : Topology(nullptr, nullptr);
  std::vector<std::pair<std::pair<double, bool>, int>> scores;
  scores.reserve(devices.size());
  for (const NetworkDevice& device : devices) {
    scores.emplace_back(kind_of(device, sysfs),
                        topology ? closeness(find(topology.get(), {{}, gpu}), find(topology.get(), device)) : 0);
  }
  DeviceRanking ranking{std::vector<std::size_t>(devices.size())};
  std::iota(ranking.order.begin(), ranking.order.end(), 0);
  std::ranges::sort(ranking.order,
                    [&](std::size_t a, std::size_t b) { return std::tie(scores[b], a) < std::tie(scores[a], b); });
  ranking.equals = static_cast<std::size_t>(std::ranges::count(scores, scores.at(ranking.order.at(0))));
  return ranking;
}

}  // namespace kshmem
