// Reductions and scans of any size. Each member computes one slice of the result and hands it out, so all get the same
// bits, and in-place calls need no copy: nobody else reads the slice that a member writes.
#pragma once

#include "combine.hpp"
#include "context.hpp"

namespace kshmem {

KSHMEM_DEVICE Range own_slice(const Team& team, u64 bytes) {
  return cut(bytes, static_cast<u32>(team.size), static_cast<u32>(team.rank), 128);
}

// Out of line, so that a kernel holds each of these loops once.
template <class Group, class Op>
KSHMEM_SLOW void combine_apart(Op op, const PeerArray& from, char* to, u64 bytes) {
  combine(Group{}, op, from, PeerArray{to, 0, 1}, bytes);
  Group::sync();
}

template <class Group, class Op>
KSHMEM_APART void scan_in_place(Op op, PeerArray arrays, u64 bytes, bool inclusive) {
  accumulate<Group>(op, arrays, arrays, bytes, inclusive);
  Group::sync();
}

// Reduces `source` over one team into `dest` on each member of another. The slow paths take this and the context by
// reference, which keeps both in memory and out of the registers that a kernel is charged for.
struct ReduceStep {
  Team from, to;
  char* dest;
  const char* source;
  u64 bytes;

  // The room in the scratch area for each member's data.
  KSHMEM_DEVICE u32 pitch() const { return from.scratch_bytes / (from.size <= 2 ? 2 : from.size <= 4 ? 4 : kRadix); }
};

KSHMEM_DEVICE ReduceStep step_for(const Team& from, const Team& to, char* dest, const char* source, Range range) {
  return {from, to, dest + range.begin, source + range.begin, range.bytes};
}

// For members that are not mapped: their data comes into the scratch area, a few members and a piece at a time.
template <class CollContext, class Op>
KSHMEM_APART void reduce_staged(const CollContext& coll, Op op, const ReduceStep& step) {
  KSHMEM_NO_UNROLL
  for (u64 at = 0; at < step.bytes; at += step.pitch()) {
    const u32 piece = static_cast<u32>(smaller<u64>(step.pitch(), step.bytes - at));
    KSHMEM_NO_UNROLL
    for (int member = 0, staged = 0; member < step.from.size; ++member) {
      fetch(coll, coll.scratch() + step.pitch() * static_cast<u32>(staged), step.source + at, piece,
            step.from.pe(member), Completion::deferred);
      if (++staged < kRadix && member + 1 < step.from.size) continue;
      coll.agent.quiet();
      combine_apart<typename CollContext::Group>(op, PeerArray{coll.scratch(), step.pitch(), staged}, coll.scratch(),
                                                 piece);
      staged = 1;
    }
    hand_out(coll, step.to, 0, step.dest + at, coll.scratch(), piece);
    coll.agent.quiet();
  }
}

// Returns false, having done nothing, if some member is not mapped.
template <class CollContext, class Op>
KSHMEM_SLOW bool reduce_mapped(const CollContext& coll, Op op, const ReduceStep& step) {
  const Range share = coll.share(step.bytes);
  if (share.bytes == 0) return true;
  const PeerArray sources = coll.agent.peer_array(step.from, step.source + share.begin);
  const PeerArray dests = coll.agent.peer_array(step.to, step.dest + share.begin);
  if (sources.first == nullptr || dests.first == nullptr) return false;
  combine(typename CollContext::Group{}, op, sources, dests, share.bytes);
  return true;
}

// Returns whether something other than the caller has done the step. The host has its own, for arrays on the GPU.
template <class Agent, class Op>
KSHMEM_DEVICE bool offload(const Agent& /*agent*/, Op /*op*/, Pattern /*pattern*/, const ReduceStep& /*step*/) {
  return false;
}

// Each step is followed by a barrier.
template <class CollContext, class Op>
KSHMEM_DEVICE void take_steps(const CollContext& coll, Op op, const ReduceStep* steps, int count) {
  coll.sync();
  KSHMEM_NO_UNROLL
  for (int i = 0; i < count; ++i) {
    if (!reduce_mapped(coll, op, steps[i]) && !offload(coll.agent, op, Pattern::reduce, steps[i]))
      reduce_staged(set_apart(coll), op, steps[i]);
    coll.barrier();
  }
}

// Across nodes it reduces within each first, so that a byte crosses the network once for a node and not once for a PE.
// The last step has a single source, and so only hands it out.
template <class CollContext, class Op>
KSHMEM_DEVICE void reduce_large(CollContext coll, Op op, char* dest, const char* source, u64 bytes) {
  const Team& team = coll.team;
  ReduceStep steps[3];
  steps[0] = step_for(team, team, dest, source, own_slice(team, bytes));
  if (team.two_levels()) {
    const Team row = team.row(), column = team.column();
    const Range slice = own_slice(row, bytes), part = own_slice(column, slice.bytes);
    steps[0] = step_for(row, team.self(), dest, source, slice);
    steps[1] = step_for(column, column, dest, dest, {slice.begin + part.begin, part.bytes});
    steps[2] = step_for(team.self(), row, dest, dest, slice);
  }
  take_steps(coll, op, steps, team.two_levels() ? 3 : 1);
}

// Member i gets the reduction of block i. In place, that may move to the front only once all have read theirs.
template <class CollContext, class Op>
KSHMEM_DEVICE void reduce_scatter(CollContext coll, Op op, char* dest, const char* source, u64 bytes) {
  const Team& team = coll.team;
  const u64 mine = bytes * static_cast<u64>(team.rank);
  const ReduceStep step{team, team.self(), dest == source ? dest + mine : dest, source + mine, bytes};
  take_steps(coll, op, &step, 1);
  copy_here(coll, dest, step.dest, bytes);
}

// Slot 0 of the scratch area carries the sum so far, and the others hold the next members' data.
template <class CollContext, class Op>
KSHMEM_SLOW void scan_staged(const CollContext& coll, Op op, char* dest, const char* source, u64 bytes,
                             bool inclusive) {
  using Group = typename CollContext::Group;
  const Team& team = coll.team;
  const u32 pitch = team.scratch_bytes / kRadix;
  const PeerArray carry{coll.scratch(), pitch, 1};
  KSHMEM_NO_UNROLL
  for (u64 at = 0; at < bytes; at += pitch) {
    const u64 piece = smaller<u64>(pitch, bytes - at);
    scan_in_place<Group>(op, carry, piece, false);  // zeros
    KSHMEM_NO_UNROLL
    for (int first = 0; first < team.size; first += kRadix - 1) {
      const int count = smaller(team.size - first, kRadix - 1);
      const PeerArray staged{carry.first, pitch, count + 1};
      KSHMEM_NO_UNROLL
      for (int i = 0; i < count; ++i)
        fetch(coll, staged.at(i + 1), source + at, piece, team.pe(first + i), Completion::deferred);
      coll.agent.quiet();
      scan_in_place<Group>(op, staged, piece, true);
      KSHMEM_NO_UNROLL
      for (int i = 0; i < count; ++i)
        send(coll, dest + at, staged.at(inclusive ? i + 1 : i), piece, team.pe(first + i));
      coll.agent.quiet();
      accumulate<Group>(op, PeerArray{staged.at(count), 0, 1}, carry, piece, true);
    }
  }
}

template <class CollContext, class Op>
KSHMEM_DEVICE void scan(const CollContext& coll, Op op, char* dest, const char* source, u64 bytes, bool inclusive) {
  const Range slice = own_slice(coll.team, bytes), share = coll.share(slice.bytes);
  coll.sync();
  if (share.bytes != 0) {
    const PeerArray sources = coll.agent.peer_array(coll.team, source + slice.begin + share.begin);
    const PeerArray dests = coll.agent.peer_array(coll.team, dest + slice.begin + share.begin);
    if (sources.first != nullptr && dests.first != nullptr) {
      accumulate<typename CollContext::Group>(op, sources, dests, share.bytes, inclusive);
    } else if (!offload(coll.agent, op, inclusive ? Pattern::inscan : Pattern::exscan,
                        step_for(coll.team, coll.team, dest, source, slice))) {
      scan_staged(coll, op, dest + slice.begin, source + slice.begin, slice.bytes, inclusive);
    }
  }
  coll.barrier();
}

}  // namespace kshmem
