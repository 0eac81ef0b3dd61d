// Collectives, with the arguments of the public calls. Misuse ends the job, so those that return a status return 0.
#pragma once

#include "../platform/halves.h"
#include "transfers.hpp"

namespace kshmem {
namespace calls {

template <Pattern P, class Op, class Agent>
KSHMEM_DEVICE int collective(const Agent& agent, TeamHandle team, void* dest, const void* source, u64 bytes,
                             int root = 0, Strides strides = {}) {
  const Collective call{static_cast<u32>(team.slot),      root,  static_cast<char*>(dest),
                        static_cast<const char*>(source), bytes, strides};
  agent.collective(PatternTag<P>{}, Op{}, team_of(agent, team), call);
  return 0;
}

template <Pattern P, class Agent>
KSHMEM_DEVICE int sync_team(const Agent& agent, TeamHandle team) {
  return collective<P, Bitwise>(agent, team, nullptr, nullptr, 0);
}

template <Pattern P, class Agent>
KSHMEM_DEVICE void sync_world(const Agent& agent) {
  agent.collective(PatternTag<P>{}, Bitwise{}, agent.world(), Collective{kWorldSlot, 0, nullptr, nullptr, 0, {}});
}

template <u64 Size, class Agent>
KSHMEM_DEVICE int broadcast(const Agent& agent, TeamHandle team, void* dest, const void* source, size_t nelems,
                            int root) {
  return collective<Pattern::broadcast, Bitwise>(agent, team, dest, source, times(nelems, Size), root);
}

template <u64 Size, Pattern P, class Agent>
KSHMEM_DEVICE int distribute(const Agent& agent, TeamHandle team, void* dest, const void* source, size_t nelems) {
  return collective<P, Bitwise>(agent, team, dest, source, times(nelems, Size));
}

template <u64 Size, class Agent>
KSHMEM_DEVICE int alltoalls(const Agent& agent, TeamHandle team, void* dest, const void* source, ptrdiff_t dst,
                            ptrdiff_t sst, size_t nelems) {
  if (dst == 1 && sst == 1) return distribute<Size, Pattern::alltoall>(agent, team, dest, source, nelems);
  return collective<Pattern::alltoalls, Bitwise>(agent, team, dest, source, times(nelems, Size), 0,
                                                 strides_of<Size>(agent, dst, sst, 1, nelems));
}

// Integers are told apart by size and sign.
template <class T>
struct NumberOf {
  static constexpr int kWidth = sizeof(T) == 1 ? 0 : sizeof(T) == 2 ? 1 : sizeof(T) == 4 ? 2 : 3;
  static constexpr auto kValue =
      static_cast<Number>(static_cast<int>(static_cast<T>(-1) < T{1} ? Number::i8 : Number::u8) + kWidth);
};
template <Number N>
struct NumberIs {
  static constexpr Number kValue = N;
};
template <>
struct NumberOf<shmemx_half> : NumberIs<Number::f16> {};
template <>
struct NumberOf<shmemx_bfloat16> : NumberIs<Number::bf16> {};
template <>
struct NumberOf<float> : NumberIs<Number::f32> {};
template <>
struct NumberOf<double> : NumberIs<Number::f64> {};

template <Pattern P, Operator Op, class Agent, class T>
KSHMEM_DEVICE int reduce(const Agent& agent, TeamHandle team, T* dest, const T* source, size_t nelems) {
  return collective<P, ArithmeticFor<NumberOf<T>::kValue, Op>>(agent, team, dest, source, times(nelems, sizeof(T)));
}

}  // namespace calls
}  // namespace kshmem
