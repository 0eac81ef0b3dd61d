// Questions about the job, its teams and its memory, with the arguments of the public calls.
#pragma once

#include "context.hpp"

namespace kshmem {
namespace calls {

template <class Agent>
KSHMEM_DEVICE int my_pe(const Agent& agent) {
  return agent.world().rank;
}

template <class Agent>
KSHMEM_DEVICE int n_pes(const Agent& agent) {
  return agent.world().size;
}

template <class Agent>
KSHMEM_DEVICE int pe_accessible(const Agent& agent, int pe) {
  return pe >= 0 && pe < n_pes(agent) ? 1 : 0;
}

template <class Agent>
KSHMEM_DEVICE int addr_accessible(const Agent& agent, const void* addr, int pe) {
  return pe_accessible(agent, pe) != 0 && agent.symmetric(addr) ? 1 : 0;
}

template <class Agent>
KSHMEM_DEVICE void* ptr(const Agent& agent, const void* dest, int pe) {
  return pe_accessible(agent, pe) != 0 ? agent.pointer(dest, pe) : nullptr;
}

template <class Agent>
KSHMEM_DEVICE void* team_ptr(const Agent& agent, TeamHandle handle, const void* dest, int pe) {
  if (handle.invalid()) return nullptr;
  const Team team = team_of(agent, handle);
  return pe >= 0 && pe < team.size ? agent.pointer(dest, team.pe(pe)) : nullptr;
}

template <class Agent>
KSHMEM_DEVICE int team_my_pe(const Agent& agent, TeamHandle team) {
  return team.invalid() ? -1 : team_of(agent, team).rank;
}

template <class Agent>
KSHMEM_DEVICE int team_n_pes(const Agent& agent, TeamHandle team) {
  return team.invalid() ? -1 : team_of(agent, team).size;
}

template <class Agent>
KSHMEM_DEVICE int team_translate_pe(const Agent& agent, TeamHandle src_team, int src_pe, TeamHandle dest_team) {
  if (src_team.invalid() || dest_team.invalid()) return -1;
  const Team source = team_of(agent, src_team);
  return src_pe >= 0 && src_pe < source.size ? team_of(agent, dest_team).member(source.pe(src_pe)) : -1;
}

template <class Agent, class Handle>
KSHMEM_DEVICE int context_team(const Agent& agent, const void* context, Handle* team) {
  if (team == nullptr) return 1;
  *team = nullptr;
  if (context == nullptr) return 1;
  team_of_context(agent, context);
  *team = reinterpret_cast<Handle>(slot_of_context(context) + 1);
  return 0;
}

template <int Major, int Minor, class Agent>
KSHMEM_DEVICE void version(const Agent& /*agent*/, int* major, int* minor) {
  *major = Major;
  *minor = Minor;
}

template <class Agent>
KSHMEM_DEVICE void copy_text(const Agent& /*agent*/, char* to, const char* text) {
  while ((*to++ = *text++) != 0) {
  }
}

template <class Agent>
KSHMEM_DEVICE void global_exit(const Agent& agent, int status) {
  agent.fail(Fault::global_exit, static_cast<u64>(status), 0);
}

}  // namespace calls
}  // namespace kshmem
