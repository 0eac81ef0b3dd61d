// Turns the handles that calls take into teams. All contexts share one set of queues, so a context only names a team.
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
