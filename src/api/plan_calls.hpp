// The host's calls on plans, with the arguments of the public calls.
#pragma once

#include "device/calls/transfers.hpp"
#include "host_agent.hpp"
#include "include/kshmem/plans.h"

namespace kshmem::calls {

shmemx_plan_t create_plan(const HostAgent& agent);
void record_put(const HostAgent& agent, shmemx_plan_t plan, void* dest, const void* source, u64 bytes, int pe);
void record_get(const HostAgent& agent, shmemx_plan_t plan, void* dest, const void* source, u64 bytes, int pe);
void record_signal(const HostAgent& agent, shmemx_plan_t plan, uint64_t* word, u64 signal, int op, int pe);
// The old value goes to `fetch`, if the command fetches.
void record_word(const HostAgent& agent, shmemx_plan_t plan, Command command, void* fetch, void* word, u64 operand,
                 int pe);
void set_threshold(const HostAgent& agent, shmemx_plan_t plan, int arrivals);
void set_gate(const HostAgent& agent, shmemx_plan_t plan, const uint64_t* word);
void commit_plan(const HostAgent& agent, shmemx_plan_t plan);
const char* plan_engine(const HostAgent& agent, shmemx_plan_t plan);
void destroy_plan(const HostAgent& agent, shmemx_plan_t plan);

inline void record_put_signal(const HostAgent& agent, shmemx_plan_t plan, void* dest, const void* source, u64 bytes,
                              uint64_t* word, u64 signal, int op, int pe) {
  // A call that is refused must record neither.
  agent.check_word(word, sizeof(u64), pe);
  if (op != SHMEMX_SIGNAL_ROUND) signal_operation(agent, op);
  record_put(agent, plan, dest, source, bytes, pe);
  record_signal(agent, plan, word, signal, op, pe);
}

template <Atomic Op, class T>
void record_update(const HostAgent& agent, shmemx_plan_t plan, T* dest, T value, int pe) {
  record_word(agent, plan, Command::amo(Op, sizeof(T)), nullptr, dest, to_bits(value), pe);
}

template <Atomic Op, class T>
void record_fetch_update(const HostAgent& agent, shmemx_plan_t plan, T* fetch, T* dest, T value, int pe) {
  record_word(agent, plan, Command::amo(Op == Atomic::store ? Atomic::swap : Op, sizeof(T), Command::kFetch), fetch,
              dest, to_bits(value), pe);
}

}  // namespace kshmem::calls
