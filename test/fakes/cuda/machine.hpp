// The machine that the fake CUDA driver plays. Each host has FAKE_CUDA_GPUS of them, by default eight.
//   FAKE_CUDA_LINKS    "nvlink" between all, which is the default; "pcie"; "bridges" of NVLink between 0 and 1, 2 and 3
//                      and so on, with PCIe for the rest; or "sockets", with PCIe within each pair and nothing beyond
//   FAKE_CUDA_LOST     "writes" or "reads" that cross PCIe are dropped, although the driver allows them
//   FAKE_CUDA_VISIBLE  each PE sees only the GPU of its rank: by "variable", as with CUDA_VISIBLE_DEVICES; by "cgroup",
//                      which also keeps the others from the driver and from NVML; or as a "mig" instance of GPU 0
//   FAKE_CUDA_MODE     "exclusive" refuses a second context
//   FAKE_CUDA_FABRIC   "rack" joins all hosts by NVLink, and "cliques" each two. So do "no-channel", but without the
//                      right to a fabric handle, and "no-daemon", but without nvidia-imex.
//   FAKE_CUDA_NVML     "off" if NVML does not start
//   FAKE_CUDA_ADDRESS_GIB  the largest reservation
//   FAKE_CUDA_FAIL     a call that fails
#pragma once

#include <array>

#include "../rank.hpp"

namespace fake {

struct Gpu {
  int machine, index;
  bool operator==(const Gpu&) const = default;
};

enum class Wire { same, nvlink, pcie, none };

inline int gpus_on_machine() { return number("FAKE_CUDA_GPUS", 8); }
inline bool sees_one() { return !setting("FAKE_CUDA_VISIBLE").empty(); }
inline bool is_mig() { return setting("FAKE_CUDA_VISIBLE") == "mig"; }
inline int visible_gpus() { return sees_one() ? 1 : gpus_on_machine(); }
inline Gpu gpu_of(int ordinal) { return {machine(), sees_one() ? rank_on_machine() % gpus_on_machine() : ordinal}; }
inline bool may_open(Gpu gpu) { return (setting("FAKE_CUDA_VISIBLE") != "cgroup" && !is_mig()) || gpu == gpu_of(0); }

inline bool has_fabric() { return !setting("FAKE_CUDA_FABRIC").empty(); }
inline int clique_of(int machine) { return setting("FAKE_CUDA_FABRIC") == "cliques" ? machine / 2 : 0; }

inline Wire wire_between(Gpu one, Gpu other) {
  if (one == other) return Wire::same;
  if (one.machine != other.machine)
    return has_fabric() && clique_of(one.machine) == clique_of(other.machine) ? Wire::nvlink : Wire::none;
  const std::string_view links = setting("FAKE_CUDA_LINKS");
  const bool pair = one.index / 2 == other.index / 2;
  if (is_mig() || (links == "sockets" && !pair)) return Wire::none;
  return links == "pcie" || links == "sockets" || (links == "bridges" && !pair) ? Wire::pcie : Wire::nvlink;
}

// Some bytes have their top bit set, and some are 0 or blank.
inline std::array<unsigned char, 16> uuid_of(Gpu gpu) {
  const auto machine = static_cast<unsigned char>(gpu.machine), index = static_cast<unsigned char>(gpu.index);
  return {0xfa, 0x0e, 0, ' ', 0x80, '\n', 0, 0, 0, 0, 0, 0, 0, 0, machine, index};
}

}  // namespace fake
