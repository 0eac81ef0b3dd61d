// The calls that only NVSHMEM's interface has, or that it defines otherwise.
#pragma once

#include "../abi/ring.hpp"
#include "collectives.hpp"
#include "half_atomics.hpp"
#include "queries.hpp"
#include "regions.hpp"
#include "transfers.hpp"
#include "waits.hpp"

namespace kshmem {
namespace calls {

// The host has its own of these two.
template <class Agent>
KSHMEM_DEVICE void* gpu_heap_ptr(const Agent& agent, const void* object, int pe) {
  return ptr(agent, object, pe);
}
template <class Agent>
KSHMEM_DEVICE void barrier_with_gpu(const Agent& agent) {
  sync_world<Pattern::barrier>(agent);
}

// Null means that there is no multicast, and programs then take their other way.
template <class Agent>
KSHMEM_DEVICE void* multicast_ptr(const Agent& /*agent*/, TeamHandle /*team*/, const void* /*object*/) {
  return nullptr;
}

// The PE is a hint, which may be NVSHMEMX_PE_ALL. The default context's quiet covers all queue pairs.
template <class Agent>
KSHMEM_DEVICE void quiet_queues(const Agent& agent, int pe, const int* handles, int count) {
  if (handles == nullptr || count < 1) return agent.quiet();
  KSHMEM_NO_UNROLL
  for (int i = 0; i < count; ++i) quiet_member(agent.on_channel(channel_of_queue(handles[i])), agent.world(), pe);
}

// Only completion orders the operations of different channels.
template <class Agent>
KSHMEM_DEVICE void fence_queues(const Agent& agent, int pe, const int* handles, int count) {
  if (handles == nullptr || count != 1 || channel_of_queue(handles[0]) == kMaxRings)
    return quiet_queues(agent, pe, handles, count);
  agent.on_channel(channel_of_queue(handles[0])).fence();
}

// Programs lay out their own shared memory by these sizes, which are NVSHMEM's for its two larger amounts.
template <class Agent>
KSHMEM_DEVICE int shared_bytes_to_lend(const Agent& /*agent*/, int amount) {
  return amount == 2 ? 1 << 10 : amount == 1 ? 32 << 10 : 64 << 10;
}

// A counted signal holds the number of bytes that have arrived, and may wrap around.
template <class Agent>
KSHMEM_DEVICE int put_counted(const Agent& agent, void* dest, const void* source, size_t bytes, uint64_t* count,
                              int pe) {
  agent.put_signal(dest, source, bytes, Signal{count, bytes, Atomic::add}, pe, Completion::deferred);
  return 0;
}

template <class Agent>
KSHMEM_DEVICE void await_count(const Agent& agent, const uint64_t* count, uint64_t goal) {
  const Watch word = watch(agent, count, 1, nullptr, static_cast<int>(Comparison::at_least), goal);
  u64 seen = 0;
  agent.wait([&] { return static_cast<long long>((seen = look(agent, word, 0)) - goal) >= 0; },
             [&] { return Stall::of(Stall::word, word.shape(), address_bits(count), goal, seen); });
}

// It fetches, so that the count is zero on return.
template <class Agent>
KSHMEM_DEVICE void reset_count(const Agent& agent, uint64_t* count) {
  fetch_update<Atomic::swap>(agent, count, uint64_t{0}, agent.world().rank);
}

// Of pairs of doubles, the one with the larger first half. Of equals, the lower member's.
struct LargerPair {
  // No other reduction has this code.
  KSHMEM_SHARED static Reduction reduction() { return {Number::complex_double, Operator::max}; }
  KSHMEM_DEVICE Vector operator()(Vector left, Vector right) const {
    return from_bits<double>(right.low) > from_bits<double>(left.low) ? right : left;
  }
};

template <class Agent>
KSHMEM_DEVICE int reduce_to_largest(const Agent& agent, TeamHandle team, void* dest, const void* source,
                                    size_t nelems) {
  return collective<Pattern::reduce, LargerPair>(agent, team, dest, source, times(nelems, sizeof(Vector)));
}

// Called by each warp of a run of `Threads`. They count themselves in the team's area, which leaves the block's named
// barriers to the program, and the last to come meets the other PEs.
template <u32 Threads, class Agent>
KSHMEM_DEVICE int barrier_of_warps(const Agent& agent, TeamHandle team) {
  using Warp = typename Agent::Group;
  const auto leader = agent.alone();
  Warp::sync();
  if (Warp::rank() == 0) {
    leader.fence();
    TeamSignals& signals = leader.coll(team_of(agent, team), static_cast<u32>(team.slot)).area->signals;
    const u32 before = platform::load_acquire(&signals.gatherings);
    if (platform::atomic_add<true>(&signals.warps_gathered, 1U) + 1 == Warp::template count_in_run<Threads>()) {
      platform::store_relaxed(&signals.warps_gathered, 0U);
      sync_team<Pattern::barrier>(leader, team);
      leader.release();  // pairs with the other warps' acquire
      platform::store_relaxed(&signals.gatherings, before + 1);
    }
    leader.wait([&] { return platform::load_acquire(&signals.gatherings) != before; },
                [] { return Stall::of(Stall::warps); });
  }
  Warp::sync();
  return 0;
}

}  // namespace calls
}  // namespace kshmem
