// The collectives that only move data. Each synchronizes before it touches a peer, so calls can follow back to back.
#pragma once

#include "party.hpp"

namespace kshmem {

// Down a tree to the member that has the root's place on each node, and from there to the node's others.
template <class Party>
KSHMEM_DEVICE void broadcast_large(const Party& party, char* dest, const char* source, u64 bytes, int root,
                                   bool to_root) {
  const Team& team = party.team;
  const int width = team.node_size, nodes = team.size / width, place = root % width;
  const int node = (team.rank / width - root / width + nodes) % nodes;  // counted from the root's
  const bool carrier = team.rank % width == place;
  party.sync();
  if (team.rank == root && to_root && dest != source) fetch(party, dest, source, bytes, team.pe(root));
  KSHMEM_NO_UNROLL
  for (long long served = 1; served < nodes; served *= kRadix) {
    if (carrier && node >= served && node < served * kRadix) {
      const int from = node % static_cast<int>(served);
      fetch(party, dest, from == 0 ? source : dest, bytes, team.pe((from + root / width) % nodes * width + place));
    }
    party.sync();
  }
  if (width == 1) return;
  if (!carrier) fetch(party, dest, node == 0 ? source : dest, bytes, team.row().pe(place));
  party.sync();
}

// A block goes to one member of each node, which passes it on to the others.
template <class Party>
KSHMEM_DEVICE void fcollect(const Party& party, char* dest, const char* source, u64 bytes) {
  const Team& team = party.team;
  char* mine = dest + bytes * static_cast<u64>(team.rank);
  if (mine != source) fetch(party, mine, source, bytes, team.pe(team.rank));  // before anybody overwrites it
  party.sync();
  hand_out(party, team.two_levels() ? team.column() : team, 1, mine, mine, bytes);
  party.barrier();
  if (!team.two_levels()) return;
  KSHMEM_NO_UNROLL
  for (int member = team.rank % team.node_size; member < team.size; member += team.node_size) {
    char* block = dest + bytes * static_cast<u64>(member);
    hand_out(party, team.row(), 1, block, block, bytes);
  }
  party.barrier();
}

template <class Party>
KSHMEM_DEVICE void collect(const Party& party, char* dest, const char* source, u64 bytes) {
  const u64 offset = party.sync_with_offset(bytes);
  hand_out(party, party.team, 0, dest + offset, source, bytes);
  party.barrier();
}

// In place, each pair of members swaps two blocks through the scratch area, and each of the two does half.
template <class Party>
KSHMEM_SLOW void swap_blocks(const Party& party, char* blocks, u64 bytes) {
  const Team& team = party.team;
  KSHMEM_NO_UNROLL
  for (int step = 1; step < team.size; ++step) {
    const int member = member_after(team, step);
    const Range half = cut(bytes, 2, member < team.rank ? 0 : 1, 16);
    char* here = blocks + bytes * static_cast<u64>(member) + half.begin;
    char* there = blocks + bytes * static_cast<u64>(team.rank) + half.begin;
    KSHMEM_NO_UNROLL
    for (u64 at = 0; at < half.bytes; at += kScratchBytes) {
      const u64 piece = smaller<u64>(kScratchBytes, half.bytes - at);
      fetch(party, party.scratch(), there + at, piece, team.pe(member));
      send(party, there + at, here + at, piece, team.pe(member));
      party.agent.quiet();
      send(party, here + at, party.scratch(), piece, team.pe(team.rank));
      party.agent.quiet();
    }
  }
}

template <class Party>
KSHMEM_DEVICE void alltoall(const Party& party, char* dest, const char* source, u64 bytes) {
  const Team& team = party.team;
  party.sync();
  if (dest == source) {
    swap_blocks(party, dest, bytes);
  } else {
    KSHMEM_NO_UNROLL
    for (int step = 0; step < team.size; ++step) {
      const int member = member_after(team, step);
      send(party, dest + bytes * static_cast<u64>(team.rank), source + bytes * static_cast<u64>(member), bytes,
           team.pe(member));
    }
  }
  party.barrier();
}

template <class Party>
KSHMEM_DEVICE void alltoalls(const Party& party, char* dest, const char* source, Strides strides) {
  const Team& team = party.team;
  const u64 count = strides.blocks;
  const Range share = party.share(count);
  strides.blocks = share.bytes;
  party.sync();
  KSHMEM_NO_UNROLL
  for (int step = 0; step < team.size; ++step) {
    const int member = member_after(team, step);
    party.agent.strided(Direction::put, dest + (count * static_cast<u64>(team.rank) + share.begin) * strides.dest,
                        source + (count * static_cast<u64>(member) + share.begin) * strides.source, strides,
                        team.pe(member));
  }
  party.barrier();
}

}  // namespace kshmem
