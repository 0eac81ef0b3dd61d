// Team synchronization: a dissemination barrier of radix kRadix, in two levels when the team spans nodes.
//
// A member signals by adding the hash of its call, and goes on only when the sum is what its own hash would give. So
// members that disagree on the call all stay in it, where the host finds them, and agreement costs no message.
//
// Where links have no atomics, up to kRadix members instead store their own sums, each in a word that is its alone, and
// the receiver adds those up. Nobody can be two barriers ahead, so two sets of words take turns.
#pragma once

#include "../abi/cell.hpp"
#include "../abi/stall.hpp"
#include "../abi/team.hpp"
#include "../thread.hpp"

namespace kshmem {

// `uncounted` is 1 in a step that is counted only once it is over.
KSHMEM_DEVICE Stall stall_in(const TeamSignals* signals, u32 uncounted) {
  const Vector signature = platform::load_relaxed(&signals->signature);
  const u32 steps =
      TeamSignals::steps(platform::load_relaxed(&signals->sum), platform::load_relaxed(&signals->exchanges));
  return Stall::of(Stall::collective, steps + uncounted, address_bits(signals), signature.low, signature.high);
}

// A count beyond the goal comes from a member in the next barrier, which has found that all came to this one and
// agreed. The acquire pairs with the peers' release.
template <class Agent>
KSHMEM_DEVICE void await_sum(const Agent& agent, const TeamSignals* signals, const u64* counter, u32 words, u64 goal) {
  const auto done = [=] {
    u64 seen = platform::load_acquire(counter);
    KSHMEM_NO_UNROLL
    for (u32 i = 1; i < words; ++i) seen += platform::load_acquire(counter + i);
    return seen == goal || !reached(static_cast<u32>(goal), static_cast<u32>(seen));
  };
  agent.wait(done, [=] { return stall_in(signals, 0); });
}

// Returns the new sum.
KSHMEM_DEVICE u64 count_barrier(TeamSignals* signals, CollSignature signature) {
  const u64 sum = platform::load_relaxed(&signals->sum) + signature.hash();
  platform::store_relaxed(&signals->signature, signature.bits);
  platform::store_relaxed(&signals->sum, sum);
  return sum;
}

// With several nodes, the node gathers, its first members meet across nodes, and the node is let go.
KSHMEM_DEVICE Team team_at(const Team& all, int level) {
  return !all.two_levels() ? all : level == 1 ? all.column() : all.row();
}

// The team and the sum stay in memory and are read again for each use, which keeps them out of a kernel's registers.
template <class Agent>
KSHMEM_APART void disseminate(Agent agent, const Team& all, TeamSignals* signals, u64 hash) {
  KSHMEM_NO_UNROLL
  for (int level = 0; level < (all.two_levels() ? 3 : 1); ++level) {
    if (level == 1 && all.rank % all.node_size != 0) continue;
    const auto size = static_cast<u32>(team_at(all, level).size);
    u32 distance = 1;
    const bool stores = agent.job_lacks_atomics() && level != 1 && size <= kRadix;
    u64* counter =
        stores ? signals->stored[level / 2][platform::load_relaxed(&signals->sum) % 2] : signals->arrived[level];
    KSHMEM_NO_UNROLL
    for (; distance < size; ++counter) {
      if (level != 0 || distance != 1) agent.release();  // passes on what this PE has learnt in earlier rounds
      u32 peers = 0, step = distance;
      KSHMEM_NO_UNROLL
      for (; step < size && peers < kRadix - 1; step += distance, ++peers) {
        const Team team = team_at(all, level);
        const int member = team.rank + static_cast<int>(step);
        const Member peer = team.at(member < team.size ? member : member - team.size);
        agent.amo(Command::amo(stores ? Atomic::store : Atomic::add, 8), peer.theirs(counter + (stores ? peers : 0)),
                  stores ? platform::load_relaxed(&signals->sum) : hash, 0, peer.pe);
      }
      await_sum(agent, signals, counter, stores ? peers : 1, platform::load_relaxed(&signals->sum) * peers);
      distance = step;
    }
  }
}

// For the leader of a group. With `complete`, everything that this PE has issued takes effect first. Without, only its
// own stores do.
template <class Agent>
KSHMEM_DEVICE void sync_members(const Agent& agent, const Team& team, TeamSignals* signals, CollSignature signature,
                                bool complete) {
  const PeerArray mapped = agent.peer_array(team, signals->arrived);
  if (complete) {
    agent.quiet_for_barrier();
  } else {
    agent.release();
  }
  if (mapped.first == nullptr || team.size > kRadix || agent.job_lacks_atomics()) {
    count_barrier(signals, signature);
    return disseminate(agent, Team(team), signals, signature.hash());
  }
  // The same single round, with no route to find, and no load before the signals are on their way.
  char* counter = mapped.first;
  KSHMEM_NO_UNROLL
  for (int member = 0; member < team.size; ++member, counter += mapped.pitch) {
    if (member != team.rank) platform::atomic_add<false>(reinterpret_cast<u64*>(counter), signature.hash());
  }
  await_sum(agent, signals, signals->arrived[0], 1,
            count_barrier(signals, signature) * static_cast<u32>(team.size - 1));
}

// A call's only barrier.
template <class Agent>
KSHMEM_DEVICE void synchronize(const Agent& agent, const Team& team, TeamSignals* signals, CollSignature signature,
                               bool complete) {
  using Group = typename Agent::Group;
  Group::sync();
  if (Group::rank() == 0) sync_members(agent.alone(), team, signals, signature, complete);
  Group::sync();
}

}  // namespace kshmem
