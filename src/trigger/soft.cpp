#include "soft.hpp"

namespace kshmem {
namespace {

Op op_for(const Spaces& spaces, const Step& step, u64 value) {
  const Local local{spaces[space_of(step.local)].base + offset_of(step.local), spaces.on_gpu(step.local)};
  return {step.command, step.pe, step.remote, local, length_of(step), value};
}

}  // namespace

bool RoundCursor::advance(const TriggerContext& context, u64 round, u64 operand) {
  for (; next_ < steps_.size(); ++next_) {
    const Step& step = steps_[next_];
    Op op = op_for(context->spaces, step, step.operand == Step::Operand::from_slot ? operand : step.value_in(round));
    op.remote_done = &outstanding_;
    if (!context->channels[0].submit(op)) return false;
  }
  if (!outstanding_.done()) return false;
  next_ = 0;
  return true;
}

std::optional<TriggerBackend::Wiring> SoftBackend::arm(u32 slot, const Program& program, u64 /*done*/) {
  const std::lock_guard lock(mutex_);
  cursors_.emplace(slot, program.steps);
  return Wiring{TriggerSlot::kHasBackend, 0, false};
}

u64 SoftBackend::retire(u32 slot) {
  const std::lock_guard lock(mutex_);
  cursors_.erase(slot);
  return observe(context_.doorbells(slot).done);
}

bool SoftBackend::advance() {
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock) return false;
  bool moved = false;
  for (auto& [slot, cursor] : cursors_) {
    Doorbells& doorbells = context_.doorbells(slot);
    const u64 round = std::max(observe(doorbells.fired), observe(doorbells.passed));
    if (round <= doorbells.done || !cursor.advance(context_, round, observe(doorbells.operand))) continue;
    announce(doorbells.done, round);
    moved = true;
  }
  return moved;
}

void GateWatcher::watch(u32 slot, Address gate, const std::vector<Step>& steps) {
  const std::lock_guard lock(mutex_);
  gates_.try_emplace(slot, gate, steps);
}

void GateWatcher::forget(u32 slot) {
  const std::lock_guard lock(mutex_);
  gates_.erase(slot);
}

bool GateWatcher::advance() {
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock) return false;
  bool moved = false;
  for (auto& [slot, gate] : gates_) {
    Doorbells& doorbells = context_.doorbells(slot);
    const u64 round = observe(doorbells.late);
    if (round <= doorbells.passed || !gate.asking.done()) continue;
    if (gate.seen < round) {
      Op get{Command::of(Request::get),
             context_->node.my_pe(),
             gate.word,
             {reinterpret_cast<char*>(&gate.seen), false},
             sizeof(u64)};
      get.remote_done = &gate.asking;
      context_->channels[0].submit(get);
    } else if (gate.cursor.advance(context_, round, 0)) {
      announce(doorbells.passed, round);
      moved = true;
    }
  }
  return moved;
}

}  // namespace kshmem
