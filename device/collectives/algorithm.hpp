// The one table that chooses a collective's algorithm. Every choice rests on what all members know alike. One member
// may call on a stream and another in a kernel, but the host's calls meet only each other.
#pragma once

#include "tree.hpp"

namespace kshmem {

enum class Algorithm : u8 {
  barrier,
  ll,
  tree,
  one_shot,
  pipeline,
  bulk,  // between two barriers, each member moves or reduces its share
};

KSHMEM_SHARED bool is_scan(Pattern pattern) { return pattern == Pattern::inscan || pattern == Pattern::exscan; }
KSHMEM_SHARED bool combines(Pattern pattern) {
  return pattern == Pattern::reduce || pattern == Pattern::reduce_scatter || is_scan(pattern);
}

// A parent sends the whole result to each child. Beyond these sizes that costs more than the messages that it saves.
constexpr u32 kTreeBytes = 16U << 10, kTreePartBytes = 2U << 10;

// A collect decides once it knows the sizes.
KSHMEM_SHARED bool goes_by_tree(Pattern pattern, const Team& team, u64 bytes) {
  if (!team.is_wide() || is_sync(pattern)) return false;
  const u32 most = buffer_bytes(team) < kTreeBytes ? buffer_bytes(team) : kTreeBytes;
  switch (pattern) {
    case Pattern::alltoall:
    case Pattern::alltoalls: return false;
    case Pattern::collect: return true;
    case Pattern::fcollect: return bytes <= kTreePartBytes;
    case Pattern::broadcast: return bytes <= kTreeBytes;
    // A pass costs two operations for each child, and must save as many.
    case Pattern::reduce_scatter:
      return bytes <= slot_bytes(team) / (2 * kRadix) && bytes * static_cast<u64>(team.size) <= most;
    default: return bytes <= most;
  }
}

// A few members on several nodes signal each other along with the data. Others meet in a barrier.
KSHMEM_SHARED bool signals_one_shot(const Team& team) { return team.spans_nodes() && team.size <= kRadix; }

// Within a node, the barrier that one shot saves is worth reducing so much more data. Between CPUs it is not.
constexpr u32 kOneShotOperandBytes = 32U << 10;

KSHMEM_SHARED bool goes_in_one_shot(Pattern pattern, const Team& team, u64 bytes, bool on_host) {
  if (!signals_one_shot(team) && (team.two_levels() || team.size > kRadix * kRadix)) return false;
  if (!signals_one_shot(team) && combines(pattern) &&
      (on_host || team.size > kRadix || bytes * static_cast<u64>(team.size) > kOneShotOperandBytes))
    return false;
  // A broadcast fills a buffer only once. What bounds it is the root's sending.
  const u32 most = buffer_bytes(team) * (pattern == Pattern::broadcast && signals_one_shot(team) ? 2 : 1);
  return bytes <= buffer_bytes(team) && (bytes + 15) / 16 * 16 * static_cast<u64>(team.size) <= most;
}

// A reduction needs up to two pieces of scratch memory for each member, and an alltoall cannot push in place.
KSHMEM_SHARED bool can_be_pipelined(Pattern pattern, const Team& team, const Collective& c) {
  if (combines(pattern)) return team.scratch_bytes / 1024 > static_cast<u32>(team.size);
  return pattern != Pattern::alltoall || c.dest != c.source;
}

KSHMEM_SHARED Algorithm choose_algorithm(Pattern pattern, const Team& team, const Collective& c, bool on_host = false) {
  if (is_sync(pattern)) return Algorithm::barrier;
  if ((pattern == Pattern::reduce || pattern == Pattern::broadcast) && c.bytes <= kLlBytes) return Algorithm::ll;
  if (goes_by_tree(pattern, team, c.bytes)) return Algorithm::tree;
  if (pattern == Pattern::collect || pattern == Pattern::alltoalls) return Algorithm::bulk;
  if (goes_in_one_shot(pattern, team, c.bytes, on_host)) return Algorithm::one_shot;
  return team.spans_nodes() && can_be_pipelined(pattern, team, c) ? Algorithm::pipeline : Algorithm::bulk;
}

}  // namespace kshmem
