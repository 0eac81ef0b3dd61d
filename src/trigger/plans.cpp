#include "plans.hpp"

#include <algorithm>

#include "src/diagnostics/messages.hpp"

namespace kshmem {
namespace {

// The end of a round may reach its sender a little after its signal has reached the receiver.
constexpr std::chrono::seconds kGraceAtGate{1}, kPlanGrace{60};

std::string named(u64 handle) { return text("plan 0x", std::hex, handle); }

}  // namespace

u64 Plans::create() {
  const std::lock_guard lock(mutex_);
  if (plans_.size() == kPlanSlots)
    throw Refusal(Refusal::resource, "too many plans: a PE can have ", kPlanSlots, " at a time; destroy one");
  u64 handle = ++serial_ * kPlanSlots;
  while (
      std::ranges::any_of(plans_, [&](const auto& other) { return slot_of_plan(other.first) == slot_of_plan(handle); }))
    ++handle;
  plans_[handle];
  return handle;
}

Plans::Plan& Plans::find(u64 handle) {
  const auto found = plans_.find(handle);
  if (found == plans_.end())
    throw Refusal(Refusal::argument, named(handle), " is not valid; it was destroyed, or never created");
  return found->second;
}

Plans::Plan& Plans::recording(u64 handle) {
  Plan& plan = find(handle);
  if (plan.stage == Stage::freed) throw Refusal(Refusal::argument, describe(Fault::bad_plan, handle, 1));
  if (plan.stage == Stage::committed)
    throw Refusal(Refusal::argument, named(handle), " is committed, and cannot be changed; record another");
  return plan;
}

void Plans::record(u64 handle, const Step& step) {
  const std::lock_guard lock(mutex_);
  std::vector<Step>& steps = recording(handle).program.steps;
  if (!step.is_amo() && step.amount == 0) return;
  if (steps.size() == kPlanSteps)
    throw Refusal(Refusal::resource, "a plan can have ", kPlanSteps,
                  " operations, and a put with a signal is two; use several plans");
  steps.push_back(step);
}

void Plans::set_threshold(u64 handle, int arrivals) {
  const std::lock_guard lock(mutex_);
  if (arrivals < 1)
    throw Refusal(Refusal::argument, "a threshold of ", arrivals, " is not valid; it must be at least 1");
  recording(handle).facts.threshold = static_cast<u32>(arrivals);
}

void Plans::set_gate(u64 handle, Address gate) {
  const std::lock_guard lock(mutex_);
  if (space_of(gate) != kGpuHeap)
    throw Refusal(Refusal::argument, "a gate must be in the GPU heap; use shmemx_malloc_gpu");
  recording(handle).program.gate = gate;
}

// All steps to one PE take one way, so that its signals follow its data.
bool Plans::is_direct(const Program& program, int pe) const {
  const Segment& heap = context_->spaces[kGpuHeap];
  return context_.direct(pe) && std::ranges::all_of(program.steps, [&](const Step& step) {
           const bool by_nic = step.is_amo() && context_->channels.hinted().contains(step.remote);
           const bool by_proxy = step.is_amo() && !is_access(step.command.op()) && !heap.takes_atomics(pe);
           return step.pe != pe ||
                  (space_of(step.remote) == kGpuHeap && space_of(step.local) == kGpuHeap && !by_nic && !by_proxy);
         });
}

void Plans::write_steps(u32 index, std::vector<Step> steps, TriggerSlot& slot, Plan& plan) const {
  const Segment& heap = context_->spaces[kGpuHeap];
  for (Step& step : steps) {
    step.remote = address_bits(heap.of(step.pe) + offset_of(step.remote));
    step.local = address_bits(heap.base + offset_of(step.local));
    ++(step.is_amo() ? slot.words : slot.transfers);
    if (!step.is_amo()) plan.facts.copied_bytes += step.amount;
  }
  if (!steps.empty())
    context_.write(context_.control()->triggers.steps[index - kLearntSlots], steps.data(), steps.size() * sizeof(Step));
}

// A plan comes before the calls that have only been learnt.
TriggerBackend* Plans::connect(u32 index, TriggerSlot& slot, const Program& program) {
  for (TriggerBackend* backend : backends_.armed_backends()) {
    if (!backend->can_do(program)) continue;
    const auto connect_or_evict = [&] {
      while (!backends_.connect(index, slot, 0, *backend, program)) {
        if (!learner_.retire_one_of(*backend)) return false;
      }
      return true;
    };
    if (unless_it_cannot_arm(connect_or_evict)) return backend;
  }
  backends_.connect(index, slot, 0, backends_.soft(), program);
  return &backends_.soft();
}

void Plans::commit(u64 handle) {
  const std::lock_guard lock(mutex_);
  Plan& plan = recording(handle);
  const u32 index = slot_of_plan(handle);
  const std::optional<Address> gate = plan.program.gate;
  std::ranges::stable_partition(plan.program.steps, [](const Step& step) { return !step.is_amo(); });
  std::vector<Step> direct;
  Program rest;
  for (const Step& step : plan.program.steps) (is_direct(plan.program, step.pe) ? direct : rest.steps).push_back(step);
  if (direct.empty()) rest.gate = gate;
  if (gate || !rest.steps.empty()) context_->isolate();

  TriggerSlot slot{};
  slot.threshold = plan.facts.threshold;
  slot.flags = !direct.empty() || rest.steps.empty() ? TriggerSlot::kHasCopies : 0;
  if (gate) slot.gate = address_bits(context_->spaces[kGpuHeap].base + offset_of(*gate));
  write_steps(index, direct, slot, plan);
  if (rest.steps.empty()) {
    backends_.prepare(index, slot, 0);
  } else {
    plan.backend = connect(index, slot, rest);
    plan.facts.backend = plan.backend->name();
  }
  if (gate && slot.gate != 0) backends_.gate_watcher().watch(index, *gate, direct);
  plan.facts.flags = slot.flags;
  plan.stage = Stage::committed;
  context_.update(&context_.slot(index)->handle, Atomic::swap, handle);
}

Plans::Facts Plans::facts(u64 handle) {
  const std::lock_guard lock(mutex_);
  const auto found = plans_.find(handle);
  if (found != plans_.end() && found->second.stage == Stage::committed) return found->second.facts;
  throw Refusal(Refusal::argument,
                describe(Fault::bad_plan, handle, found != plans_.end() && found->second.stage == Stage::freed));
}

TriggerSlot Plans::read_slot(u64 handle) const {
  TriggerSlot slot{};
  context_.read(&slot, context_.slot(slot_of_plan(handle)), offsetof(TriggerSlot, fired), context_->node.my_pe());
  return slot;
}

bool Plans::is_complete(u64 handle, u32 flags, u64 round) const {
  Doorbells& doorbells = context_.doorbells(slot_of_plan(handle));
  if ((flags & TriggerSlot::kHasBackend) != 0 && observe(doorbells.done) < round) return false;
  return (flags & TriggerSlot::kHasCopies) == 0 || observe(doorbells.passed) >= round ||
         read_slot(handle).copied >= round;
}

bool Plans::is_complete(u64 handle, u64 round) { return is_complete(handle, facts(handle).flags, round); }

u64 Plans::rounds_fired(u64 handle) {
  const u32 threshold = facts(handle).threshold;
  return read_slot(handle).arrivals / threshold;
}

bool Plans::stands_at_gate(const Plan& plan, u64 round) const {
  u64 gate = round;
  if (plan.program.gate)
    context_.read(&gate, context_->spaces[kGpuHeap].base + offset_of(*plan.program.gate), sizeof(gate),
                  context_->node.my_pe());
  return gate < round;
}

void Plans::retire(u64 handle, Plan& plan, Ending ending) {
  const u32 index = slot_of_plan(handle), threshold = plan.facts.threshold;
  context_.update(&context_.slot(index)->handle, Atomic::swap,
                  ending == Ending::destroyed ? 0 : handle | TriggerSlot::kFreed);
  const u64 arrivals = read_slot(handle).arrivals, rounds = arrivals / threshold;
  if (ending != Ending::finalized && arrivals % threshold != 0) {
    throw Error(named(handle), " is in flight: round ", rounds + 1, " has had ", arrivals % threshold, " of its ",
                threshold, " arrivals");
  }
  const auto complete = [&] { return is_complete(handle, plan.facts.flags, rounds); };
  // Before a collective call, another PE may still have much to do until it opens the gate.
  if (!context_.await(kGraceAtGate, complete) &&
      ((ending == Ending::destroyed && stands_at_gate(plan, rounds)) || !context_.await(kPlanGrace, complete))) {
    throw Error(named(handle), " is in flight: round ", rounds, " has been fired and is not complete; ",
                stands_at_gate(plan, rounds) ? "has its gate been opened?" : "wait for it first");
  }
  tally_[plan.facts.backend] += rounds;
  if (plan.program.gate) backends_.gate_watcher().forget(index);
  if (plan.backend != nullptr) plan.backend->retire(index);
}

void Plans::destroy(u64 handle) {
  const std::lock_guard lock(mutex_);
  Plan& plan = find(handle);
  if (plan.stage == Stage::committed) retire(handle, plan, Ending::destroyed);
  plans_.erase(handle);
}

void Plans::retire_touching(Address address, u64 bytes, Ending ending) {
  for (auto& [handle, plan] : plans_) {
    if (plan.stage == Stage::freed || !plan.program.touches(address, bytes)) continue;
    if (plan.stage == Stage::committed) retire(handle, plan, ending);
    plan.stage = Stage::freed;
  }
}

}  // namespace kshmem
