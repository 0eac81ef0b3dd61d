// The cores of the host calls that only NVSHMEM's interface has, with the arguments of the public calls.
#pragma once

#include "host_calls.hpp"
#include "include/kshmem/nvshmem_types.h"

struct CUmod_st;
struct CUlib_st;

namespace kshmem::calls {

inline void* gpu_heap_ptr(const HostAgent& agent, const void* object, int pe) {
  return agent.addressable(object) ? nullptr : ptr(agent, object, pe);
}
// Programs that choose their GPU after init count on this to finish setting it up.
void barrier_with_gpu(const HostAgent& agent);

namespace nv {

// Says why a call returns a status other than success.
int refuse(const HostAgent& agent, const std::string& why, int status = NVSHMEMX_ERROR_INVALID_VALUE);

// nvshmem_start.cpp
int init(const HostAgent& agent, const char* name, const char* headers, int level, unsigned flags,
         const nvshmemx_init_attr_t* attr);
int status(const HostAgent& agent);
int make_id(const HostAgent& agent, nvshmemx_uniqueid_t* id);
int set_id(const HostAgent& agent, int rank, int size, const nvshmemx_uniqueid_t* id, nvshmemx_init_attr_t* attr);
int set_communicator(const HostAgent& agent, void* communicator, nvshmemx_init_attr_t* attr);

// nvshmem_resources.cpp
// NVSHMEM's calloc and its calls that make and destroy teams come after the default stream, and programs count on that.
void await_default_stream(const HostAgent& agent);
// Its other allocations and its collectives take a turn on the GPU, so that a memset or a small copy just before them
// is over in time. This gives the default stream as long. A long kernel may wait for a peer, and is not awaited.
void allow_for_short_work(const HostAgent& agent);
void* malloc(const HostAgent& agent, size_t size);
void* align(const HostAgent& agent, size_t alignment, size_t size);
void* calloc(const HostAgent& agent, size_t count, size_t size);
int add_buffer(const HostAgent& agent, void* buffer, size_t bytes);
int remove_buffer(const HostAgent& agent, void* buffer);
void remove_buffers(const HostAgent& agent);
void* adopt(const HostAgent& agent, void* memory, size_t bytes, const void* preferred, int flags);
int disown(const HostAgent& agent, void* block, size_t bytes);
int add_code(const HostAgent& agent, CUmod_st* module);
int add_code(const HostAgent& agent, CUlib_st* library);
int remove_code(const HostAgent& agent, void* handle);
int create_queues(const HostAgent& agent, int count, nvshmemx_qp_handle_t** queues);

// nvshmem_teams.cpp
int split_strided(const HostAgent& agent, nvshmem_team_t parent, int start, int stride, int size,
                  const nvshmem_team_config_t* config, long mask, nvshmem_team_t* team);
int split_2d(const HostAgent& agent, nvshmem_team_t parent, int xrange, const nvshmem_team_config_t* x_config,
             long x_mask, nvshmem_team_t* x_team, const nvshmem_team_config_t* y_config, long y_mask,
             nvshmem_team_t* y_team);
int make_team_id(const HostAgent& agent, nvshmemx_team_uniqueid_t* id);
int join_team(const HostAgent& agent, nvshmem_team_t* team, const nvshmem_team_config_t* config, long mask, int size,
              int rank);
void destroy_team(const HostAgent& agent, nvshmem_team_t team);
void team_config(const HostAgent& agent, nvshmem_team_t team, nvshmem_team_config_t* config);

}  // namespace nv
}  // namespace kshmem::calls
