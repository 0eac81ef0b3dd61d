// Turns the handles that calls take into teams and channels.
#pragma once

#include "../abi/fault.hpp"
#include "../abi/team.hpp"
#include "../platform/select.hpp"

namespace kshmem {
namespace calls {

template <class Agent>
KSHMEM_DEVICE Team team_of(const Agent& agent, TeamHandle handle) {
  const Team team = agent.team(handle.slot);
  if (team.size == 0) agent.fail(Fault::bad_team, handle.slot + 1, 0);
  return team;
}

template <class Agent>
KSHMEM_DEVICE Team team_of_context(const Agent& agent, const void* context) {
  const Team team = agent.team(slot_of_context(context));
  if (team.size == 0) agent.fail(Fault::bad_context, address_bits(context), 0);
  return team;
}

template <class Agent>
KSHMEM_DEVICE auto on_context(const Agent& agent, const void* context) {
  return agent.on_channel(channel_of_context(context));
}

// NVSHMEM's queue pairs are contexts of the world team. Its predefined handles name the default context's channel, or
// one that no job has.
KSHMEM_SHARED int queue_handle(u32 serial, u32 channel) { return static_cast<int>((serial << 4 | channel) << 4 | 2); }
KSHMEM_SHARED u32 channel_of_queue(int handle) { return static_cast<u32>(handle) >> 4 & 15; }

// A context counts PEs within its team.
template <class Agent>
KSHMEM_DEVICE int world_pe(const Agent& agent, const void* context, int pe) {
  if (slot_of_context(context) == kWorldSlot) return pe;
  const Team team = team_of_context(agent, context);
  if (pe < 0 || pe >= team.size) agent.fail(Fault::bad_pe, static_cast<u64>(pe), static_cast<u64>(team.size));
  return team.pe(pe);
}

}  // namespace calls
}  // namespace kshmem
