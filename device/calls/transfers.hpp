// Puts, gets, signals and their ordering, with the arguments of the public calls.
#pragma once

#include "../collectives/choose.hpp"
#include "context.hpp"

namespace kshmem {
namespace calls {

template <u64 Size, Direction Way, Completion When, class Agent>
KSHMEM_DEVICE void transfer(const Agent& agent, void* dest, const void* source, size_t nelems, int pe) {
  agent.transfer(Way, dest, source, times(nelems, Size), pe, When);
}

template <class Agent, class T>
KSHMEM_DEVICE void p(const Agent& agent, T* dest, T value, int pe) {
  agent.amo(Command::put_scalar(sizeof(T)), dest, to_bits(value), 0, pe);
}

template <class Agent, class T>
KSHMEM_DEVICE T g(const Agent& agent, const T* source, int pe) {
  return from_bits<T>(agent.get_word(source, sizeof(T), pe));
}

template <u64 Size, class Agent>
KSHMEM_DEVICE Strides strides_of(const Agent& agent, ptrdiff_t dst, ptrdiff_t sst, size_t bsize, size_t nblocks) {
  const ptrdiff_t least = smaller(dst, sst);
  if (nblocks != 0 && bsize != 0 && (least < 1 || static_cast<size_t>(least) < bsize)) {
    agent.fail(Fault::bad_stride, static_cast<u64>(least), bsize);
  }
  return {times(static_cast<u64>(dst), Size), times(static_cast<u64>(sst), Size), times(bsize, Size), nblocks};
}

template <u64 Size, Direction Way, class Agent>
KSHMEM_DEVICE void blocked(const Agent& agent, void* dest, const void* source, ptrdiff_t dst, ptrdiff_t sst,
                           size_t bsize, size_t nblocks, int pe) {
  agent.strided(Way, dest, source, strides_of<Size>(agent, dst, sst, bsize, nblocks), pe);
}

template <u64 Size, Direction Way, class Agent>
KSHMEM_DEVICE void strided(const Agent& agent, void* dest, const void* source, ptrdiff_t dst, ptrdiff_t sst,
                           size_t nelems, int pe) {
  blocked<Size, Way>(agent, dest, source, dst, sst, 1, nelems, pe);
}

template <class Agent>
KSHMEM_DEVICE Atomic signal_operation(const Agent& agent, int op) {
  if (op != kSignalSet && op != kSignalAdd) agent.fail(Fault::bad_signal_op, static_cast<u64>(op), 0);
  return op == kSignalAdd ? Atomic::add : Atomic::store;
}

template <u64 Size, Completion When, class Agent>
KSHMEM_DEVICE void put_signal(const Agent& agent, void* dest, const void* source, size_t nelems, uint64_t* sig_addr,
                              uint64_t signal, int sig_op, int pe) {
  agent.put_signal(dest, source, times(nelems, Size), Signal{sig_addr, signal, signal_operation(agent, sig_op)}, pe,
                   When);
}

template <class Agent>
KSHMEM_DEVICE void signal_op(const Agent& agent, uint64_t* sig_addr, uint64_t signal, int sig_op, int pe) {
  agent.amo(Command::amo(signal_operation(agent, sig_op), 8), sig_addr, signal, 0, pe);
}

template <class Agent>
KSHMEM_DEVICE void fence(const Agent& agent) {
  agent.fence();
}

template <class Agent>
KSHMEM_DEVICE void quiet(const Agent& agent) {
  agent.quiet();
}

// The standard has these do nothing on the invalid context.
template <class Agent>
KSHMEM_DEVICE void context_fence(const Agent& agent, const void* context) {
  if (context != nullptr) on_context(agent, context).fence();
}

template <class Agent>
KSHMEM_DEVICE void context_quiet(const Agent& agent, const void* context) {
  if (context != nullptr) on_context(agent, context).quiet();
}

// For a number that is no PE's, it completes everything.
template <class Agent>
KSHMEM_DEVICE void quiet_member(const Agent& agent, const Team& team, int member) {
  if (member < 0 || member >= team.size) return agent.quiet();
  agent.quiet(team.pe(member));
}

template <class Agent>
KSHMEM_DEVICE void quiet_members(const Agent& agent, const Team& team, const int* members, size_t count) {
  if (count != 0 && members == nullptr) agent.fail(Fault::null_buffer, count * sizeof(int), 0);
  KSHMEM_NO_UNROLL
  for (size_t i = 0; i < count; ++i) quiet_member(agent, team, members[i]);
}

template <class Agent>
KSHMEM_DEVICE void pe_quiet(const Agent& agent, const int* pes, size_t count) {
  quiet_members(agent, agent.world(), pes, count);
}

template <class Agent>
KSHMEM_DEVICE void context_pe_quiet(const Agent& agent, const void* context, const int* pes, size_t count) {
  if (context != nullptr) quiet_members(on_context(agent, context), team_of_context(agent, context), pes, count);
}

// Sessions are hints to batch, and batching needs none. Only the handle is checked.
template <class Agent, class... Hints>
KSHMEM_DEVICE void session(const Agent& agent, const void* context, Hints... /*hints*/) {
  if (context != nullptr) team_of_context(agent, context);
}

}  // namespace calls
}  // namespace kshmem
