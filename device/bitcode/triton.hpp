// What differs in Triton's copy of the bitcode. There all threads of a block make each call, with the same arguments.
#pragma once

#include "../agent.hpp"

namespace kshmem {
namespace device {

// Only one thread may make a collective call of a thread's form, and PyTorch's wrappers have all make it. So it becomes
// the block's.
struct UniformAgent : Agent<Thread> {
  using Agent<Thread>::Agent;

  template <Pattern P, class Op>
  KSHMEM_DEVICE void collective(PatternTag<P> tag, Op op, const Team& team, const Collective& c) const {
    Agent<Block>{call}.collective(tag, op, team, c);
  }
};

template <class Group>
struct TritonAgent {
  using Type = Agent<Group>;
};
template <>
struct TritonAgent<Thread> {
  using Type = UniformAgent;
};

// Gives all threads the first one's value. Triton counts on having all shared memory, so the value travels five bits at
// a time, as the number of the first warp's lanes that vote in a barrier.
template <u32 Bits>
KSHMEM_DEVICE u64 from_first_thread(u64 value) {
  value = Warp::from_lane(value, 0);
  u64 shared = 0;
  KSHMEM_NO_UNROLL
  for (u32 shift = 0; shift < Bits; shift += 5)
    shared |= static_cast<u64>(__syncthreads_count(Block::rank() < (value >> shift & 31) ? 1 : 0)) << shift;
  return shared;
}

// The first thread makes the call, after all that the block did before and ahead of all that it does next.
template <class Result>
struct Once {
  template <class Call>
  KSHMEM_DEVICE static Result make(Call call) {
    Block::sync();
    return from_bits<Result>(from_first_thread<8 * sizeof(Result)>(Block::rank() == 0 ? to_bits(call()) : 0));
  }
};
template <>
struct Once<void> {
  template <class Call>
  KSHMEM_DEVICE static void make(Call call) {
    Block::sync();
    if (Block::rank() == 0) call();
    Block::sync();
  }
};

}  // namespace device
}  // namespace kshmem

template <class Group>
using ExportedAgent = typename kshmem::device::TritonAgent<Group>::Type;

// NAME_once is the thread's call NAME, made once for the block.
// clang-format off
#define KSHMEM_ONCE(R, name, params, args) \
  extern "C" __attribute__((device, always_inline)) R name##_once params { \
    return kshmem::device::Once<R>::make([&]() __attribute__((always_inline)) { return name args; }); \
  }
#define KSHMEM_ONCE_ROW(context, group, stream, R, N, B, params, args, core) KSHMEM_ONCE(R, nvshmem##N##B, params, args)
#define KSHMEM_ONCE_CALLS \
  KSHMEM_WORDS(KSHMEM_ATOMICS, KSHMEM_ONCE_ROW) KSHMEM_BIT_WORDS(KSHMEM_BIT_ATOMICS, KSHMEM_ONCE_ROW) \
  KSHMEM_REALS(KSHMEM_ATOMIC_ACCESS, KSHMEM_ONCE_ROW) KSHMEM_REALS(KSHMEM_REAL_ATOMICS, KSHMEM_ONCE_ROW) \
  KSHMEM_WORDS(KSHMEM_WAIT_FOR_ONE, KSHMEM_ONCE_ROW) \
  KSHMEM_NV_EXPANDED(KSHMEM_ONCE, void, nvshmemx_signal_op, KSHMEM_NV_SIGNAL_OP) \
  KSHMEM_ONCE(void, nvshmem_fence, (), ()) KSHMEM_ONCE(void, nvshmem_quiet, (), ())
// clang-format on
