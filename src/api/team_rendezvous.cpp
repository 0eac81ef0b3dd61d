// Teams of any PEs, made without a parent. Each member adds itself to a chain that starts at the counter which the id
// names, and once all have come, each follows the chain.
#include <bit>

#include "host_calls.hpp"
#include "src/runtime/process.hpp"

namespace kshmem::calls {
namespace {

// Returns the last PE to come.
int gather(const HostAgent& agent, u64* counter, int host, TeamRendezvous::Entry& entry) {
  const auto look = [&] { return fetch_word(agent, counter, host); };
  for (u64 seen = look();; seen = look()) {
    entry.before = static_cast<int>(static_cast<u32>(seen));
    HostAgent::release();  // pairs with the others' look at the counter
    const u64 next = ((seen >> 32) + 1) << 32 | static_cast<u32>(agent.world().rank);
    if (compare_swap(agent, counter, seen, next, host) != seen) continue;
    if (seen >> 32 == 0) break;
    // Otherwise those that expect more members than the rest would wait for ever.
    TeamRendezvous::Entry other{};
    agent.transfer(Direction::get, &other, &entry, sizeof(other), entry.before, Completion::blocking);
    if (other.id != entry.id)
      throw Error("PE ", entry.before, " is making another team whose id differs only in its high bits");
    if (other.size != entry.size)
      throw Error("this PE says the team has ", entry.size, " PEs, and PE ", entry.before, " says ", other.size);
    break;
  }
  u64 seen = 0;
  agent.wait([&] { return (seen = look()) >> 32 >= static_cast<u64>(entry.size); },
             [&] { return Stall::of(Stall::team_rendezvous, 0, entry.id, static_cast<u64>(entry.size), seen >> 32); });
  if (seen >> 32 > static_cast<u64>(entry.size)) throw Error("more than ", entry.size, " PEs have come with this id");
  return static_cast<int>(static_cast<u32>(seen));
}

}  // namespace

u64 new_team_id(const HostAgent& agent) {
  return static_cast<u64>(agent.world().rank) << 32 | ++Process::get().team_ids;
}

shmem_team_t join_team(const HostAgent& agent, u64 id, int size, int rank, int contexts) {
  return guarded(agent.call, [&] {
    Runtime& runtime = agent.runtime();
    const int n_pes = runtime.node.n_pes(), host = static_cast<int>((id >> 32) % static_cast<u64>(n_pes));
    if (size < 1 || size > n_pes || rank < 0 || rank >= size) {
      throw Error("index ", rank, " in a team of ", size, " does not fit a job of ", n_pes, " PEs");
    }
    const std::lock_guard lock(Process::get().lifecycle);  // a PE has one entry
    TeamRendezvous& rendezvous = runtime.head().rendezvous;
    u64* counter = &rendezvous.counters[id % TeamRendezvous::kCounters];
    const u64 free_here = runtime.teams.free_slots(0);
    const std::optional<u32> own = runtime.teams.hold_any();
    // Without a team, the members have no way to tell when the counter and the entries may be used again.
    if (!own) throw Error(too_many_teams(agent));
    rendezvous.entry = {id, free_here, *own, size, rank, 0};

    std::vector<TeamTable::Seat> members(static_cast<std::size_t>(size), {-1, 0});
    u64 free = ~u64{0};
    for (int pe = gather(agent, counter, host, rendezvous.entry), left = size; left > 0; --left) {
      TeamRendezvous::Entry entry{};
      agent.transfer(Direction::get, &entry, &rendezvous.entry, sizeof(entry), pe, Completion::blocking);
      if (entry.size != size)
        throw Error("this PE says the team has ", size, " PEs, and PE ", pe, " says ", entry.size);
      TeamTable::Seat& seat = members[entry.rank];
      if (seat.pe >= 0) throw Error("PEs ", pe, " and ", seat.pe, " both claim index ", entry.rank);
      seat = {pe, entry.slot};
      free &= entry.free_slots;
      pe = entry.before;
    }
    free = runtime.teams.best_of(free, 0, runtime.teams.wants_staging(members));
    const u32 slot = free != 0 ? static_cast<u32>(std::countr_zero(free)) : *own;
    for (TeamTable::Seat& seat : members) seat.slot = free != 0 ? slot : seat.slot;
    if (slot != *own) {
      runtime.teams.release(*own);
      if (!runtime.teams.hold(slot))
        throw Error("another thread is making a team; make teams from an id one at a time");
    }

    shmem_team_t team = install_team(agent, slot, members, contexts);
    sync_team<Pattern::sync>(agent, team);
    if (rank == 0) p(agent, counter, u64{0}, host);
    sync_team<Pattern::barrier>(agent, team);
    return team;
  });
}

}  // namespace kshmem::calls
