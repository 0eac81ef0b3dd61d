// The host's collectives: the shared algorithms, on teams and on the deprecated active sets.
#include "host_arithmetic.hpp"
#include "host_calls.hpp"
#include "nvshmem_calls.hpp"
#include "refusable.hpp"

namespace kshmem {
namespace {

// An active set has no area of its own. It synchronizes through the caller's pSync, which it leaves as it found it.
struct ActiveSetContext {
  using Group = Thread;

  HostAgent agent;
  Team team;
  u64* words;  // one for each TreeSignal, and two notes
  char* staging;
  SetCode set;
  CollSignature signature;

  char* begin_pass() const { return staging; }
  u64 hash() const { return signature.hash(); }
  u64* tree_word(TreeSignal signal) const { return words + static_cast<u8>(signal); }
  u64* notes() const { return words + 2; }

  void add(TreeSignal signal, int member) const {
    agent.amo(Command::amo(Atomic::add, sizeof(u64)), tree_word(signal), hash(), 0, team.pe(member));
  }

  // As on a team, members that disagree stay in the call.
  void take(TreeSignal signal, u64 count) const {
    u64* word = tree_word(signal);
    u64 seen = 0;
    agent.wait([&] { return (seen = platform::load_acquire(word)) == count * hash() || count == 0; },
               [&] {
                 return Stall::of(Stall::active_set, static_cast<u32>(seen) >= count ? 1 : 0, set.bits,
                                  signature.bits.low, signature.bits.high);
               });
    platform::atomic_add<false>(word, -count * hash());
    HostAgent::release();
  }

  // Up a tree and down again.
  void sync() const {
    const long long first_child = static_cast<long long>(team.rank) * kRadix + 1;
    const auto children = static_cast<int>(std::clamp<long long>(team.size - first_child, 0, kRadix));
    take(TreeSignal::arrived, static_cast<u64>(children));
    if (team.rank != 0) {
      add(TreeSignal::arrived, (team.rank - 1) / kRadix);
      take(TreeSignal::released, 1);
    }
    for (int i = 0; i < children; ++i) add(TreeSignal::released, static_cast<int>(first_child) + i);
  }

  void barrier() const {
    agent.quiet();
    sync();
  }
  u64 sync_with_offset(u64 bytes) const { return sum_before(*this, notes(), bytes); }
  char* scratch() const { return staging; }
  static bool has_symmetric_scratch() { return false; }
  static Range share(u64 bytes) { return {0, bytes}; }
};

Team team_of(const HostAgent& agent, const calls::ActiveSet& set) {
  const Team world = agent.world();
  const bool shaped = set.start >= 0 && set.log_stride >= 0 && set.log_stride < 31 && set.size > 0;
  if (!shaped || set.start + ((set.size - 1LL) << set.log_stride) >= world.size) {
    throw Error("the active set (start ", set.start, ", log stride ", set.log_stride, ", size ", set.size,
                ") does not lie within the ", world.size, " PEs");
  }
  const Team team = agent.runtime().teams.describe(set.start, 1 << set.log_stride, set.size);
  if (team.rank < 0) throw Error("this PE is not in the active set");
  if (space_of(agent.check(set.sync, 4 * sizeof(long))) == kGpuHeap) throw Error("pSync must not be in the GPU heap");
  return team;
}

void require_one_format(const HostAgent& agent, const Team& team, Reduction reduction) {
  for (int member = 0; reduction.number == Number::long_double && member < team.size; ++member) {
    if (agent.runtime().node.same_architecture(team.pe(member))) continue;
    refuse_call(agent.call, Refusal::argument,
                text("PE ", team.pe(member), " is of another architecture, whose long double differs; use double"));
  }
}

}  // namespace

bool offload(const HostAgent& agent, HostArithmetic op, Pattern pattern, const ReduceStep& step) {
  Runtime& job = agent.runtime();
  OfferedWork* gpu = job.gpu() != nullptr && !job.settings.shuffle ? job.gpu()->offered_work() : nullptr;
  if (gpu == nullptr || op.reduction.number > Number::f64 || agent.addressable(step.source) ||
      agent.addressable(step.dest))
    return false;
  const Segment& heap = job.spaces[kGpuHeap];
  StreamOp work{};
  work.kind = StreamOp::Kind::offered;
  work.pattern = pattern;
  work.reduction = op.reduction;
  work.blocks = blocks_for(step.bytes, std::min(Offer::kMostBlocks, static_cast<u32>(job.gpu()->multiprocessors())));
  work.threads = kOpThreads;
  work.data.bytes = step.bytes;
  work.operands = heap.peer_array(step.from, static_cast<u64>(step.source - heap.base));
  work.results = heap.peer_array(step.to, static_cast<u64>(step.dest - heap.base));
  // It waits about as long as the CPU would take.
  const auto patience = std::chrono::microseconds(200) + std::chrono::nanoseconds(step.bytes);
  return work.operands.first != nullptr && work.results.first != nullptr && gpu->run(work, patience);
}

bool is_on_every_pe(const HostAgent& agent, const void* object) {
  return agent.runtime().spaces[space_of(agent.check(object, 1))].strangers.empty();
}

TeamContext<HostAgent> HostAgent::coll(const Team& team, u32 slot) const {
  const Runtime& job = runtime();
  return {*this, team, job.area(slot),
          TeamArea::scratch_of(reinterpret_cast<char*>(job.area(0)), job.teams.slots(), slot, team)};
}

bool HostAgent::is_private(const void* pointer) const {
  return runtime().settings.as_nvshmem && pointer != nullptr && !symmetric(pointer);
}

const Hierarchy& HostAgent::hierarchy(u32 slot) const { return runtime().teams.hierarchy(slot); }

void HostAgent::sync_team(u32 slot, CollSignature signature, bool complete) const {
  if (Process::get().departure.skips_barriers()) return;
  require_in_step(call);
  const Span shown(Process::get().observers, call);
  Runtime& job = runtime();
  Process::get().modules.catch_up();
  if (job.channels.has_transport()) job.channels[0].stir();
  synchronize(*this, job.teams[slot], &job.area(slot)->signals, signature, complete);
}

void HostAgent::collective(Pattern pattern, Reduction reduction, const Team& team, const Collective& c) const {
  const CollSignature signature = CollSignature::of(pattern, reduction, c.bytes, c.root);
  if (is_sync(pattern)) return sync_team(c.slot, signature, pattern == Pattern::barrier);
  const Span shown = span(-1, c.bytes);
  require_in_step(call);
  require_one_format(*this, team, reduction);
  if (by_nvshmem_name && c.bytes != 0 && !addressable(c.source)) calls::nv::allow_for_short_work(*this);
  if (!check_collective(*this, pattern, team, c)) return;
  check_writable(c.dest, 1);
  const TeamContext<HostAgent> context = coll(team, c.slot);
  Collective placed = c;
  // It may be GPU memory, which the algorithms would take for the CPU's.
  if (takes_private_source(pattern) && is_private(c.source))
    placed.source = move_source_in_place(*this, pattern, team, c);
  irrevocable(call, [&] {
    visit(pattern, [&](auto tag) { run_checked(tag, context, HostArithmetic::of(reduction), placed, signature); });
  });
}

void calls::run_on_set(const HostAgent& agent, const ActiveSet& set, Pattern pattern, Reduction reduction,
                       const Collective& c) {
  if (is_sync(pattern) && Process::get().departure.skips_barriers()) return;
  guarded(agent.call, [&] {
    const auto staging =
        std::make_unique_for_overwrite<Vector[]>(is_sync(pattern) ? 0 : kLargeScratch / sizeof(Vector));
    const ActiveSetContext coll{agent,
                                kshmem::team_of(agent, set),
                                reinterpret_cast<u64*>(set.sync),
                                reinterpret_cast<char*>(staging.get()),
                                SetCode::of(set.start, set.log_stride, set.size),
                                CollSignature::of(pattern, reduction, c.bytes, c.root)};
    require_one_format(agent, coll.team, reduction);
    if (!check_collective(agent, pattern, coll.team, c)) return;
    if (takes_private_source(pattern)) agent.check(c.source, 1);
    agent.check_writable(c.dest, 1);
    if (pattern == Pattern::broadcast) return broadcast_large(coll, c.dest, c.source, c.bytes, c.root, false);
    visit(pattern, [&](auto tag) { run_large(tag, coll, HostArithmetic::of(reduction), c); });
    if (pattern == Pattern::collect) std::fill_n(coll.notes(), 2, 0);
  });
}

}  // namespace kshmem
