// Broadcast, fcollect and alltoall of a few KiB. Members put their parts into a buffer in each other's scratch areas,
// which is always ready for them, so one barrier does where the algorithms for larger data need two.
#pragma once

#include "by_tree.hpp"
#include "context.hpp"

namespace kshmem {

KSHMEM_SHARED bool is_one_shot(Pattern pattern, const Team& team, u64 bytes) {
  return (pattern == Pattern::broadcast || pattern == Pattern::fcollect || pattern == Pattern::alltoall) &&
         !team.two_levels() && team.size <= kRadix * kRadix && bytes <= buffer_bytes(team) &&
         bytes * static_cast<u64>(team.size) <= buffer_bytes(team) && !goes_by_tree(pattern, team, bytes);
}

// Member i gets the `count` elements that begin `i * step` into `from`. Several members' loads are in flight at once.
template <class Group, class T>
KSHMEM_DEVICE void deal(PeerArray to, const T* from, u32 step, u32 count) {
  constexpr int kDepth = 4;
  KSHMEM_NO_UNROLL
  for (int first = 0; first < to.count; first += kDepth) {
    KSHMEM_NO_UNROLL
    for (u32 at = Group::rank(); at < count; at += Group::size()) {
      T values[kDepth] = {};
      KSHMEM_UNROLL
      for (int i = 0; i < kDepth; ++i) {
        if (first + i < to.count) values[i] = from[static_cast<u32>(first + i) * step + at];
      }
      KSHMEM_UNROLL
      for (int i = 0; i < kDepth; ++i) {
        if (first + i < to.count) reinterpret_cast<T*>(to.at(first + i))[at] = values[i];
      }
    }
  }
}

template <class Agent>
KSHMEM_DEVICE void fill_buffers(const TeamContext<Agent>& coll, char* place, const char* source, u32 step, u32 bytes) {
  using Group = typename Agent::Group;
  const PeerArray places = coll.agent.peer_array(coll.team, place);
  if (places.first != nullptr && coll.agent.addressable(source)) {
    const u64 alignment = address_bits(source) | bytes;
    if (alignment % 16 == 0 && bytes <= 2 * 16 * Group::size())
      return deal<Group>(places, reinterpret_cast<const Vector*>(source), step / 16, bytes / 16);
    if (alignment % 4 == 0 && bytes <= 2 * 4 * Group::size())
      return deal<Group>(places, reinterpret_cast<const AliasedWord*>(source), step / 4, bytes / 4);
  }
  KSHMEM_NO_UNROLL
  for (int turn = 0; turn < coll.team.size; ++turn) {
    const int member = member_after(coll.team, turn);
    const Member to = coll.team.at(member);
    send(coll, to.theirs(place), source + step * static_cast<u32>(member), bytes, to.pe);
  }
}

template <class Agent>
KSHMEM_DEVICE void run_one_shot(Pattern pattern, const TeamContext<Agent>& coll, const Collective& c,
                                CollSignature signature) {
  const Team& team = coll.team;
  const auto bytes = static_cast<u32>(c.bytes);
  const bool from_root = pattern == Pattern::broadcast;
  Agent::Group::sync();
  char* buffer = coll.next_buffer();
  if (!from_root || team.rank == c.root) {
    fill_buffers(coll, from_root ? buffer : buffer + bytes * static_cast<u32>(team.rank), c.source,
                 pattern == Pattern::alltoall ? bytes : 0, bytes);
  }
  synchronize(coll.agent, team, &coll.area->signals, signature, true);
  const u32 all = from_root ? bytes : bytes * static_cast<u32>(team.size);
  if (coll.agent.addressable(c.dest)) return coll.agent.copy(c.dest, buffer, all);
  fetch(coll, c.dest, buffer, all, team.pe(team.rank));
}

}  // namespace kshmem
