// The machine as hwloc sees it, with its PCI devices.
#pragma once

#include <hwloc.h>

#include <memory>

namespace kshmem {

using Topology = std::unique_ptr<hwloc_topology, void (*)(hwloc_topology*)>;

// Null if the machine cannot be read, and then all devices count as equally near.
inline Topology read_topology() {
  hwloc_topology* made = nullptr;
  Topology topology(hwloc_topology_init(&made) == 0 ? made : nullptr, hwloc_topology_destroy);
  if (!topology) return topology;
  hwloc_topology_set_io_types_filter(made, HWLOC_TYPE_FILTER_KEEP_ALL);
  // These would start a GPU runtime or call an X server, for nothing that is needed here.
  for (const char* component : {"cuda", "nvml", "opencl", "rsmi", "levelzero", "gl"})
    hwloc_topology_set_components(made, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, component);
  if (hwloc_topology_load(made) != 0) topology.reset();
  return topology;
}

}  // namespace kshmem
