// The collectives that only move data. Each synchronizes before it touches a peer, so calls can follow back to back.
#pragma once

#include "context.hpp"

namespace kshmem {

// From this size up, a broadcast within a node is bound by the root's link.
constexpr u64 kSlicedBroadcastBytes = 256 << 10;

// Each member but the root fetches one slice and hands it to the others, so that no link carries the data twice.
template <class CollContext>
KSHMEM_DEVICE void broadcast_in_slices(const CollContext& coll, char* dest, const char* source, u64 bytes, int root) {
  const Team& team = coll.team;
  if (team.rank != root) {
    const auto index = static_cast<u32>(team.rank - (team.rank > root ? 1 : 0));
    const Range slice = cut(bytes, static_cast<u32>(team.size - 1), index, 128);
    fetch(coll, dest + slice.begin, source + slice.begin, slice.bytes, team.pe(root));
    KSHMEM_NO_UNROLL
    for (int step = 1; step < team.size; ++step) {
      const int member = member_after(team, step);
      if (member != root) send(coll, dest + slice.begin, dest + slice.begin, slice.bytes, team.pe(member));
    }
  }
  coll.barrier();
}

// Down a tree to the member that has the root's place on each node, and from there to the node's others.
template <class CollContext>
KSHMEM_DEVICE void broadcast_large(const CollContext& coll, char* dest, const char* source, u64 bytes, int root,
                                   bool to_root) {
  const Team& team = coll.team;
  const int width = team.node_size, nodes = team.size / width, place = root % width;
  const int node = (team.rank / width - root / width + nodes) % nodes;  // counted from the root's
  const bool aggregator = team.rank % width == place;
  coll.sync();
  if (team.rank == root && to_root && dest != source) fetch(coll, dest, source, bytes, team.pe(root));
  if (nodes == 1 && width > 2 && bytes >= kSlicedBroadcastBytes)
    return broadcast_in_slices(coll, dest, source, bytes, root);
  KSHMEM_NO_UNROLL
  for (long long served = 1; served < nodes; served *= kRadix) {
    if (aggregator && node >= served && node < served * kRadix) {
      const int from = node % static_cast<int>(served);
      fetch(coll, dest, from == 0 ? source : dest, bytes, team.pe((from + root / width) % nodes * width + place));
    }
    coll.sync();
  }
  if (width == 1) return;
  if (!aggregator) fetch(coll, dest, node == 0 ? source : dest, bytes, team.row().pe(place));
  coll.sync();
}

// A block goes to one member of each node, which passes it on to the others.
template <class CollContext>
KSHMEM_DEVICE void fcollect(const CollContext& coll, char* dest, const char* source, u64 bytes) {
  const Team& team = coll.team;
  char* mine = dest + bytes * static_cast<u64>(team.rank);
  copy_here(coll, mine, source, bytes);  // before anybody overwrites it
  coll.sync();
  hand_out(coll, team.two_levels() ? team.column() : team, 1, mine, mine, bytes);
  coll.barrier();
  if (!team.two_levels()) return;
  KSHMEM_NO_UNROLL
  for (int member = team.rank % team.node_size; member < team.size; member += team.node_size) {
    char* block = dest + bytes * static_cast<u64>(member);
    hand_out(coll, team.row(), 1, block, block, bytes);
  }
  coll.barrier();
}

template <class CollContext>
KSHMEM_DEVICE void collect(const CollContext& coll, char* dest, const char* source, u64 bytes) {
  const u64 offset = coll.sync_with_offset(bytes);
  hand_out(coll, coll.team, 0, dest + offset, source, bytes);
  coll.barrier();
}

// In place, each pair of members swaps two blocks through the scratch area, and each of the two does half.
template <class CollContext>
KSHMEM_SLOW void swap_blocks(const CollContext& coll, char* blocks, u64 bytes) {
  const Team& team = coll.team;
  KSHMEM_NO_UNROLL
  for (int step = 1; step < team.size; ++step) {
    const int member = member_after(team, step);
    const Range half = cut(bytes, 2, member < team.rank ? 0 : 1, 16);
    char* here = blocks + bytes * static_cast<u64>(member) + half.begin;
    char* there = blocks + bytes * static_cast<u64>(team.rank) + half.begin;
    KSHMEM_NO_UNROLL
    for (u64 at = 0; at < half.bytes; at += team.scratch_bytes) {
      const u64 piece = smaller<u64>(team.scratch_bytes, half.bytes - at);
      fetch(coll, coll.scratch(), there + at, piece, team.pe(member));
      send(coll, there + at, here + at, piece, team.pe(member));
      coll.agent.quiet();
      send(coll, here + at, coll.scratch(), piece, team.pe(team.rank));
      coll.agent.quiet();
    }
  }
}

template <class CollContext>
KSHMEM_DEVICE void alltoall(const CollContext& coll, char* dest, const char* source, u64 bytes) {
  const Team& team = coll.team;
  coll.sync();
  if (dest == source) {
    swap_blocks(coll, dest, bytes);
  } else {
    KSHMEM_NO_UNROLL
    for (int step = 0; step < team.size; ++step) {
      const int member = member_after(team, step);
      send(coll, dest + bytes * static_cast<u64>(team.rank), source + bytes * static_cast<u64>(member), bytes,
           team.pe(member));
    }
  }
  coll.barrier();
}

template <class CollContext>
KSHMEM_DEVICE void alltoalls(const CollContext& coll, char* dest, const char* source, Strides strides) {
  const Team& team = coll.team;
  const u64 count = strides.blocks;
  const Range share = coll.share(count);
  strides.blocks = share.bytes;
  coll.sync();
  KSHMEM_NO_UNROLL
  for (int step = 0; step < team.size; ++step) {
    const int member = member_after(team, step);
    coll.agent.strided(Direction::put, dest + (count * static_cast<u64>(team.rank) + share.begin) * strides.dest,
                       source + (count * static_cast<u64>(member) + share.begin) * strides.source, strides,
                       team.pe(member));
  }
  coll.barrier();
}

}  // namespace kshmem
