// Teams of any PEs, made without a parent. Each member adds itself to a chain that starts at the door which the id
// names, and once all have come, each follows the chain.
#include <bit>

#include "host_calls.hpp"
#include "src/runtime/process.hpp"

namespace kshmem::calls {
namespace {

// Returns the last PE to come.
int gather(const HostAgent& agent, u64* door, int host, Meeting::Card& card) {
  const auto look = [&] { return g(agent, door, host); };
  for (u64 seen = look();; seen = look()) {
    card.before = static_cast<int>(static_cast<u32>(seen));
    HostAgent::release();  // pairs with the others' look at the door
    const u64 next = ((seen >> 32) + 1) << 32 | static_cast<u32>(agent.world().rank);
    if (compare_swap(agent, door, seen, next, host) != seen) continue;
    if (seen >> 32 == 0) break;
    // Otherwise those that expect more members than the rest would wait for ever.
    Meeting::Card other{};
    agent.transfer(Direction::get, &other, &card, sizeof(other), card.before, Completion::blocking);
    if (other.id != card.id)
      throw Error("PE ", card.before, " is making another team whose id differs only in its high bits");
    if (other.size != card.size)
      throw Error("this PE says the team has ", card.size, " PEs, and PE ", card.before, " says ", other.size);
    break;
  }
  u64 seen = 0;
  agent.wait([&] { return (seen = look()) >> 32 >= static_cast<u64>(card.size); },
             [&] { return Stall::of(Stall::team_meeting, 0, card.id, static_cast<u64>(card.size), seen >> 32); });
  if (seen >> 32 > static_cast<u64>(card.size)) throw Error("more than ", card.size, " PEs have come with this id");
  return static_cast<int>(static_cast<u32>(seen));
}

}  // namespace

u64 new_team_id(const HostAgent& agent) noexcept {
  return static_cast<u64>(agent.world().rank) << 32 | ++Process::get().team_ids;
}

shmem_team_t join_team(const HostAgent& agent, u64 id, int size, int rank, int contexts) noexcept {
  return guarded(agent.call, [&] {
    Runtime& runtime = agent.runtime();
    const int n_pes = runtime.node.n_pes(), host = static_cast<int>((id >> 32) % static_cast<u64>(n_pes));
    if (size < 1 || size > n_pes || rank < 0 || rank >= size) {
      throw Error("index ", rank, " in a team of ", size, " does not fit a job of ", n_pes, " PEs");
    }
    const std::lock_guard lock(Process::get().lifecycle);  // a PE has one card
    Meeting& meeting = runtime.head().meeting;
    u64* door = &meeting.doors[id % Meeting::kDoors];
    meeting.card = {id, runtime.teams.free_slots(), size, rank, 0};

    std::vector<int> pes(static_cast<std::size_t>(size), -1);
    u64 free = ~u64{0};
    for (int pe = gather(agent, door, host, meeting.card), left = size; left > 0; --left) {
      Meeting::Card card{};
      agent.transfer(Direction::get, &card, &meeting.card, sizeof(card), pe, Completion::blocking);
      if (card.size != size) throw Error("this PE says the team has ", size, " PEs, and PE ", pe, " says ", card.size);
      if (pes[card.rank] >= 0) throw Error("PEs ", pe, " and ", pes[card.rank], " both claim index ", card.rank);
      pes[card.rank] = pe;
      free &= card.free_slots;
      pe = card.before;
    }
    // Without a team, the members have no way to tell when the door and the cards may be used again.
    if (free == 0) throw Error(too_many_teams());
    const auto slot = static_cast<u32>(std::countr_zero(free));
    if (!runtime.teams.hold(slot)) throw Error("another thread is making a team; make teams from an id one at a time");

    shmem_team_t team = install_team(agent, slot, pes, contexts);
    meet<Pattern::sync>(agent, team);
    if (rank == 0) p(agent, door, u64{0}, host);
    meet<Pattern::barrier>(agent, team);
    return team;
  });
}

}  // namespace kshmem::calls
