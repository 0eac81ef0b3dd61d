// NVSHMEM's regions. A region allows operations to be batched, which the proxy does anyway, so all that is kept is
// whether one is open and with which hints.
#pragma once

#include "../platform/select.hpp"

namespace kshmem {

// Each block and each host thread has one. A block's is never initialized, so it is open only if `key` matches.
struct Region {
  u64 key;
  u32 hints;
};

namespace calls {

constexpr u32 kRegionHints = 1;   // NVSHMEMX_REGION_HINT_BATCH_RMA
constexpr int kInvalidValue = 1;  // NVSHMEMX_ERROR_INVALID_VALUE

template <class Group>
KSHMEM_DEVICE void set_region(volatile Region& region, u64 key, u32 hints) {
  if (Group::rank() == 0) {
    region.key = key;
    region.hints = hints;
  }
  Group::sync();
}

// Regions do not nest.
template <class Agent, class Attributes>
KSHMEM_DEVICE int start_region(const Agent& agent, uint64_t* handle, const Attributes* attributes) {
  using Group = typename Agent::Group;
  const u32 hints = attributes != nullptr ? attributes->hints : 0;
  const bool refused = handle == nullptr || (hints & ~kRegionHints) != 0 || agent.region().key == agent.region_key();
  if (Group::any(refused) || refused) return kInvalidValue;
  *handle = agent.region_key();
  set_region<Group>(agent.region(), agent.region_key(), hints);
  return 0;
}

template <class Agent>
KSHMEM_DEVICE int stop_region(const Agent& agent, uint64_t handle) {
  using Group = typename Agent::Group;
  if (Group::any(handle != agent.region_key() || agent.region().key != handle)) return kInvalidValue;
  set_region<Group>(agent.region(), 0, 0);
  return 0;
}

template <class Agent>
KSHMEM_DEVICE int region_is_active(const Agent& agent, u32 hints, int* active) {
  if (active == nullptr || (hints & ~kRegionHints) != 0) return kInvalidValue;
  *active = agent.region().key == agent.region_key() && (agent.region().hints & hints) == hints ? 1 : 0;
  return 0;
}

}  // namespace calls
}  // namespace kshmem
