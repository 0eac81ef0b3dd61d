// Firing and waiting for plans, with the arguments of the public calls.
#pragma once

#include "../abi/trigger.hpp"
#include "../platform/select.hpp"

namespace kshmem {
namespace calls {

template <class Agent>
KSHMEM_DEVICE auto fire_plan(const Agent& agent, const void* plan) -> decltype(agent.fire(0)) {
  return agent.fire(address_bits(plan));
}

template <class Agent>
KSHMEM_DEVICE void wait_plan(const Agent& agent, const void* plan, uint64_t round) {
  agent.await_round(address_bits(plan), round, Completion::blocking);
}

template <class Agent>
KSHMEM_DEVICE int test_plan(const Agent& agent, const void* plan, uint64_t round) {
  return agent.await_round(address_bits(plan), round, Completion::deferred) ? 1 : 0;
}

}  // namespace calls
}  // namespace kshmem
