// The group of one: a device thread, or a host thread. Algorithms are templates over a group, which offers:
//   rank, size, sync   as expected; sync also orders memory among the members
//   any                a sync that also tells whether a member has voted yes
//   kTile, kDepth      a copy gives kTile neighbouring members kDepth loads each at a time
//   Subgroup              the caller's part of the group that can shuffle, with its index and their number
#pragma once

#include "platform/select.hpp"

namespace kshmem {

struct Thread {
  static constexpr u32 kTile = 1, kDepth = 4;
  KSHMEM_DEVICE static u32 rank() { return 0; }
  KSHMEM_DEVICE static u32 size() { return 1; }
  KSHMEM_DEVICE static void sync() {}
  KSHMEM_DEVICE static u32 from_leader(u32 value) { return value; }
  KSHMEM_DEVICE static u64 from_lane(u64 value, u32 /*lane*/) { return value; }
  KSHMEM_DEVICE static bool any(bool vote) { return vote; }
  using Subgroup = Thread;
  KSHMEM_DEVICE static u32 subgroup_index() { return 0; }
  KSHMEM_DEVICE static u32 subgroups() { return 1; }
};

// A tile's members take Depth rows of neighbouring vectors. Rows are a constant apart, which saves address registers.
template <class Group, u32 Depth>
KSHMEM_DEVICE u64 first_in_tile(u64 turn) {
  return turn / Group::kTile * (Group::kTile * Depth) + turn % Group::kTile;
}

}  // namespace kshmem
