// Reductions and scans of any size. Each member computes one slice of the result and hands it out, so all get the same
// bits, and in-place calls need no copy: nobody else reads the slice that a member writes.
#pragma once

#include "combine.hpp"
#include "party.hpp"

namespace kshmem {

KSHMEM_DEVICE Range own_slice(const Team& team, u64 bytes) {
  return cut(bytes, static_cast<u32>(team.size), static_cast<u32>(team.rank), 128);
}

// Reduces `source` over one team into `dest` on each member of another. The slow paths take this and the party by
// reference, which keeps both in memory and out of the registers that a kernel is charged for.
struct ReduceStep {
  Team from, to;
  char* dest;
  const char* source;
  u64 bytes;

  // The room in the scratch area for each member's data.
  KSHMEM_DEVICE u32 pitch() const { return kScratchBytes / (from.size <= 2 ? 2 : from.size <= 4 ? 4 : kRadix); }
};

KSHMEM_DEVICE ReduceStep step_for(const Team& from, const Team& to, char* dest, const char* source, Range range) {
  return {from, to, dest + range.begin, source + range.begin, range.bytes};
}

// For members that are not mapped: their data comes into the scratch area, a few members and a piece at a time.
template <class Party, class Op>
KSHMEM_APART void reduce_staged(const Party& party, Op op, const ReduceStep& step) {
  KSHMEM_NO_UNROLL
  for (u64 at = 0; at < step.bytes; at += step.pitch()) {
    const u32 piece = static_cast<u32>(smaller<u64>(step.pitch(), step.bytes - at));
    KSHMEM_NO_UNROLL
    for (int member = 0, staged = 0; member < step.from.size; ++member) {
      fetch(party, party.scratch() + step.pitch() * static_cast<u32>(staged), step.source + at, piece,
            step.from.pe(member), Completion::deferred);
      if (++staged < kRadix && member + 1 < step.from.size) continue;
      party.agent.quiet();
      combine(typename Party::Group{}, op, Spread{party.scratch(), step.pitch(), staged}, Spread{party.scratch(), 0, 1},
              piece);
      staged = 1;
    }
    hand_out(party, step.to, 0, step.dest + at, party.scratch(), piece);
    party.agent.quiet();
  }
}

// Returns false, having done nothing, if some member is not mapped.
template <class Party, class Op>
KSHMEM_SLOW bool reduce_mapped(const Party& party, Op op, const ReduceStep& step) {
  const Range share = party.share(step.bytes);
  if (share.bytes == 0) return true;
  const Spread sources = party.agent.spread(step.from, step.source + share.begin);
  const Spread dests = party.agent.spread(step.to, step.dest + share.begin);
  if (sources.first == nullptr || dests.first == nullptr) return false;
  combine(typename Party::Group{}, op, sources, dests, share.bytes);
  return true;
}

// Each step is followed by a barrier.
template <class Party, class Op>
KSHMEM_DEVICE void take_steps(const Party& party, Op op, const ReduceStep* steps, int count) {
  party.sync();
  KSHMEM_NO_UNROLL
  for (int i = 0; i < count; ++i) {
    if (!reduce_mapped(party, op, steps[i])) reduce_staged(party, op, steps[i]);
    party.barrier();
  }
}

// Across nodes it reduces within each first, so that a byte crosses the network once for a node and not once for a PE.
// The last step has a single source, and so only hands it out.
template <class Party, class Op>
KSHMEM_DEVICE void reduce_large(Party party, Op op, char* dest, const char* source, u64 bytes) {
  const Team& team = party.team;
  ReduceStep steps[3];
  steps[0] = step_for(team, team, dest, source, own_slice(team, bytes));
  if (team.two_levels()) {
    const Team row = team.row(), column = team.column();
    const Range slice = own_slice(row, bytes), part = own_slice(column, slice.bytes);
    steps[0] = step_for(row, team.self(), dest, source, slice);
    steps[1] = step_for(column, column, dest, dest, {slice.begin + part.begin, part.bytes});
    steps[2] = step_for(team.self(), row, dest, dest, slice);
  }
  take_steps(party, op, steps, team.two_levels() ? 3 : 1);
}

// Member i gets the reduction of block i. In place, that may move to the front only once all have read theirs.
template <class Party, class Op>
KSHMEM_DEVICE void reduce_scatter(Party party, Op op, char* dest, const char* source, u64 bytes) {
  const Team& team = party.team;
  const u64 mine = bytes * static_cast<u64>(team.rank);
  const ReduceStep step{team, team.self(), dest == source ? dest + mine : dest, source + mine, bytes};
  take_steps(party, op, &step, 1);
  if (step.dest != dest) fetch(party, dest, step.dest, bytes, team.pe(team.rank));
}

// Slot 0 of the scratch area carries the sum so far, and the others hold the next members' data.
template <class Party, class Op>
KSHMEM_SLOW void scan_staged(const Party& party, Op op, char* dest, const char* source, u64 bytes, bool inclusive) {
  using Group = typename Party::Group;
  constexpr u32 kPitch = kScratchBytes / kRadix;
  const Team& team = party.team;
  const Spread carry{party.scratch(), kPitch, 1};
  KSHMEM_NO_UNROLL
  for (u64 at = 0; at < bytes; at += kPitch) {
    const u64 piece = smaller<u64>(kPitch, bytes - at);
    accumulate<Group>(op, carry, carry, piece, false);  // zeros
    KSHMEM_NO_UNROLL
    for (int first = 0; first < team.size; first += kRadix - 1) {
      const int count = smaller(team.size - first, kRadix - 1);
      const Spread staged{carry.first, kPitch, count + 1};
      KSHMEM_NO_UNROLL
      for (int i = 0; i < count; ++i)
        fetch(party, staged.at(i + 1), source + at, piece, team.pe(first + i), Completion::deferred);
      party.agent.quiet();
      accumulate<Group>(op, staged, staged, piece, true);
      KSHMEM_NO_UNROLL
      for (int i = 0; i < count; ++i)
        send(party, dest + at, staged.at(inclusive ? i + 1 : i), piece, team.pe(first + i));
      party.agent.quiet();
      accumulate<Group>(op, Spread{staged.at(count), 0, 1}, carry, piece, true);
    }
  }
}

template <class Party, class Op>
KSHMEM_DEVICE void scan(const Party& party, Op op, char* dest, const char* source, u64 bytes, bool inclusive) {
  const Range slice = own_slice(party.team, bytes), share = party.share(slice.bytes);
  party.sync();
  if (share.bytes != 0) {
    const Spread sources = party.agent.spread(party.team, source + slice.begin + share.begin);
    const Spread dests = party.agent.spread(party.team, dest + slice.begin + share.begin);
    if (sources.first != nullptr && dests.first != nullptr) {
      accumulate<typename Party::Group>(op, sources, dests, share.bytes, inclusive);
    } else {
      scan_staged(party, op, dest + slice.begin, source + slice.begin, slice.bytes, inclusive);
    }
  }
  party.barrier();
}

}  // namespace kshmem
