// Creating and destroying teams and contexts.
#include <bit>

#include "host_arithmetic.hpp"
#include "host_calls.hpp"
#include "src/diagnostics/messages.hpp"
#include "src/runtime/process.hpp"

namespace kshmem::calls {
namespace {

u64 common_bits(const HostAgent& agent, shmem_team_t team, u64 bits) {
  const TeamParty<HostAgent> party{agent, team_of(agent, team),
                                   agent.runtime().area(static_cast<u32>(slot_of_team(team)))};
  auto* bytes = reinterpret_cast<char*>(&bits);
  reduce_small(party, HostArithmetic::of({Number::u64, Operator::bit_and}), bytes, bytes, sizeof(bits));
  return bits;
}

int refuse(const HostAgent& agent, const Team& parent, const std::string& why) {
  if (parent.rank == 0) say("warning", agent.world().rank, text(agent.call, " fails: ", why));
  return 1;
}

bool valid(const shmem_team_config_t* config, long mask) {
  return mask == 0 || (mask == SHMEM_TEAM_NUM_CONTEXTS && config != nullptr && config->num_contexts >= 0);
}

void forget(Runtime& runtime, u32 slot) {
  runtime.area(slot)->signals = {};
  runtime.teams.fill(slot, {}, 0);
  if (GpuSession* session = runtime.gpu()) session->update_team(slot);
  runtime.teams.release(slot);
}

// Collective over the parent, whose members may each be in a different new team, or in none. All get the same slot.
bool create(const HostAgent& agent, shmem_team_t parent, const Team& team, const shmem_team_config_t* config, long mask,
            shmem_team_t* handle) {
  Runtime& runtime = agent.runtime();
  const bool member = team.rank >= 0;
  for (u64 tried = 0;;) {
    const u64 free = common_bits(agent, parent, member ? runtime.teams.free_slots() : ~u64{0});
    if (free == 0) return false;
    // Another thread may be after the same slot. Parents start at different ones, so that this is rare and ends soon.
    const auto turn = static_cast<int>((slot_of_team(parent) * (1 + tried++)) % kTeamSlots);
    const u32 slot = static_cast<u32>(std::countr_zero(std::rotr(free, turn)) + turn) % kTeamSlots;
    const bool held = member && runtime.teams.hold(slot);
    if (common_bits(agent, parent, held || !member ? 1 : 0) == 0) {
      if (held) runtime.teams.release(slot);
      continue;
    }
    if (!member) return true;
    runtime.teams.fill(slot, team, mask != 0 ? config->num_contexts : 0);
    if (GpuSession* session = runtime.gpu()) session->update_team(slot);
    *handle = reinterpret_cast<shmem_team_t>(u64{slot} + 1);
    return true;
  }
}

std::string too_many() { return text("a PE can be in ", kTeamSlots, " teams at a time; destroy some"); }

}  // namespace

int split_strided(const HostAgent& agent, shmem_team_t parent, int start, int stride, int size,
                  const shmem_team_config_t* config, long mask, shmem_team_t* team) noexcept {
  return guarded(agent.call, [&] {
    *team = SHMEM_TEAM_INVALID;
    if (parent == SHMEM_TEAM_INVALID) return 1;
    const Team outer = team_of(agent, parent);
    const long long last = start + (size - 1LL) * stride;
    if (size < 1 || start < 0 || start >= outer.size || last < 0 || last >= outer.size || (stride == 0 && size > 1)) {
      return refuse(
          agent, outer,
          text("start ", start, ", stride ", stride, " and size ", size, " do not fit a team of ", outer.size));
    }
    if (!valid(config, mask)) return refuse(agent, outer, "the configuration or its mask is not valid");
    const Team inner = agent.runtime().teams.describe(outer.pe(start), size > 1 ? outer.stride * stride : 1, size);
    return create(agent, parent, inner, config, mask, team) ? 0 : refuse(agent, outer, too_many());
  });
}

int split_2d(const HostAgent& agent, shmem_team_t parent, int xrange, const shmem_team_config_t* x_config, long x_mask,
             shmem_team_t* x_team, const shmem_team_config_t* y_config, long y_mask, shmem_team_t* y_team) noexcept {
  return guarded(agent.call, [&] {
    *x_team = *y_team = SHMEM_TEAM_INVALID;
    if (parent == SHMEM_TEAM_INVALID) return 1;
    const Team outer = team_of(agent, parent);
    if (xrange < 1) return refuse(agent, outer, text("xrange is ", xrange, ", and must be at least 1"));
    if (!valid(x_config, x_mask) || !valid(y_config, y_mask))
      return refuse(agent, outer, "a configuration or its mask is not valid");
    Runtime& runtime = agent.runtime();
    const int width = std::min(xrange, outer.size), x = outer.rank % width, first = outer.rank - x;
    const Team row = runtime.teams.describe(outer.pe(first), outer.stride, std::min(width, outer.size - first));
    const Team column = runtime.teams.describe(outer.pe(x), outer.stride * width, (outer.size - x + width - 1) / width);
    if (!create(agent, parent, row, x_config, x_mask, x_team)) return refuse(agent, outer, too_many());
    if (create(agent, parent, column, y_config, y_mask, y_team)) return 0;
    forget(runtime, static_cast<u32>(slot_of_team(std::exchange(*x_team, SHMEM_TEAM_INVALID))));
    return refuse(agent, outer, too_many());
  });
}

int team_config(const HostAgent& agent, shmem_team_t team, long mask, shmem_team_config_t* config) noexcept {
  if (team == SHMEM_TEAM_INVALID || (mask != 0 && (mask != SHMEM_TEAM_NUM_CONTEXTS || config == nullptr))) return 1;
  team_of(agent, team);
  if (mask != 0) config->num_contexts = agent.runtime().teams.contexts_promised(static_cast<u32>(slot_of_team(team)));
  return 0;
}

// Every signal that a collective sends is awaited within that call, so none can arrive once the area is cleared.
void destroy_team(const HostAgent& agent, shmem_team_t team) noexcept {
  if (team == SHMEM_TEAM_INVALID) return;
  guarded(agent.call, [&] {
    if (team == SHMEM_TEAM_WORLD || team == SHMEM_TEAM_SHARED) throw Error("a predefined team cannot be destroyed");
    meet<Pattern::barrier>(agent, team);
    forget(agent.runtime(), static_cast<u32>(slot_of_team(team)));
  });
}

int create_context(const HostAgent& agent, shmem_team_t team, long options, shmem_ctx_t* context) noexcept {
  return guarded(agent.call, [&] {
    *context = SHMEM_CTX_INVALID;
    if (team == SHMEM_TEAM_INVALID || (options & ~(SHMEM_CTX_SERIALIZED | SHMEM_CTX_PRIVATE | SHMEM_CTX_NOSTORE)) != 0)
      return 1;
    team_of(agent, team);
    *context =
        reinterpret_cast<shmem_ctx_t>(agent.runtime().teams.create_context(static_cast<u32>(slot_of_team(team))));
    return 0;
  });
}

void destroy_context(const HostAgent& agent, shmem_ctx_t context) noexcept {
  if (context == SHMEM_CTX_INVALID) return;
  guarded(agent.call, [&] {
    if (context == SHMEM_CTX_DEFAULT) throw Error("the default context cannot be destroyed");
    agent.quiet();
    if (!agent.runtime().teams.destroy_context(address_bits(context)))
      agent.fail(Fault::bad_context, address_bits(context), 0);
  });
}

}  // namespace kshmem::calls
