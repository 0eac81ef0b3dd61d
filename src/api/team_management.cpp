// Creating and destroying teams and contexts.
#include <bit>

#include "host_arithmetic.hpp"
#include "host_calls.hpp"
#include "refusable.hpp"
#include "src/diagnostics/messages.hpp"

namespace kshmem::calls {
namespace {

u32 slot_of(TeamHandle team) { return static_cast<u32>(team.slot); }

u64 common_bits(const HostAgent& agent, TeamHandle team, u64 bits) {
  const TeamContext<HostAgent> coll = agent.coll(team_of(agent, team), slot_of(team));
  auto* bytes = reinterpret_cast<char*>(&bits);
  reduce_ll(coll, HostArithmetic::of({Number::u64, Operator::bit_and}), bytes, bytes, sizeof(bits),
            signature_of(InternalCollective::make_team));
  return bits;
}

int refuse(const HostAgent& agent, const Team& parent, const std::string& why, Refusal::Kind kind = Refusal::argument) {
  if (!tell_handler(agent.call, kind, why.c_str()) && parent.rank == 0)
    say("warning", agent.world().rank, text(agent.call, " fails: ", why));
  return 1;
}

bool valid(const shmem_team_config_t* config, long mask) {
  return mask == 0 || (mask == SHMEM_TEAM_NUM_CONTEXTS && config != nullptr && config->num_contexts >= 0);
}

void forget(Runtime& runtime, u32 slot) {
  runtime.teams.empty(slot);
  runtime.area(slot)->signals = {};
  if (GpuSession* session = runtime.gpu()) session->update_team(slot);
  for (const u64 context : runtime.teams.release(slot))
    runtime.channels.give_back(channel_of_context(reinterpret_cast<void*>(context)));
}

std::vector<int> members(const Team& parent, int start, int stride, int size) {
  std::vector<int> pes(static_cast<std::size_t>(size));
  for (int i = 0; i < size; ++i) pes[i] = parent.pe(start + i * stride);
  return pes;
}

// The next two are collective over the parent. This one finds a slot that is free on all who are to be members, and
// has them hold it.
std::optional<u32> hold_common_slot(const HostAgent& agent, TeamHandle parent, bool member,
                                    const std::vector<TeamTable::Seat>& seats) {
  TeamTable& teams = agent.runtime().teams;
  const bool any_wants_staging = common_bits(agent, parent, teams.wants_staging(seats) ? 0 : 1) == 0;
  for (u32 first = 0, tries = 0; first < teams.slots();) {
    u64 free = common_bits(agent, parent, member ? teams.free_slots(first) : ~u64{0});
    free = teams.best_of(free, first, any_wants_staging);
    if (free == 0) {
      first += 64;
      continue;
    }
    // Another thread may be after the same slot. Then parents try different ones, so that this ends soon.
    for (u64 skipped = (parent.slot + 1) * tries++ % static_cast<u64>(std::popcount(free)); skipped > 0; --skipped)
      free &= free - 1;
    const u32 slot = first + static_cast<u32>(std::countr_zero(free));
    const bool held = member && teams.hold(slot);
    if (common_bits(agent, parent, held || !member ? 1 : 0) != 0) return slot;
    if (held) teams.release(slot);
  }
  return std::nullopt;
}

// Each member holds a slot of its own, and reads the others'. Returns nothing if one is at its limit.
std::optional<u32> hold_own_slots(const HostAgent& agent, TeamHandle parent, bool member,
                                  std::vector<TeamTable::Seat>& seats) {
  Runtime& runtime = agent.runtime();
  const Team outer = team_of(agent, parent);
  const std::optional<u32> own = member ? runtime.teams.hold_any() : 0;
  u64* note = runtime.area(slot_of(parent))->signals.notes;
  *note = own.value_or(0);
  HostAgent::release();  // pairs with the acquire in the others' reduction
  if (common_bits(agent, parent, own ? 1 : 0) == 0) {
    if (member && own) runtime.teams.release(*own);
    return std::nullopt;
  }
  for (TeamTable::Seat& seat : seats) {
    if (member) seat.slot = static_cast<u32>(g(agent, outer.at(outer.member(seat.pe)).theirs(note), seat.pe));
  }
  common_bits(agent, parent, 0);  // all have read the notes
  return own;
}

// Collective over the parent, whose members may each be in a different new team, or in none.
bool create(const HostAgent& agent, TeamHandle parent, const std::vector<int>& pes, const shmem_team_config_t* config,
            long mask, shmem_team_t* handle) {
  require_in_step(agent.call);
  const bool member = std::ranges::find(pes, agent.runtime().node.my_pe()) != pes.end();
  std::vector<TeamTable::Seat> seats;
  seats.reserve(pes.size());
  for (const int pe : pes) seats.push_back({pe, 0});
  std::optional<u32> slot = hold_common_slot(agent, parent, member, seats);
  for (TeamTable::Seat& seat : seats) seat.slot = slot.value_or(0);
  if (!slot) slot = hold_own_slots(agent, parent, member, seats);
  if (slot && member) *handle = install_team(agent, *slot, seats, mask != 0 ? config->num_contexts : 0);
  return slot.has_value();
}

}  // namespace

std::string too_many_teams(const HostAgent& agent) {
  return text("a PE can be in ", agent.runtime().teams.slots() - kPredefinedSlots - kSelfSlots,
              " teams at a time, beside the predefined ones; destroy some, or raise KSHMEM_MAX_TEAMS");
}

shmem_team_t install_team(const HostAgent& agent, u32 slot, const std::vector<TeamTable::Seat>& members, int contexts) {
  Runtime& runtime = agent.runtime();
  runtime.teams.fill(slot, members, contexts);
  if (GpuSession* session = runtime.gpu()) session->update_team(slot);
  return reinterpret_cast<shmem_team_t>(u64{slot} + 1);
}

int split_strided(const HostAgent& agent, TeamHandle parent, int start, int stride, int size,
                  const shmem_team_config_t* config, long mask, shmem_team_t* team) {
  return refusable(agent.call, [&] {
    *team = SHMEM_TEAM_INVALID;
    if (parent.invalid()) return 1;
    const Team outer = team_of(agent, parent);
    const long long last = start + (size - 1LL) * stride;
    if (size < 1 || start < 0 || start >= outer.size || last < 0 || last >= outer.size || (stride == 0 && size > 1)) {
      return refuse(
          agent, outer,
          text("start ", start, ", stride ", stride, " and size ", size, " do not fit a team of ", outer.size));
    }
    if (!valid(config, mask)) return refuse(agent, outer, "the configuration or its mask is not valid");
    if (create(agent, parent, members(outer, start, stride, size), config, mask, team)) return 0;
    return refuse(agent, outer, too_many_teams(agent), Refusal::resource);
  });
}

int split_2d(const HostAgent& agent, TeamHandle parent, int xrange, const shmem_team_config_t* x_config, long x_mask,
             shmem_team_t* x_team, const shmem_team_config_t* y_config, long y_mask, shmem_team_t* y_team) {
  return refusable(agent.call, [&] {
    *x_team = *y_team = SHMEM_TEAM_INVALID;
    if (parent.invalid()) return 1;
    const Team outer = team_of(agent, parent);
    if (xrange < 1) return refuse(agent, outer, text("xrange is ", xrange, ", and must be at least 1"));
    if (!valid(x_config, x_mask) || !valid(y_config, y_mask))
      return refuse(agent, outer, "a configuration or its mask is not valid");
    const int width = std::min(xrange, outer.size), x = outer.rank % width, first = outer.rank - x;
    const std::vector<int> row = members(outer, first, 1, std::min(width, outer.size - first));
    const std::vector<int> column = members(outer, x, width, (outer.size - x + width - 1) / width);
    if (!create(agent, parent, row, x_config, x_mask, x_team))
      return refuse(agent, outer, too_many_teams(agent), Refusal::resource);
    if (create(agent, parent, column, y_config, y_mask, y_team)) return 0;
    forget(agent.runtime(), slot_of(std::exchange(*x_team, SHMEM_TEAM_INVALID)));
    return refuse(agent, outer, too_many_teams(agent), Refusal::resource);
  });
}

int team_config(const HostAgent& agent, TeamHandle team, long mask, shmem_team_config_t* config) {
  if (team.invalid() || (mask != 0 && (mask != SHMEM_TEAM_NUM_CONTEXTS || config == nullptr))) return 1;
  team_of(agent, team);
  if (mask != 0) config->num_contexts = agent.runtime().teams.contexts_promised(slot_of(team));
  return 0;
}

// Every signal that a collective sends is awaited within that call, so none can arrive once the area is cleared.
void destroy_team(const HostAgent& agent, TeamHandle team) {
  if (team.invalid()) return;
  refusable(agent.call, [&] {
    if (team.slot < kPredefinedSlots || is_self_slot(team.slot))
      throw Refusal(Refusal::argument, "a predefined team cannot be destroyed");
    team_of(agent, team);
    agent.sync_team(slot_of(team), signature_of(InternalCollective::destroy_team));
    forget(agent.runtime(), slot_of(team));
  });
}

int create_context(const HostAgent& agent, shmem_team_t team, long options, shmem_ctx_t* context) {
  return refusable(agent.call, [&] {
    *context = SHMEM_CTX_INVALID;
    if (team == SHMEM_TEAM_INVALID || (options & ~(SHMEM_CTX_SERIALIZED | SHMEM_CTX_PRIVATE | SHMEM_CTX_NOSTORE)) != 0)
      return 1;
    team_of(agent, team);
    Runtime& runtime = agent.runtime();
    *context = reinterpret_cast<shmem_ctx_t>(runtime.teams.create_context(slot_of(team), runtime.channels.assign()));
    return 0;
  });
}

void destroy_context(const HostAgent& agent, shmem_ctx_t context) {
  if (context == SHMEM_CTX_INVALID) return;
  refusable(agent.call, [&] {
    if (context == SHMEM_CTX_DEFAULT) throw Refusal(Refusal::argument, "the default context cannot be destroyed");
    if (!agent.runtime().teams.destroy_context(address_bits(context)))
      agent.fail(Fault::bad_context, address_bits(context), 0);
    on_context(agent, context).quiet();
    agent.runtime().channels.give_back(channel_of_context(context));
  });
}

}  // namespace kshmem::calls
