#include "plan_calls.hpp"

#include "device/calls/transfers.hpp"
#include "refusable.hpp"
#include "stream_agent.hpp"

namespace kshmem {
namespace {

static_assert(SHMEMX_ALL_ROUNDS == kAllRounds);

template <class Action>
auto with_plans(const HostAgent& agent, Action action) {
  if (agent.runtime().gpu() == nullptr) agent.fail(Fault::no_gpu_heap, 0, 0);
  return refusable(agent.call, [&] { return action(agent.runtime().triggers()->plans()); });
}

// A plan outlasts the call, so more is checked than for other calls.
Address allocated(const HostAgent& agent, Address address, const void* pointer, u64 bytes) {
  return refusable(agent.call, [&] {
    if (space_of(address) != kGlobals && !agent.runtime().heap(space_of(address)).in_use(offset_of(address), bytes))
      throw Refusal(Refusal::argument, "the ", bytes, " bytes at ", pointer,
                    " are not all allocated; were they freed?");
    return address;
  });
}

void record(const HostAgent& agent, shmemx_plan_t plan, const Step& step) {
  with_plans(agent, [&](Plans& plans) { plans.record(address_bits(plan), step); });
}

void record_transfer(const HostAgent& agent, shmemx_plan_t plan, Request request, const void* remote, const void* local,
                     u64 bytes, int pe) {
  Step step{0, 0, bytes, pe, Command::of(request), Step::Operand::fixed};
  if (bytes != 0) {
    step.remote = allocated(agent, agent.check(remote, bytes, pe), remote, bytes);
    step.local = allocated(agent, agent.check(local, bytes), local, bytes);
  }
  record(agent, plan, step);
}

Address word_at(const HostAgent& agent, const void* word, u32 size, int pe) {
  return allocated(agent, agent.check_word(word, size, pe), word, size);
}

StreamOp op_for(const StreamAgent& agent, StreamOp::Kind kind, u64 plan) {
  const Plans::Facts facts = with_plans(agent.host, [&](Plans& plans) { return plans.facts(plan); });
  StreamOp op{};
  op.kind = kind;
  op.blocks = 1;
  op.threads = kind != StreamOp::Kind::fire || facts.copied_bytes == 0 ? 1
               : facts.copied_bytes <= 4096                            ? 64
                                                                       : kOpThreads;
  op.plan = plan;
  return op;
}

}  // namespace

bool HostAgent::await_round(u64 plan, u64 round, Completion completion) const {
  return with_plans(*this, [&](Plans& plans) {
    if (round == kAllRounds) round = plans.rounds_fired(plan);
    const auto done = [&] { return plans.is_complete(plan, round); };
    if (completion == Completion::blocking) wait(done, [&] { return Stall::of(Stall::round, 0, plan, round); });
    if (completion == Completion::blocking || done()) return true;
    idle();
    return false;
  });
}

void StreamAgent::fire(u64 plan) const { launch(op_for(*this, StreamOp::Kind::fire, plan)); }

void StreamAgent::await_round(u64 plan, u64 round, Completion /*completion*/) const {
  StreamOp op = op_for(*this, StreamOp::Kind::await_plan, plan);
  op.round = round;
  launch(op);
}

namespace calls {

shmemx_plan_t create_plan(const HostAgent& agent) {
  return reinterpret_cast<shmemx_plan_t>(with_plans(agent, [](Plans& plans) { return plans.create(); }));
}

void record_put(const HostAgent& agent, shmemx_plan_t plan, void* dest, const void* source, u64 bytes, int pe) {
  record_transfer(agent, plan, Request::put, dest, source, bytes, pe);
}

void record_get(const HostAgent& agent, shmemx_plan_t plan, void* dest, const void* source, u64 bytes, int pe) {
  record_transfer(agent, plan, Request::get, source, dest, bytes, pe);
}

void record_signal(const HostAgent& agent, shmemx_plan_t plan, uint64_t* word, u64 signal, int op, int pe) {
  const bool counts = op == SHMEMX_SIGNAL_ROUND;
  record(agent, plan,
         {word_at(agent, word, 8, pe), 0, signal, pe,
          Command::amo(counts ? Atomic::store : signal_operation(agent, op), 8, Command::kOrdered),
          counts ? Step::Operand::plus_round : Step::Operand::fixed});
}

void record_word(const HostAgent& agent, shmemx_plan_t plan, Command command, void* fetch, void* word, u64 operand,
                 int pe) {
  const Address result = command.fetches() ? word_at(agent, fetch, command.size(), pe) : 0;
  record(agent, plan, {word_at(agent, word, command.size(), pe), result, operand, pe, command, Step::Operand::fixed});
}

void set_threshold(const HostAgent& agent, shmemx_plan_t plan, int arrivals) {
  with_plans(agent, [&](Plans& plans) { plans.set_threshold(address_bits(plan), arrivals); });
}

void set_gate(const HostAgent& agent, shmemx_plan_t plan, const uint64_t* word) {
  const Address gate = word_at(agent, word, 8, 0);
  with_plans(agent, [&](Plans& plans) { plans.set_gate(address_bits(plan), gate); });
}

void commit_plan(const HostAgent& agent, shmemx_plan_t plan) {
  with_plans(agent, [&](Plans& plans) { plans.commit(address_bits(plan)); });
}

const char* plan_engine(const HostAgent& agent, shmemx_plan_t plan) {
  return with_plans(agent, [&](Plans& plans) { return plans.facts(address_bits(plan)).backend; });
}

void destroy_plan(const HostAgent& agent, shmemx_plan_t plan) {
  if (plan != SHMEMX_PLAN_INVALID) with_plans(agent, [&](Plans& plans) { plans.destroy(address_bits(plan)); });
}

}  // namespace calls
}  // namespace kshmem
