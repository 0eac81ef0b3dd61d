// Collectives of medium size. Members put their parts into a buffer in each other's scratch memory, which is always
// ready for them, so the data needs one trip. Each member reduces all parts in the same order, and gets the same bits.
#pragma once

#include "algorithm.hpp"
#include "reduce.hpp"

namespace kshmem {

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
  // What the caller cannot address is fetched once, and handed out from here.
  const bool fetches = step == 0 && !coll.agent.addressable(source);
  if (fetches) copy_here(coll, place, source, bytes);
  if (fetches) source = place;
  KSHMEM_NO_UNROLL
  for (int turn = fetches ? 1 : 0; turn < coll.team.size; ++turn) {
    const int member = member_after(coll.team, turn);
    const Member to = coll.team.at(member);
    send(coll, to.theirs(place), source + step * static_cast<u32>(member), bytes, to.pe);
  }
}

// Returns the buffer, in which member i's part begins at `i * pitch`. A member that has nothing to give still signals.
template <class Agent>
KSHMEM_APART char* swap_with_signals(const TeamContext<Agent>& coll, const char* source, u32 step, u32 bytes,
                                     u32 pitch) {
  const Team& team = coll.team;
  char* buffer = coll.begin_pass();
  u64* word = &coll.area->signals.delivered[buffer == coll.scratch() + kLlRoom ? 0 : 1];
  char* place = buffer + pitch * static_cast<u32>(team.rank);
  KSHMEM_NO_UNROLL
  for (int turn = 1; turn < team.size; ++turn) {
    const int member = member_after(team, turn);
    const Member to = team.at(member);
    put_and_signal(coll, word, to, to.theirs(place), source + step * static_cast<u32>(member), bytes,
                   Completion::blocking);
  }
  copy_here(coll, place, source + step * static_cast<u32>(team.rank), bytes);
  take_signals(coll, word, static_cast<u32>(team.size - 1));
  return buffer;
}

template <class Agent, class Op>
KSHMEM_DEVICE void run_one_shot(Pattern pattern, const TeamContext<Agent>& coll, Op op, const Collective& c,
                                CollSignature signature) {
  const Team& team = coll.team;
  const auto bytes = static_cast<u32>(c.bytes);
  const bool from_root = pattern == Pattern::broadcast, gives = !from_root || team.rank == c.root;
  const u32 step = pattern == Pattern::alltoall || pattern == Pattern::reduce_scatter ? bytes : 0;
  const u32 pitch = from_root ? 0 : combines(pattern) ? (bytes + 15) / 16 * 16 : bytes;
  char* buffer = nullptr;
  if (signals_one_shot(team)) {
    coll.state(signature);
    buffer = swap_with_signals(set_apart(coll), c.source, step, gives ? bytes : 0, pitch);
  } else {
    Agent::Group::sync();
    buffer = coll.next_buffer();
    if (gives) fill_buffers(coll, buffer + pitch * static_cast<u32>(team.rank), c.source, step, bytes);
    synchronize(coll.agent, team, &coll.area->signals, signature, true);
  }
  if (is_scan(pattern)) {
    const PeerArray parts{buffer, pitch, team.rank + 1};
    scan_in_place<typename Agent::Group>(op, parts, bytes, pattern == Pattern::inscan);
    return copy_here(coll, c.dest, parts.at(team.rank), bytes);
  }
  if (combines(pattern)) {
    char* result = coll.agent.addressable(c.dest) ? c.dest : buffer;
    combine_apart<typename Agent::Group>(op, PeerArray{buffer, pitch, team.size}, result, bytes);
    return copy_here(coll, c.dest, result, bytes);
  }
  const u32 all = from_root ? bytes : bytes * static_cast<u32>(team.size);
  if (coll.agent.addressable(c.dest)) return coll.agent.copy(c.dest, buffer, all);
  copy_here(coll, c.dest, buffer, all);
}

}  // namespace kshmem
