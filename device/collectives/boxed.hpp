// Broadcast, fcollect and alltoall of a few KiB. Members put their parts into a box in each other's scratch areas,
// which is always ready for them, so one barrier does where the algorithms for larger data need two.
#pragma once

#include "party.hpp"

namespace kshmem {

// Beyond this, emptying the box costs more than the barrier that it saves.
constexpr u32 kBoxBytes = 64U << 10;
static_assert(kSmallRoom + 2 * kBoxBytes <= kScratchBytes, "two boxes follow the room for small reductions");

KSHMEM_SHARED bool is_boxed(Pattern pattern, const Team& team, u64 bytes) {
  return (pattern == Pattern::broadcast || pattern == Pattern::fcollect || pattern == Pattern::alltoall) &&
         !team.two_levels() && team.size <= kRadix * kRadix && bytes <= kBoxBytes &&
         bytes * static_cast<u64>(team.size) <= kBoxBytes;
}

// Member i gets the `count` elements that begin `i * step` into `from`. Several members' loads are in flight at once.
template <class Group, class T>
KSHMEM_DEVICE void deal(Spread to, const T* from, u32 step, u32 count) {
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
KSHMEM_DEVICE void fill_boxes(const TeamParty<Agent>& party, char* place, const char* source, u32 step, u32 bytes) {
  using Group = typename Agent::Group;
  const Spread places = party.agent.spread(party.team, place);
  if (places.first != nullptr && party.agent.addressable(source)) {
    const u64 alignment = address_bits(source) | bytes;
    if (alignment % 16 == 0 && bytes <= 2 * 16 * Group::size())
      return deal<Group>(places, reinterpret_cast<const Vector*>(source), step / 16, bytes / 16);
    if (alignment % 4 == 0 && bytes <= 2 * 4 * Group::size())
      return deal<Group>(places, reinterpret_cast<const AliasedWord*>(source), step / 4, bytes / 4);
  }
  KSHMEM_NO_UNROLL
  for (int turn = 0; turn < party.team.size; ++turn) {
    const int member = member_after(party.team, turn);
    send(party, place, source + step * static_cast<u32>(member), bytes, party.team.pe(member));
  }
}

// Barriers take turns between two boxes. Before one is filled again, its owner has entered the barrier in between.
template <class Agent>
KSHMEM_DEVICE void run_boxed(Pattern pattern, const TeamParty<Agent>& party, const Collective& c, Terms terms) {
  const Team& team = party.team;
  const auto bytes = static_cast<u32>(c.bytes);
  const bool from_root = pattern == Pattern::broadcast;
  Agent::Group::sync();
  char* box = party.scratch() + kSmallRoom + kBoxBytes * (platform::load_relaxed(&party.area->signals.sum) % 2);
  if (!from_root || team.rank == c.root) {
    fill_boxes(party, from_root ? box : box + bytes * static_cast<u32>(team.rank), c.source,
               pattern == Pattern::alltoall ? bytes : 0, bytes);
  }
  synchronize(party.agent, team, &party.area->signals, terms, true);
  const u32 all = from_root ? bytes : bytes * static_cast<u32>(team.size);
  if (party.agent.addressable(c.dest)) return party.agent.copy(c.dest, box, all);
  fetch(party, c.dest, box, all, team.pe(team.rank));
}

}  // namespace kshmem
