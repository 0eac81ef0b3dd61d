// The cores of the calls that only the host can make, with the arguments of the public calls.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "device/calls.hpp"
#include "host_agent.hpp"
#include "include/kshmem/types.h"
#include "src/bootstrap/bootstrap.hpp"
#include "src/teams/internal_collective.hpp"
#include "src/teams/table.hpp"

namespace kshmem::calls {

// lifecycle.cpp
struct StartUp {
  int thread_level = SHMEM_THREAD_SINGLE;
  bool as_nvshmem = false;
  std::function<std::unique_ptr<Bootstrap>()> bootstrap;  // if there is none, or it returns null, the launcher's
};
Ending ending_with_the_job();
// Returns a status.
int start(const HostAgent& agent, const StartUp& how);
void init(const HostAgent& agent);
void finalize(const HostAgent& agent);
int init_thread(const HostAgent& agent, int requested, int* provided);
void query_thread(const HostAgent& agent, int* provided);
void query_initialized(const HostAgent& agent, int* initialized);
void start_pes(const HostAgent& agent, int npes);
// It is there for profiling tools to intercept.
inline void pcontrol(const HostAgent& /*agent*/, int /*level*/) {}

// host_agent.cpp. Only the host knows which PEs run its executable.
int pe_accessible(const HostAgent& agent, int pe);
int addr_accessible(const HostAgent& agent, const void* addr, int pe);

// allocation.cpp
const char* gpu_platform(const HostAgent& agent);
int gpu_device(const HostAgent& agent);
void* allocate(const HostAgent& agent, u32 space, u64 bytes, u64 alignment, bool zeroed, long hints = 0);
void* realloc(const HostAgent& agent, void* block, size_t size);
void free(const HostAgent& agent, void* block);
inline void* malloc(const HostAgent& agent, size_t size, long hints = 0) {
  return allocate(agent, kHostHeap, size, 1, false, hints);
}
inline void* malloc_gpu(const HostAgent& agent, size_t size, long hints = 0) {
  return allocate(agent, kGpuHeap, size, 1, false, hints);
}
template <Space S>
void* calloc(const HostAgent& agent, size_t count, size_t size) {
  return allocate(agent, S, times(count, size), 1, true);
}
template <Space S>
void* align(const HostAgent& agent, size_t alignment, size_t size) {
  return allocate(agent, S, size, alignment, false);
}

// team_management.cpp
std::string too_many_teams(const HostAgent& agent);
// Fills a slot that is held.
shmem_team_t install_team(const HostAgent& agent, u32 slot, const std::vector<TeamTable::Seat>& members, int contexts);
int split_strided(const HostAgent& agent, TeamHandle parent, int start, int stride, int size,
                  const shmem_team_config_t* config, long mask, shmem_team_t* team);
int split_2d(const HostAgent& agent, TeamHandle parent, int xrange, const shmem_team_config_t* x_config, long x_mask,
             shmem_team_t* x_team, const shmem_team_config_t* y_config, long y_mask, shmem_team_t* y_team);
int team_config(const HostAgent& agent, TeamHandle team, long mask, shmem_team_config_t* config);
void destroy_team(const HostAgent& agent, TeamHandle team);
int create_context(const HostAgent& agent, shmem_team_t team, long options, shmem_ctx_t* context);
void destroy_context(const HostAgent& agent, shmem_ctx_t context);

// team_meeting.cpp
u64 new_team_id(const HostAgent& agent);
// Collective over the PEs that join.
shmem_team_t join_team(const HostAgent& agent, u64 id, int size, int rank, int contexts);

// The types that only the host has.
template <>
struct NumberOf<long double> : NumberIs<Number::long_double> {};
template <>
struct NumberOf<kshmem_complexf> : NumberIs<Number::complex_float> {};
template <>
struct NumberOf<kshmem_complexd> : NumberIs<Number::complex_double> {};

inline void p(const HostAgent& agent, long double* dest, long double value, int pe) {
  agent.transfer(Direction::put, dest, &value, sizeof(value), pe, Completion::blocking);
}
inline long double g(const HostAgent& agent, const long double* source, int pe) {
  long double value = 0;
  agent.transfer(Direction::get, &value, source, sizeof(value), pe, Completion::blocking);
  return value;
}

// host_collectives.cpp
struct ActiveSet {
  int start, log_stride, size;
  long* sync;
};
void run_on_set(const HostAgent& agent, const ActiveSet& set, Pattern pattern, Reduction reduction,
                const Collective& c);

inline Collective on_buffers(void* dest, const void* source, u64 bytes, int root = 0, Strides strides = {}) {
  return {0, root, static_cast<char*>(dest), static_cast<const char*>(source), bytes, strides};
}
inline void on_set(const HostAgent& agent, const ActiveSet& set, Pattern pattern, void* dest, const void* source,
                   size_t nelems, u64 size) {
  run_on_set(agent, set, pattern, Bitwise::reduction(), on_buffers(dest, source, times(nelems, size)));
}
inline void broadcast_on_set(const HostAgent& agent, const ActiveSet& set, void* dest, const void* source,
                             size_t nelems, u64 size, int root) {
  run_on_set(agent, set, Pattern::broadcast, Bitwise::reduction(), on_buffers(dest, source, times(nelems, size), root));
}
template <u64 Size>
void alltoalls_on_set(const HostAgent& agent, const ActiveSet& set, void* dest, const void* source, ptrdiff_t dst,
                      ptrdiff_t sst, size_t nelems) {
  run_on_set(agent, set, Pattern::alltoalls, Bitwise::reduction(),
             on_buffers(dest, source, times(nelems, Size), 0, strides_of<Size>(agent, dst, sst, 1, nelems)));
}
template <Operator Op, class T>
void reduce_on_set(const HostAgent& agent, const ActiveSet& set, T* dest, const T* source, int nreduce, T* /*work*/) {
  run_on_set(agent, set, Pattern::reduce, ArithmeticFor<NumberOf<T>::kValue, Op>::reduction(),
             on_buffers(dest, source, times(static_cast<u64>(nreduce), sizeof(T))));
}

}  // namespace kshmem::calls
