// Keeps proxy threads and the memory that they share with a GPU on that GPU's NUMA node. All of it is best effort.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>

namespace kshmem {

class GpuLocality {
 public:
  // `gpu` is a PCI address. With none, or on a machine of one NUMA node, nothing is ever bound.
  explicit GpuLocality(const std::string& gpu = {});

  // The threads that `start` creates are bound to the node's cores, if the launcher has left this PE enough of those.
  void start_threads(const std::function<void()>& start, int least_cores = 2) const;
  // Before the memory is pinned.
  void place(std::span<char> memory) const;

 private:
  struct Place;
  std::shared_ptr<const Place> place_;
};

}  // namespace kshmem
