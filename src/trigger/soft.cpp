#include "soft.hpp"

namespace kshmem {

bool RoundCursor::issue(const TriggerContext& context, Initiator& initiator, const Step& step, u64 value) {
  const Local local{context->spaces[space_of(step.local)].base + offset_of(step.local),
                    context->spaces.on_gpu(step.local)};
  if (step.is_amo())
    return initiator.amo(step.pe, step.command, step.remote, value, 0, {local, nullptr}, step.command.size());
  while (issued_ < step.amount) {
    const u64 left = step.amount - issued_;
    const u64 taken = step.is_get() ? initiator.get(step.pe, step.remote + issued_, left, {local + issued_, nullptr})
                                    : initiator.put(step.pe, step.remote + issued_, local + issued_, left);
    if (taken == 0) return false;
    issued_ += taken;
  }
  issued_ = 0;
  return true;
}

bool RoundCursor::advance(const TriggerContext& context, Initiator& initiator, CompletionTracker& tracker, u64 round,
                          u64 operand) {
  for (; next_ < steps_.size(); ++next_) {
    const Step& step = steps_[next_];
    if (!issue(context, initiator, step, step.operand == Step::Operand::from_slot ? operand : step.value_in(round)))
      return false;
  }
  if (!goal_) goal_ = tracker.next();
  if (!tracker.closed_before(*goal_)) return false;
  goal_.reset();
  next_ = 0;
  return true;
}

std::optional<TriggerBackend::Wiring> SoftBackend::arm(u32 slot, const Program& program, u64 /*done*/) {
  context_->channel.exclusively([&] { cursors_.emplace(slot, program.steps); });
  return Wiring{TriggerSlot::kHasBackend, 0, false};
}

u64 SoftBackend::retire(u32 slot) {
  context_->channel.exclusively([&] { cursors_.erase(slot); });
  return observe(context_.doorbells(slot).done);
}

bool SoftBackend::advance(Initiator& initiator, CompletionTracker& tracker) {
  bool moved = false;
  for (auto& [slot, cursor] : cursors_) {
    Doorbells& doorbells = context_.doorbells(slot);
    const u64 round = std::max(observe(doorbells.fired), doorbells.passed);
    if (round <= doorbells.done || !cursor.advance(context_, initiator, tracker, round, observe(doorbells.operand)))
      continue;
    announce(doorbells.done, round);
    moved = true;
  }
  return moved;
}

void GateWatcher::watch(u32 slot, Address gate, std::vector<Step> steps) {
  context_->channel.exclusively([&] { gates_.emplace(slot, Gate{gate, RoundCursor(std::move(steps))}); });
}

void GateWatcher::forget(u32 slot) {
  context_->channel.exclusively([&] { gates_.erase(slot); });
}

bool GateWatcher::advance(Initiator& initiator, CompletionTracker& tracker) {
  bool moved = false;
  for (auto& [slot, gate] : gates_) {
    Doorbells& doorbells = context_.doorbells(slot);
    const u64 round = observe(doorbells.late);
    if (round <= doorbells.passed || gate.asking != 0) continue;
    if (gate.seen < round) {
      initiator.get(context_->node.my_pe(), gate.word, sizeof(u64),
                    {{reinterpret_cast<char*>(&gate.seen), false}, &gate.asking});
    } else if (gate.cursor.advance(context_, initiator, tracker, round, 0)) {
      announce(doorbells.passed, round);
      moved = true;
    }
  }
  return moved;
}

}  // namespace kshmem
