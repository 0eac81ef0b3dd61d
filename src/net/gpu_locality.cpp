#include "gpu_locality.hpp"

#include "topology.hpp"

namespace kshmem {

struct GpuLocality::Place {
  Topology topology;
  hwloc_obj* near;  // the smallest part of the machine that has the GPU and cores
};

GpuLocality::GpuLocality(const std::string& gpu) {
  if (gpu.empty()) return;
  Topology topology = read_topology();
  hwloc_obj* device = topology ? hwloc_get_pcidev_by_busidstring(topology.get(), gpu.c_str()) : nullptr;
  if (device == nullptr || hwloc_get_nbobjs_by_type(topology.get(), HWLOC_OBJ_NUMANODE) < 2) return;
  hwloc_obj* near = hwloc_get_non_io_ancestor_obj(topology.get(), device);
  place_ = std::make_shared<Place>(Place{std::move(topology), near});
}

// A new thread inherits its creator's binding.
void GpuLocality::start_threads(const std::function<void()>& start, int least_cores) const {
  if (!place_) return start();
  hwloc_topology* topology = place_->topology.get();
  const auto restore = [=](hwloc_bitmap_s* cores) {
    hwloc_set_cpubind(topology, cores, HWLOC_CPUBIND_THREAD);
    hwloc_bitmap_free(cores);
  };
  const std::unique_ptr<hwloc_bitmap_s, decltype(restore)> before(hwloc_bitmap_alloc(), restore);
  const std::unique_ptr<hwloc_bitmap_s, decltype(&hwloc_bitmap_free)> near(hwloc_bitmap_alloc(), hwloc_bitmap_free);
  hwloc_get_cpubind(topology, before.get(), HWLOC_CPUBIND_THREAD);
  hwloc_bitmap_and(near.get(), before.get(), place_->near->cpuset);
  if (hwloc_bitmap_weight(near.get()) >= least_cores) hwloc_set_cpubind(topology, near.get(), HWLOC_CPUBIND_THREAD);
  start();
}

void GpuLocality::place(std::span<char> memory) const {
  if (!place_) return;
  hwloc_set_area_membind(place_->topology.get(), memory.data(), memory.size(), place_->near->nodeset,
                         HWLOC_MEMBIND_BIND, HWLOC_MEMBIND_BYNODESET | HWLOC_MEMBIND_MIGRATE);
}

}  // namespace kshmem
