#include "kernels.hpp"

#include "device/agent.hpp"
#include "device/calls/waits.hpp"

namespace kshmem::kernels {
namespace {

using BlockAgent = device::Agent<device::Block>;
using ThreadAgent = device::Agent<Thread>;

// The host has checked the arguments, so no fault should ever show this name.
#define KSHMEM_CALL "a call on a stream"

KSHMEM_SLOW Vector combine_any(Reduction reduction, Vector left, Vector right) {
  return visit(reduction, [=](auto op) { return op(left, right); });
}

// One set of kernels serves every type and operator. Memory bounds a reduction, so the choice costs little.
struct AnyArithmetic {
  Reduction reduction;
  KSHMEM_DEVICE Vector operator()(Vector left, Vector right) const { return combine_any(reduction, left, right); }
};

KSHMEM_DEVICE Range block_share(u64 bytes) { return cut(bytes, gridDim.x, blockIdx.x, 512); }

__global__ void __launch_bounds__(kJobThreads) transfer(Job job) {
  const BlockAgent agent{KSHMEM_CALL};
  const Collective& data = job.data;
  const Range share = block_share(data.bytes);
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
  Strides strides = job.data.strides;
  const Range share = cut(strides.blocks, gridDim.x, blockIdx.x, 1);
  strides.blocks = share.bytes;
  BlockAgent{KSHMEM_CALL}.strided(job.direction, job.data.dest + share.begin * strides.dest,
                                  job.data.source + share.begin * strides.source, strides, job.pe);
}

__global__ void single(Job job) {
  const ThreadAgent agent{KSHMEM_CALL};
  if (job.kind == Job::Kind::wait) return calls::await_all(agent, job.watch);
  if (job.kind == Job::Kind::quiet) return agent.quiet();
  if (job.ordered) agent.fence();
  agent.word(job.command, job.signal.word, job.signal.value, 0, job.pe);
}

// The host has checked the handle, but a graph may be replayed after the plan is gone.
__global__ void __launch_bounds__(kJobThreads) plan(Job job) {
  const BlockAgent agent{"a plan on a stream"};
  if (job.kind == Job::Kind::fire) {
    agent.fire(job.plan);
  } else {
    agent.await_round(job.plan, job.round, Completion::blocking);
  }
}

__global__ void meet(Job job) {
  const auto party = ThreadAgent{KSHMEM_CALL}.party(job.team, job.data.slot);
  if (job.kind == Job::Kind::collective_offset) {
    party.sync_with_offset(job.data.bytes);
  } else {
    synchronize(party.agent, job.team, &party.area->signals, job.pattern == Pattern::barrier);
  }
}

__global__ void __launch_bounds__(kJobThreads) small(Job job) {
  const bool gives = job.pattern == Pattern::reduce || job.team.rank == job.data.root;
  reduce_small(BlockAgent{KSHMEM_CALL}.party(job.team, job.data.slot), AnyArithmetic{job.reduction}, job.data.dest,
               gives ? job.data.source : nullptr, static_cast<u32>(job.data.bytes));
}

KSHMEM_SLOW void meet_alone(TeamParty<device::Agent<device::Block, false>> party, bool complete) {
  synchronize(party.agent, party.team, &party.area->signals, complete);
}

// A lone block, or one of many whose synchronization is left to the kernels before and after.
struct JobParty : TeamParty<device::Agent<device::Block, false>> {
  bool shared;
  KSHMEM_DEVICE void meet(bool complete) const {
    if (!shared) meet_alone(*this, complete);
  }
  KSHMEM_DEVICE void sync() const { meet(false); }
  KSHMEM_DEVICE void barrier() const { meet(true); }
  KSHMEM_DEVICE u64 sync_with_offset(u64 bytes) const {
    return shared ? area->signals.notes[1] : sum_before(*this, area->signals.notes, bytes);
  }
  KSHMEM_DEVICE static Range share(u64 bytes) { return block_share(bytes); }
};

__global__ void __launch_bounds__(kJobThreads) large(Job job) {
  const JobParty party{BlockAgent{KSHMEM_CALL}.party(job.team, job.data.slot), job.kind == Job::Kind::collective_share};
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
      if (job.pattern == Pattern::sync || job.pattern == Pattern::barrier) return meet;
      return is_small(job.pattern, job.data.bytes) ? small : large;
    default: return single;
  }
}

}  // namespace

const char* write_state(const State& state, void* stream) { return platform::write_state(&state, stream); }

const char* launch(const Job& job, void* stream) {
  return platform::launch<Job>(kernel_for(job), job.blocks, job.threads, 0, static_cast<platform::Stream>(stream),
                               false, job);
}

const char* launch_helper(Control* control, Pinned* pinned, void* stream) {
  return platform::launch<Control*, Pinned*>(helper, 1, kInboxRound, 0, static_cast<platform::Stream>(stream), false,
                                             control, pinned);
}

std::vector<const void*> entries() {
  std::vector<const void*> all{reinterpret_cast<const void*>(helper)};
  for (const Kernel kernel : {transfer, strided, single, plan, meet, small, large})
    all.push_back(reinterpret_cast<const void*>(kernel));
  return all;
}

}  // namespace kshmem::kernels
