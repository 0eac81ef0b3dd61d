// Reads the reports that waiting kernels leave in pinned memory.
#pragma once

#include <optional>
#include <vector>

#include "device/abi/pinned.hpp"
#include "wait.hpp"

namespace kshmem {

class KernelWaits {
 public:
  // A wait that has ended says nothing, so a report counts for this many looks.
  static constexpr u32 kFreshLooks = 5;

  void look(Pinned& pinned, std::vector<Wait>& waits);

 private:
  struct Place {
    u64 check = 0;
    u32 looks = kFreshLooks;
    Wait wait{};
  };
  std::array<Place, StallReport::kPlaces> places_;
};

}  // namespace kshmem
