#include "stream_agent.hpp"

#include "refusable.hpp"

namespace kshmem {
namespace {

constexpr u32 kWarp = 64, kBlock = 256;
// From the first size on, blocks share a collective. From the second on, it is worth all of a GPU and two more
// launches.
constexpr u64 kLeastForGrid = 64 << 10, kLeastForWholeGpu = 4 << 20;

GpuSession& session_of(const StreamAgent& agent) {
  GpuSession* session = agent.host.runtime().gpu();
  if (session == nullptr) agent.fail(Fault::no_gpu_heap, 0, 0);
  if (!session->gpu().absence().empty()) refuse_call(agent.host.call, Refusal::state, text(session->gpu().absence()));
  return *session;
}

StreamOp op_of(StreamOp::Kind kind, u32 threads = 1) {
  StreamOp op{};
  op.kind = kind;
  op.blocks = 1;
  op.threads = threads;
  return op;
}

u32 multiprocessors(const StreamAgent& agent) { return static_cast<u32>(session_of(agent).multiprocessors()); }
u32 blocks_on_whole_gpu(const StreamAgent& agent, u64 bytes) { return blocks_for(bytes, 4 * multiprocessors(agent)); }

// A kernel would fault on it, long after the call that could be named.
void require_on_gpu(const StreamAgent& agent, const void* buffer, u64 bytes, bool may_be_on_host) {
  if (buffer == nullptr) agent.fail(Fault::null_buffer, bytes, 0);
  if (may_be_on_host && agent.host.symmetric(buffer)) return agent.check(buffer, bytes);
  const Gpu& gpu = session_of(agent).gpu();
  if (guarded_unseen(agent.host.call, [&] { return gpu.classify(buffer); }) == Gpu::Memory::pageable) {
    refuse_call(agent.host.call, Refusal::argument,
                text("the GPU cannot address the buffer at ", buffer, "; use GPU memory or pinned memory"));
  }
}

// The proxy does its copying by itself, so more blocks help only on the direct path.
StreamOp transfer_op(const StreamAgent& agent, StreamOp::Kind kind, Direction direction, void* to, const void* from,
                     Strides shape, int pe) {
  const bool put = direction == Direction::put;
  const u64 bytes = times(shape.bytes, shape.blocks);
  StreamOp op = op_of(kind, bytes <= 4096 && shape.blocks == 1 ? kWarp : kBlock);
  op.direction = direction;
  op.pe = pe;
  op.data = {0, 0, static_cast<char*>(to), static_cast<const char*>(from), bytes, shape};
  if (bytes == 0) return op;
  const Address remote = agent.host.check(put ? to : from, shape.extent(put ? shape.dest : shape.source), pe);
  require_on_gpu(agent, put ? from : to, shape.extent(put ? shape.source : shape.dest), true);
  const GpuSession& session = session_of(agent);
  if (space_of(remote) != kGpuHeap || !session.direct(pe)) return op;
  op.blocks = blocks_on_whole_gpu(agent, shape.blocks > 1 ? 8 * bytes : bytes);
  if (op.blocks > 2 * kBlocksForLink && !session.links().shares_gpu_with(pe)) {
    op.blocks = kBlocksForLink;
    op.threads = kOpThreads;
    op.in_remote_domain = put;
  }
  return op;
}

// A grid needs no route of its own, unless its call is to be counted.
StreamOp resolved(const StreamAgent& agent, StreamOp op) {
  const Runtime& job = agent.host.runtime();
  const bool put = op.direction == Direction::put;
  const auto local = job.spaces.find(put ? op.data.source : op.data.dest);
  if (op.blocks == 1 || job.settings.stats || (local && !job.spaces.on_gpu(*local))) return op;
  const long long distance = job.spaces[kGpuHeap].of(op.pe) - job.spaces[kGpuHeap].base;
  op.kind = StreamOp::Kind::copy;
  op.data.dest += put ? distance : 0;
  op.data.source += put ? 0 : distance;
  return op;
}

StreamOp amo_op(const StreamAgent& agent, Command command, const void* word, u64 operand, int pe) {
  agent.host.check_word(word, command.size(), pe);
  StreamOp op = op_of(StreamOp::Kind::amo);
  op.command = command;
  op.signal = {word, operand, command.op()};
  op.pe = pe;
  return op;
}

// Whether the algorithm synchronizes only at its start and end and needs no scratch area, so that blocks can share it.
bool can_be_shared(const StreamAgent& agent, Pattern pattern, const Team& team, const Collective& c) {
  const bool swaps = (pattern == Pattern::alltoall || pattern == Pattern::reduce_scatter) && c.dest == c.source;
  if (team.size == 1 || team.node_size != team.size || swaps || source_is_in_the_way(pattern, team, c)) return false;
  return session_of(agent).all_mapped(team) && !agent.host.addressable(c.dest) &&
         (agent.is_private(c.source) || !agent.host.addressable(c.source));
}

struct GridShape {
  u32 blocks = 1;
  bool syncs_apart = false;  // if there are several blocks, kernels before and after them meet the team
};

// Blocks that wait for the team must leave room for the other PEs of their GPU.
GridShape grid_for_bulk(const StreamAgent& agent, Pattern pattern, const Team& team, const Collective& c) {
  const auto members = static_cast<u64>(team.size);
  const bool sliced = pattern == Pattern::reduce || is_scan(pattern);
  const u64 work = sliced || pattern == Pattern::broadcast ? c.bytes : times(c.bytes, members);
  if (work < kLeastForGrid || !can_be_shared(agent, pattern, team, c)) return {};
  const u32 blocks = blocks_on_whole_gpu(agent, 2 * (sliced ? c.bytes / members : c.bytes));
  if (pattern == Pattern::collect || (work >= kLeastForWholeGpu && session_of(agent).links().sharers() > 1))
    return {blocks, true};
  return {std::min({blocks, kBlocksForLink, multiprocessors(agent)})};
}

// They wait for other PEs' blocks, so all must be able to run at once.
GridShape grid_for_pipeline(const StreamAgent& agent, Pattern pattern, const Team& team, const Collective& c) {
  if (source_is_in_the_way(pattern, team, c)) return {};
  Pipeline pipeline{};
  plan_pipeline(pipeline, pattern, team, agent.host.hierarchy(c.slot), c);
  return {std::min(pipeline.parts, multiprocessors(agent)), true};
}

}  // namespace

void StreamAgent::launch(StreamOp op) const {
  GpuSession& session = session_of(*this);
  guarded(host.call, [&] {
    op.call = session.name_for_kernels(host.call);
    op.may_follow_quiet = session.has_left_out_quiet();
    session.gpu().launch(op, stream);
  });
}

// What follows on the stream may reuse the buffers, so the kernel always waits for them.
void StreamAgent::transfer(Direction direction, void* to, const void* from, u64 bytes, int pe,
                           Completion /*completion*/) const {
  if (bytes != 0)
    launch(resolved(*this, transfer_op(*this, StreamOp::Kind::transfer, direction, to, from, {1, 1, bytes, 1}, pe)));
}

void StreamAgent::put_signal(void* to, const void* from, u64 bytes, Signal signal, int pe,
                             Completion /*completion*/) const {
  StreamOp data = transfer_op(*this, StreamOp::Kind::transfer, Direction::put, to, from, {1, 1, bytes, 1}, pe);
  StreamOp flag = amo_op(*this, Command::amo(signal.op, sizeof(u64)), signal.word, signal.value, pe);
  if (data.blocks <= 4) {
    data.blocks = 1;
    data.signal = signal;
    return launch(data);
  }
  flag.ordered = true;
  launch(resolved(*this, data));
  launch(flag);
}

void StreamAgent::strided(Direction direction, void* to, const void* from, Strides strides, int pe) const {
  if (strides.bytes != 0 && strides.blocks != 0)
    launch(transfer_op(*this, StreamOp::Kind::strided, direction, to, from, strides, pe));
}

// A value can only be returned once the stream's earlier work is done.
u64 StreamAgent::amo(Command command, const void* word, u64 operand, u64 expected, int pe) const {
  if (command.fetches()) {
    GpuSession& session = session_of(*this);
    guarded(host.call, [&] {
      const WaitScope scope(Stall::kernels);
      session.gpu().synchronize(stream);
    });
    host.quiet();
    return host.amo(command, word, operand, expected, pe);
  }
  launch(amo_op(*this, command, word, operand, pe));
  return 0;
}

// Without proxy routes, a kernel's operations are complete when it is, and a kernel that starts early makes the fence.
// Traces and profilers show the call all the same.
void StreamAgent::quiet() const {
  GpuSession& session = session_of(*this);
  if (session.proxied()) return launch(op_of(StreamOp::Kind::quiet));
  guarded(host.call, [&] { session.leave_out_quiet(); });
}

void StreamAgent::collective(Pattern pattern, Reduction reduction, const Team& team, Collective c) const {
  require_in_step(host.call);
  if (c.slot == kWorldSlot) guarded_unseen(host.call, [&] { host.runtime().connect_gpu(); });
  if (!check_collective(*this, pattern, team, c)) return;
  const Algorithm algorithm = choose_algorithm(pattern, team, c);
  if (takes_private_source(pattern) && is_private(c.source)) {
    require_on_gpu(*this, c.source, c.bytes, false);
    // Here all of the GPU can copy it, and blocks that share a call need not wait for each other.
    if (shares_source(pattern) && algorithm >= Algorithm::pipeline)
      c.source = move_source_in_place(*this, pattern, team, c);
  }
  StreamOp op = op_of(StreamOp::Kind::collective, is_sync(pattern) ? 1 : c.bytes <= 1024 ? kWarp : kOpThreads);
  op.pattern = pattern;
  op.reduction = reduction;
  op.team = team;
  op.data = c;
  op.signature = CollSignature::of(pattern, reduction, c.bytes, c.root);
  const bool pipelined = algorithm == Algorithm::pipeline;
  const GridShape grid = pipelined                      ? grid_for_pipeline(*this, pattern, team, c)
                         : algorithm == Algorithm::bulk ? grid_for_bulk(*this, pattern, team, c)
                                                        : GridShape{};
  op.blocks = grid.blocks;
  if (grid.blocks == 1 || !grid.syncs_apart) return launch(op);

  StreamOp sync_team = op;
  sync_team.blocks = sync_team.threads = 1;
  sync_team.pattern = Pattern::sync;
  if (pattern == Pattern::collect) sync_team.kind = StreamOp::Kind::collective_offset;
  launch(sync_team);
  op.kind = StreamOp::Kind::collective_share;
  op.threads = pipelined ? kOpThreads : kBlock;
  launch(op);
  if (pipelined) return;
  sync_team.kind = StreamOp::Kind::collective;
  sync_team.pattern = Pattern::barrier;
  launch(sync_team);
}

void await_all(const StreamAgent& agent, const Watch& watch) {
  if (watch.count == 0) return;
  if (watch.status != nullptr) require_on_gpu(agent, watch.status, watch.count * sizeof(int), false);
  if (watch.values != nullptr) require_on_gpu(agent, watch.values, watch.count * watch.size, false);
  StreamOp op = op_of(StreamOp::Kind::wait);
  op.watch = watch;
  agent.launch(op);
}

}  // namespace kshmem
