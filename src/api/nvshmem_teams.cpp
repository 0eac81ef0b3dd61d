// NVSHMEM's team calls, whose handles and configurations differ from OpenSHMEM's.
#include "nvshmem_calls.hpp"

namespace kshmem::calls::nv {
namespace {

// Programs pass a mask with no configuration, and a configuration that they have not filled in with no mask.
shmem_team_config_t standard(const nvshmem_team_config_t* config, long mask) {
  return {config != nullptr && (mask & NVSHMEM_TEAM_CONFIG_MASK_NUM_CONTEXTS) != 0 ? config->num_contexts : 0};
}

nvshmem_team_t index_of(TeamHandle team) { return static_cast<nvshmem_team_t>(team.slot); }

}  // namespace

int split_strided(const HostAgent& agent, nvshmem_team_t parent, int start, int stride, int size,
                  const nvshmem_team_config_t* config, long mask, nvshmem_team_t* team) {
  await_default_stream(agent);
  const shmem_team_config_t wanted = standard(config, mask);
  shmem_team_t made = nullptr;
  const int status = calls::split_strided(agent, parent, start, stride, size, &wanted, SHMEM_TEAM_NUM_CONTEXTS, &made);
  *team = index_of(made);
  return status;
}

int split_2d(const HostAgent& agent, nvshmem_team_t parent, int xrange, const nvshmem_team_config_t* x_config,
             long x_mask, nvshmem_team_t* x_team, const nvshmem_team_config_t* y_config, long y_mask,
             nvshmem_team_t* y_team) {
  await_default_stream(agent);
  const shmem_team_config_t x_wanted = standard(x_config, x_mask), y_wanted = standard(y_config, y_mask);
  shmem_team_t x = nullptr, y = nullptr;
  const int status = calls::split_2d(agent, parent, xrange, &x_wanted, SHMEM_TEAM_NUM_CONTEXTS, &x, &y_wanted,
                                     SHMEM_TEAM_NUM_CONTEXTS, &y);
  *x_team = index_of(x);
  *y_team = index_of(y);
  return status;
}

int make_team_id(const HostAgent& agent, nvshmemx_team_uniqueid_t* id) {
  if (id == nullptr) return refuse(agent, "the id is NULL");
  *id = new_team_id(agent);
  return 0;
}

int join_team(const HostAgent& agent, nvshmem_team_t* team, const nvshmem_team_config_t* config, long mask, int size,
              int rank) {
  *team = NVSHMEM_TEAM_INVALID;
  if (config == nullptr || (mask & NVSHMEM_TEAM_CONFIG_MASK_UNIQUEID) == 0) {
    return refuse(agent,
                  "the configuration must hold an id from nvshmemx_team_get_uniqueid, and the mask must name it");
  }
  *team = index_of(calls::join_team(agent, config->uniqueid, size, rank, standard(config, mask).num_contexts));
  return 0;
}

void destroy_team(const HostAgent& agent, nvshmem_team_t team) {
  if (team != NVSHMEM_TEAM_INVALID) await_default_stream(agent);
  calls::destroy_team(agent, team);
}

void team_config(const HostAgent& agent, nvshmem_team_t team, nvshmem_team_config_t* config) {
  shmem_team_config_t found{};
  if (calls::team_config(agent, team, SHMEM_TEAM_NUM_CONTEXTS, &found) == 0) *config = {0, found.num_contexts, 0};
}

}  // namespace kshmem::calls::nv
