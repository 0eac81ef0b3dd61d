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

// One set of kernels serves every type and operator.
struct AnyArithmetic {
  Reduction reduction;
  KSHMEM_DEVICE Vector operator()(Vector left, Vector right) const { return combine_any(reduction, left, right); }
};

template <class Op>
KSHMEM_APART void combine_as(Op op, PeerArray from, PeerArray to, u64 bytes) {
  kshmem::combine(device::Block{}, op, from, to, bytes);
}

// Choosing for each vector would bound a lone block's speed, so the sums that are most used have loops of their own.
KSHMEM_DEVICE void combine(device::Block /*group*/, AnyArithmetic any, PeerArray from, PeerArray to, u64 bytes) {
  if (any.reduction.op != Operator::sum) return combine_as(any, from, to, bytes);
  switch (any.reduction.number) {
    case Number::i32:
    case Number::u32: return combine_as(Arithmetic<Number::u32, Operator::sum>{}, from, to, bytes);
    case Number::f16: return combine_as(Arithmetic<Number::f16, Operator::sum>{}, from, to, bytes);
    case Number::bf16: return combine_as(Arithmetic<Number::bf16, Operator::sum>{}, from, to, bytes);
    case Number::f32: return combine_as(Arithmetic<Number::f32, Operator::sum>{}, from, to, bytes);
    case Number::f64: return combine_as(Arithmetic<Number::f64, Operator::sum>{}, from, to, bytes);
    default: return combine_as(any, from, to, bytes);
  }
}

// These kernels may start early, and the wait for the earlier one then orders its stores only for this GPU. Programs
// count on peers seeing them first too. Without proxy routes, this also stands in for a quiet between the two.
KSHMEM_DEVICE void keep_stream_order() {
  if (device::Block::rank() == 0) platform::fence_sequentially();
  device::Block::sync();
}

// No later kernel's fence covers the stores of the remote domain.
KSHMEM_DEVICE void leave_domain(const StreamOp& op) {
  if (!op.in_remote_domain) return;
  device::Block::sync();
  if (device::Block::rank() == 0) platform::fence_system();
}

KSHMEM_DEVICE Range block_share(u64 bytes) { return cut(bytes, gridDim.x, blockIdx.x, 512); }

__global__ void __launch_bounds__(kOpThreads) transfer(StreamOp op) {
  platform::await_earlier_kernel();
  const BlockAgent agent{op.call};
  const Collective& data = op.data;
  const Range share = block_share(data.bytes);
  char* dest = data.dest + share.begin;
  const char* source = data.source + share.begin;
  if (op.signal.word == nullptr || op.may_follow_quiet) keep_stream_order();
  if (op.signal.word != nullptr)
    return agent.put_signal(dest, source, share.bytes, op.signal, op.pe, Completion::blocking);
  agent.transfer(op.direction, dest, source, share.bytes, op.pe, Completion::blocking);
  leave_domain(op);
}

// It has no route to find, so more of its blocks fit the GPU. It never starts early.
__global__ void __launch_bounds__(kOpThreads) copy(StreamOp op) {
  const Range share = block_share(op.data.bytes);
  device::copy<device::Block, 4>(op.data.dest + share.begin, op.data.source + share.begin, share.bytes);
  leave_domain(op);
}

__global__ void __launch_bounds__(kOpThreads) strided(StreamOp op) {
  platform::await_earlier_kernel();
  keep_stream_order();
  Strides strides = op.data.strides;
  const Range share = cut(strides.blocks, gridDim.x, blockIdx.x, 1);
  strides.blocks = share.bytes;
  BlockAgent{op.call}.strided(op.direction, op.data.dest + share.begin * strides.dest,
                              op.data.source + share.begin * strides.source, strides, op.pe);
  leave_domain(op);
}

__global__ void single(StreamOp op) {
  platform::await_earlier_kernel();
  const ThreadAgent agent{op.call};
  if (op.kind == StreamOp::Kind::wait) return calls::await_all(agent, op.watch);
  if (op.kind == StreamOp::Kind::quiet) return agent.quiet();
  if (op.ordered) {
    agent.fence();
  } else {
    keep_stream_order();
  }
  agent.amo(op.command, op.signal.word, op.signal.value, 0, op.pe);
}

// The host has checked the handle, but a graph may be replayed after the plan is gone.
__global__ void __launch_bounds__(kOpThreads) plan(StreamOp op) {
  platform::await_earlier_kernel();
  const BlockAgent agent{op.call};
  if (op.kind == StreamOp::Kind::fire) {
    if (op.may_follow_quiet) keep_stream_order();
    agent.fire(op.plan);
  } else {
    agent.await_round(op.plan, op.round, Completion::blocking);
  }
}

// On each queue it writes a word of the peer's, adds to it if `command` is an atomic, and reads it back. It waits for
// nothing, so that the host can give up.
__global__ void gda_trial(StreamOp op) {
  namespace gda = device::gda;
  const GdaState& state = platform::state().gda;
  const u32 number = device::Grid::rank();
  if (number >= state.sets * state.peers) return;
  GdaQueue& queue = gda::queue(number);
  const u64 word = device::offset_in(kGpuHeap, &gda::queue(queue.link.remote_queue).trial_written);
  const u32 key = gda::key_for(gda::granule_at(word).chunk(), queue.link.pe);
  gda::post(gda::Kind::of(wqe::kWrite, gda::Kind::kIsValue, number), word, key, op.signal.value + number, 8);
  if (op.command.op() == Atomic::add) gda::post(gda::Kind::of(wqe::kFetchAdd, 0, number), word, key, 1, 0);
  gda::post(gda::Kind::of(wqe::kRead, gda::Kind::kHasKey, number), word, key, address_bits(&queue.trial_read),
            u64{state.own_key} << 32 | 8);
}

__global__ void sync_team(StreamOp op) {
  platform::await_earlier_kernel();
  const auto coll = ThreadAgent{op.call}.coll(op.team, op.data.slot);
  if (op.kind != StreamOp::Kind::collective_offset)
    return synchronize(coll.agent, op.team, &coll.area->signals, op.signature, op.pattern == Pattern::barrier);
  coll.state(op.signature);
  coll.sync_with_offset(op.data.bytes);
}

__global__ void __launch_bounds__(kOpThreads) ll(StreamOp op) {
  platform::await_earlier_kernel();
  if (op.may_follow_quiet) keep_stream_order();
  run_ll(op.pattern, BlockAgent{op.call}.coll(op.team, op.data.slot), AnyArithmetic{op.reduction}, op.data,
         op.signature);
}

__global__ void __launch_bounds__(kOpThreads) one_shot(StreamOp op) {
  platform::await_earlier_kernel();
  run_one_shot(op.pattern, BlockAgent{op.call}.coll(op.team, op.data.slot), AnyArithmetic{op.reduction}, op.data,
               op.signature);
}

// A lone block, or some that share the parts out once the kernel before has synchronized the team.
__global__ void __launch_bounds__(kOpThreads) pipeline(StreamOp op) {
  platform::await_earlier_kernel();
  const auto coll = BlockAgent{op.call}.coll(op.team, op.data.slot);
  if (op.kind == StreamOp::Kind::collective) {
    coll.state(op.signature);
    meet_for_pipeline(op.pattern, coll, op.data);
  }
  // Blocks that began together would post all their puts and then all their signals, so each part would wait for all.
  constexpr u32 kHeadStartNs = 2000;
  for (u32 before = 0; before < blockIdx.x; ++before) platform::sleep(kHeadStartNs);
  run_parts(op.pattern, coll, AnyArithmetic{op.reduction}, op.data, blockIdx.x, gridDim.x);
}

// A lone block, or one of many for which the team is synchronized before and after.
struct GridContext : TeamContext<BlockAgent::InCollective> {
  bool shared;
  KSHMEM_DEVICE void sync_team(bool complete) const {
    if (!shared) sync_apart(*this, complete);
  }
  KSHMEM_DEVICE void sync() const { sync_team(false); }
  KSHMEM_DEVICE void barrier() const { sync_team(true); }
  KSHMEM_DEVICE u64 sync_with_offset(u64 bytes) const {
    return shared ? area->signals.notes[1] : sum_before(*this, area->signals.notes, bytes);
  }
  KSHMEM_DEVICE static Range share(u64 bytes) { return block_share(bytes); }
};

// The first block to begin meets the team. The others wait for it, and so never for a block that has yet to start.
KSHMEM_DEVICE void begin_together(const GridContext& coll, CollSignature signature) {
  TeamSignals* signals = &coll.area->signals;
  const auto leader = coll.agent.alone();
  if (device::Block::rank() == 0 && platform::atomic_add<true>(&signals->blocks_begun, 1U) == 0) {
    sync_members(leader, coll.team, signals, signature, false);
    platform::fence_device();  // pairs with the other blocks' acquire
    platform::store_relaxed(&signals->team_met, 1U);
  } else if (device::Block::rank() == 0) {
    device::wait(platform::state().proxied, [=] { return platform::load_acquire(&signals->team_met) != 0; });
  }
  device::Block::sync();
}

// The last to end completes the work of all.
KSHMEM_DEVICE void end_together(const GridContext& coll, CollSignature signature) {
  TeamSignals* signals = &coll.area->signals;
  device::Block::sync();
  if (device::Block::rank() != 0) return;
  platform::fence_device();  // pairs with the last block's acquire
  if (platform::atomic_add<true>(&signals->blocks_ended, 1U) + 1 != gridDim.x) return;
  for (u32* word : {&signals->blocks_begun, &signals->blocks_ended, &signals->team_met})
    platform::store_relaxed(word, 0U);
  sync_members(coll.agent.alone(), coll.team, signals, signature, true);
}

__global__ void __launch_bounds__(kOpThreads) large(StreamOp op) {
  platform::await_earlier_kernel();
  const GridContext coll{BlockAgent{op.call}.coll(op.team, op.data.slot), gridDim.x > 1};
  const bool together = coll.shared && op.kind == StreamOp::Kind::collective;
  if (!coll.shared) coll.state(op.signature);
  if (together) begin_together(coll, op.signature);
  visit(op.pattern, [&](auto tag) { run_large(tag, coll, AnyArithmetic{op.reduction}, op.data); });
  if (together) end_together(coll, op.signature);
}

// See offered_work.hpp.
__global__ void __launch_bounds__(kOpThreads) offered(StreamOp op) {
  platform::await_earlier_kernel();
  Offer& offer = platform::state().pinned->offer;
  u64 verdict = 0;
  if (device::Block::rank() == 0) {
    platform::store_relaxed(&offer.started[blockIdx.x], op.round);
    while ((verdict = platform::load_acquire(&offer.verdict)) / 2 < op.round) platform::relax();
    platform::resume();
  }
  if (!device::Block::any(verdict == 2 * op.round + 1)) return;
  const Range share = block_share(op.data.bytes);
  op.operands.first += share.begin;
  op.results.first += share.begin;
  const AnyArithmetic arithmetic{op.reduction};
  if (op.pattern == Pattern::reduce) return combine(device::Block{}, arithmetic, op.operands, op.results, share.bytes);
  accumulate<device::Block>(arithmetic, op.operands, op.results, share.bytes, op.pattern == Pattern::inscan);
}

struct Drainers : device::Block {
  static constexpr bool kHasState = false;  // the private context's copy is never written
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
  if (Drainers::rank() == 0) {
    seen = device::try_lock_inbox(control);
    // A waiter serves a few entries at a time, and would hardly ever let go for long enough.
    const bool contended = (seen & kInboxLocked) != 0;
    for (int tries = 0; tries < 64 && (seen & kInboxLocked) != 0; ++tries) {
      platform::atomic_or<false>(&control->cursors_wanted, kHelperWaits);
      seen = device::try_lock_inbox(control);
    }
    if (contended) platform::atomic_and<false>(&control->cursors_wanted, ~kHelperWaits);
  }
  Drainers::sync();
  if ((seen & kInboxLocked) != 0) return;
  auto head = static_cast<u32>(seen);
  u32 reported = head;
  for (u32 round = 1, entries = 1; entries != 0; ++round) {
    entries = round < 1024 ? device::serve(Drainers{{}, &lowest}, control, pinned, head) : 0;
    head += entries;
    // After a full round more is likely to follow, and the host has room for many.
    const bool due = entries == 0 ? round == 1 || reported != head : entries < kInboxRound || round % 8 == 0;
    if (!due) continue;
    reported = head;
    if (Drainers::rank() == 0) device::report(pinned, (round == 1 && entries == 0 ? 0 : kServedByHelper) | head);
  }
  if (Drainers::rank() == 0) device::unlock_inbox(control, head);
}

// An aligned word is read and written whole, as a copy engine would, since a kernel may be changing it or waiting on
// it.
KSHMEM_DEVICE void copy_item(const CopyList::Item& item) {
  if (!is_word(address_bits(item.to) | address_bits(item.from), item.bytes))
    return device::copy<device::Warp>(item.to, item.from, item.bytes);
  if (device::Warp::rank() != 0) return;
  const auto size = static_cast<u32>(item.bytes);
  apply<false>(Atomic::store, size, item.to, apply<true>(Atomic::load, size, const_cast<char*>(item.from), 0, 0), 0);
}

// A warp for each item.
__global__ void __launch_bounds__(CopyList::kThreads) copy_list(CopyList::Launch launch) {
  using device::Block;
  CopyList::Block& mine = launch.list->blocks[blockIdx.x];
  bool offered = false;
  if (Block::rank() == 0) {
    platform::store_relaxed(&mine.started, launch.serial);
    __threadfence_system();  // pairs with the fence in ListCopier::finish_list()
    offered = platform::load_acquire(&launch.list->offered) == launch.serial;
  }
  offered = Block::any(offered);
  // Each load from the list is a round trip across the bus, so the block makes all of its own at once.
  __shared__ CopyList::Item items[CopyList::kMostItems / CopyList::kBlocks];
  const u32 count = (launch.items - blockIdx.x + gridDim.x - 1) / gridDim.x;
  for (u32 i = Block::rank(); offered && i < count; i += Block::size())
    items[i] = launch.list->items[blockIdx.x + gridDim.x * i];
  Block::sync();
  for (u32 i = Block::subgroup_index(); offered && i < count; i += Block::subgroups()) copy_item(items[i]);
  Block::sync();
  if (Block::rank() != 0) return;
  platform::fence_system();  // pairs with the host's acquire
  platform::store_relaxed(&mine.finished, 2 * launch.serial + (offered ? 1 : 0));
}

using Kernel = void (*)(StreamOp);

Kernel kernel_for(Algorithm algorithm) {
  switch (algorithm) {
    case Algorithm::barrier: return sync_team;
    case Algorithm::ll: return ll;
    case Algorithm::one_shot: return one_shot;
    case Algorithm::pipeline: return pipeline;
    default: return large;
  }
}

Kernel kernel_for(const StreamOp& op) {
  switch (op.kind) {
    case StreamOp::Kind::transfer: return transfer;
    case StreamOp::Kind::copy: return copy;
    case StreamOp::Kind::strided: return strided;
    case StreamOp::Kind::offered: return offered;
    case StreamOp::Kind::fire:
    case StreamOp::Kind::await_plan: return plan;
    case StreamOp::Kind::gda_trial: return gda_trial;
    case StreamOp::Kind::collective_offset: return sync_team;
    case StreamOp::Kind::collective_share:
    case StreamOp::Kind::collective: return kernel_for(choose_algorithm(op.pattern, op.team, op.data));
    default: return single;
  }
}

}  // namespace

const char* write_state(const State& state, void* stream) { return platform::write_state(&state, stream); }

const char* launch(const StreamOp& op, void* stream) {
  return platform::launch<StreamOp>(kernel_for(op), op.blocks, op.threads, 0, static_cast<platform::Stream>(stream),
                                    false, op);
}

const void* entry_for(const StreamOp& op) { return reinterpret_cast<const void*>(kernel_for(op)); }

const char* launch_helper(Control* control, Pinned* pinned, void* stream) {
  return platform::launch<Control*, Pinned*>(helper, 1, kInboxRound, 0, static_cast<platform::Stream>(stream), false,
                                             control, pinned);
}

const char* launch_list(CopyList::Launch launch, void* stream) {
  return platform::launch<CopyList::Launch>(copy_list, launch.blocks(), CopyList::kThreads, 0,
                                            static_cast<platform::Stream>(stream), false, launch);
}

std::vector<const void*> entries() {
  std::vector<const void*> all{reinterpret_cast<const void*>(helper), reinterpret_cast<const void*>(copy_list)};
  for (const Kernel kernel :
       {transfer, copy, strided, single, plan, gda_trial, sync_team, ll, one_shot, pipeline, large, offered})
    all.push_back(reinterpret_cast<const void*>(kernel));
  return all;
}

}  // namespace kshmem::kernels
