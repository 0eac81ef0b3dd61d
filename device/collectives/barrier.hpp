// Team synchronization: a dissemination barrier of radix kRadix, in two levels when the team spans nodes.
#pragma once

#include "../shared/cell.hpp"
#include "../shared/team.hpp"
#include "../thread.hpp"

namespace kshmem {

// One counter for each round is enough. If a member is already a barrier ahead and its signal is counted in place of a
// slower one's, then it has seen everybody arrive, and so the slower one has arrived.
template <class Agent>
KSHMEM_DEVICE void disseminate(const Agent& agent, const Team& team, u64* arrived, u64 turn, bool released) {
  u32 distance = 1;
  KSHMEM_NO_UNROLL
  for (u64* counter = arrived; distance < static_cast<u32>(team.size); ++counter, released = false) {
    if (!released) agent.release();  // passes on what this PE has learnt in earlier rounds
    u32 peers = 0, step = distance;
    KSHMEM_NO_UNROLL
    for (; step < static_cast<u32>(team.size) && peers < kRadix - 1; step += distance, ++peers) {
      const int member = team.rank + static_cast<int>(step);
      agent.word(Command::word(Atomic::add, 8), counter, 1, 0,
                 team.pe(member < team.size ? member : member - team.size));
    }
    const u64 goal = turn * peers;
    agent.wait([=] { return platform::load_acquire(counter) >= goal; });  // pairs with the peers' release
    distance = step;
  }
}

// The node gathers, its first members meet across nodes, and the node is let go.
template <class Agent>
KSHMEM_SLOW void disseminate_in_levels(Agent agent, Team team, TeamSignals* signals, u64 turn) {
  KSHMEM_NO_UNROLL
  for (int level = 0; level < 3; ++level) {
    if (level == 1 && team.rank % team.node_size != 0) continue;
    disseminate(agent, level == 1 ? team.column() : team.row(), signals->arrived[level], turn, level == 0);
  }
}

// With `complete`, everything that this PE has issued takes effect first. Without, only its own stores do.
template <class Agent>
KSHMEM_DEVICE void synchronize(const Agent& agent, const Team& team, TeamSignals* signals, bool complete) {
  using Group = typename Agent::Group;
  Group::sync();
  if (Group::rank() == 0) {
    const auto leader = agent.alone();
    const u64 turn = platform::load_relaxed(&signals->barriers) + 1;  // in flight during the fence
    if (complete) {
      leader.quiet();
    } else {
      leader.release();
    }
    platform::store_relaxed(&signals->barriers, turn);
    if (team.two_levels()) {
      disseminate_in_levels(leader, team, signals, turn);
    } else {
      disseminate(leader, team, signals->arrived[0], turn, true);
    }
  }
  Group::sync();
}

}  // namespace kshmem
