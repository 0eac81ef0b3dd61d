// These kernels never run without a state. The means of saying so would add to their stack, and CUDA sets aside the
// largest stack for every thread that the GPU can hold: 92 MiB more on an H100.
#define KSHMEM_ALWAYS_BOUND 1

#include "kernels.hpp"

#include "device/agent.hpp"
#include "device/calls/waits.hpp"

namespace kshmem::kernels {
namespace {

using BlockAgent = device::Agent<device::Block>;
using ThreadAgent = device::Agent<Thread>;

KSHMEM_SLOW Vector combine_any(Reduction reduction, Vector left, Vector right) {
  return visit(reduction, [=](auto op) { return op(left, right); });
}

// One set of kernels serves every type and operator. Memory bounds a reduction, so the choice costs little.
struct AnyArithmetic {
  Reduction reduction;
  KSHMEM_DEVICE Vector operator()(Vector left, Vector right) const { return combine_any(reduction, left, right); }
};

// These kernels may start early, and the wait for the earlier one then orders its stores only for this GPU. Programs
// count on peers seeing them first too.
KSHMEM_DEVICE void keep_stream_order() {
  if (device::Block::rank() == 0) platform::fence_system();
  device::Block::sync();
}

KSHMEM_DEVICE Range block_share(u64 bytes) { return cut(bytes, gridDim.x, blockIdx.x, 512); }

__global__ void __launch_bounds__(kJobThreads) transfer(Job job) {
  platform::await_earlier_kernel();
  const BlockAgent agent{job.call};
  const Collective& data = job.data;
  const Range share = block_share(data.bytes);
  if (job.direction == Direction::put && job.signal.word == nullptr) keep_stream_order();
  if (device::triggered::transfer<device::Block>(job.direction, data.dest + share.begin, data.source + share.begin,
                                                 share.bytes, job.signal, job.pe, Completion::blocking))
    return;
  const bool direct =
      device::transfer<device::Block>(agent.call, job.direction, data.dest + share.begin, data.source + share.begin,
                                      share.bytes, job.pe, Completion::blocking);
  if (job.signal.word == nullptr) return;
  device::Block::sync();
  if (device::Block::rank() == 0) device::signal(agent.call, job.signal, job.pe, direct);
}

__global__ void __launch_bounds__(kJobThreads) strided(Job job) {
  platform::await_earlier_kernel();
  if (job.direction == Direction::put) keep_stream_order();
  Strides strides = job.data.strides;
  const Range share = cut(strides.blocks, gridDim.x, blockIdx.x, 1);
  strides.blocks = share.bytes;
  BlockAgent{job.call}.strided(job.direction, job.data.dest + share.begin * strides.dest,
                               job.data.source + share.begin * strides.source, strides, job.pe);
}

__global__ void single(Job job) {
  platform::await_earlier_kernel();
  const ThreadAgent agent{job.call};
  if (job.kind == Job::Kind::wait) return calls::await_all(agent, job.watch);
  if (job.kind == Job::Kind::quiet) return agent.quiet();
  if (job.ordered) {
    agent.fence();
  } else {
    keep_stream_order();
  }
  agent.word(job.command, job.signal.word, job.signal.value, 0, job.pe);
}

// The host has checked the handle, but a graph may be replayed after the plan is gone.
__global__ void __launch_bounds__(kJobThreads) plan(Job job) {
  platform::await_earlier_kernel();
  const BlockAgent agent{job.call};
  if (job.kind == Job::Kind::fire) {
    agent.fire(job.plan);
  } else {
    agent.await_round(job.plan, job.round, Completion::blocking);
  }
}

__global__ void meet(Job job) {
  platform::await_earlier_kernel();
  const auto party = ThreadAgent{job.call}.party(job.team, job.data.slot);
  if (job.kind != Job::Kind::collective_offset)
    return synchronize(party.agent, job.team, &party.area->signals, job.terms, job.pattern == Pattern::barrier);
  party.state(job.terms);
  party.sync_with_offset(job.data.bytes);
}

__global__ void __launch_bounds__(kJobThreads) small(Job job) {
  platform::await_earlier_kernel();
  run_small(job.pattern, BlockAgent{job.call}.party(job.team, job.data.slot), AnyArithmetic{job.reduction}, job.data,
            job.terms);
}

__global__ void __launch_bounds__(kJobThreads) boxed(Job job) {
  platform::await_earlier_kernel();
  run_boxed(job.pattern, BlockAgent{job.call}.party(job.team, job.data.slot), job.data, job.terms);
}

// A lone block, or one of many whose synchronization is left to the kernels before and after.
struct JobParty : TeamParty<device::Agent<device::Block, false>> {
  bool shared;
  KSHMEM_DEVICE void meet(bool complete) const {
    if (!shared) meet_apart(*this, complete);
  }
  KSHMEM_DEVICE void sync() const { meet(false); }
  KSHMEM_DEVICE void barrier() const { meet(true); }
  KSHMEM_DEVICE u64 sync_with_offset(u64 bytes) const {
    return shared ? area->signals.notes[1] : sum_before(*this, area->signals.notes, bytes);
  }
  KSHMEM_DEVICE static Range share(u64 bytes) { return block_share(bytes); }
};

__global__ void __launch_bounds__(kJobThreads) large(Job job) {
  platform::await_earlier_kernel();
  const JobParty party{BlockAgent{job.call}.party(job.team, job.data.slot), job.kind == Job::Kind::collective_share};
  if (!party.shared) party.state(job.terms);
  visit(job.pattern, [&](auto tag) { run_large(tag, party, AnyArithmetic{job.reduction}, job.data); });
}

struct Crew : device::Block {
  u32* lowest;
  KSHMEM_DEVICE u32 first(bool vote) const {
    sync();
    if (rank() == 0) *lowest = size();
    sync();
    if (vote) atomicMin(lowest, rank());
    sync();
    return *lowest;
  }
};

// Serves the inbox when no waiter does. It never lingers: a resident kernel would hold up cudaFree and the like.
__global__ void __launch_bounds__(kInboxRound) helper(Control* control, Pinned* pinned) {
  __shared__ u32 lowest;
  __shared__ u64 seen;
  if (Crew::rank() == 0) {
    seen = device::try_lock_inbox(control);
    for (int tries = 0; tries < 64 && (seen & kInboxLocked) != 0; ++tries) seen = device::try_lock_inbox(control);
  }
  Crew::sync();
  if ((seen & kInboxLocked) != 0) return;
  auto head = static_cast<u32>(seen);
  u32 reported = head;
  for (u32 round = 1, entries = 1; entries != 0; ++round) {
    entries = round < 1024 ? device::serve(Crew{{}, &lowest}, control, pinned, head) : 0;
    head += entries;
    // After a full round more is likely to follow, and the host has room for many.
    const bool due = entries == 0 ? round == 1 || reported != head : entries < kInboxRound || round % 8 == 0;
    if (!due) continue;
    reported = head;
    if (Crew::rank() == 0) device::report(pinned, (round == 1 && entries == 0 ? 0 : kServedByHelper) | head);
  }
  if (Crew::rank() == 0) device::unlock_inbox(control, head);
}

using Kernel = void (*)(Job);

Kernel kernel_for(const Job& job) {
  switch (job.kind) {
    case Job::Kind::transfer: return transfer;
    case Job::Kind::strided: return strided;
    case Job::Kind::fire:
    case Job::Kind::await_plan: return plan;
    case Job::Kind::collective_offset: return meet;
    case Job::Kind::collective_share: return large;
    case Job::Kind::collective:
      if (is_meeting(job.pattern)) return meet;
      if (is_small(job.pattern, job.data.bytes)) return small;
      return is_boxed(job.pattern, job.team, job.data.bytes) ? boxed : large;
    default: return single;
  }
}

}  // namespace

const char* write_state(const State& state, void* stream) { return platform::write_state(&state, stream); }

const char* launch(const Job& job, void* stream) {
  return platform::launch<Job>(kernel_for(job), job.blocks, job.threads, 0, static_cast<platform::Stream>(stream),
                               false, job);
}

const void* entry_for(const Job& job) { return reinterpret_cast<const void*>(kernel_for(job)); }

const char* launch_helper(Control* control, Pinned* pinned, void* stream) {
  return platform::launch<Control*, Pinned*>(helper, 1, kInboxRound, 0, static_cast<platform::Stream>(stream), false,
                                             control, pinned);
}

std::vector<const void*> entries() {
  std::vector<const void*> all{reinterpret_cast<const void*>(helper)};
  for (const Kernel kernel : {transfer, strided, single, plan, meet, small, boxed, large})
    all.push_back(reinterpret_cast<const void*>(kernel));
  return all;
}

}  // namespace kshmem::kernels
