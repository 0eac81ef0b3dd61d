#include "soft.hpp"

namespace kshmem {

bool Pass::issue(const Site& site, Initiator& initiator, const Step& step, u64 value) {
  const Local near{site->spaces[space_of(step.near)].base + offset_of(step.near), site->spaces.on_gpu(step.near)};
  if (step.is_word())
    return initiator.word(step.pe, step.command, step.far, value, 0, {near, nullptr}, step.command.size());
  while (issued_ < step.amount) {
    const u64 left = step.amount - issued_;
    const u64 taken = step.is_get() ? initiator.get(step.pe, step.far + issued_, left, {near + issued_, nullptr})
                                    : initiator.put(step.pe, step.far + issued_, near + issued_, left);
    if (taken == 0) return false;
    issued_ += taken;
  }
  issued_ = 0;
  return true;
}

bool Pass::advance(const Site& site, Initiator& initiator, Ledger& ledger, u64 round, u64 operand) {
  for (; next_ < steps_.size(); ++next_) {
    const Step& step = steps_[next_];
    if (!issue(site, initiator, step, step.operand == Step::Operand::from_lane ? operand : step.value_in(round)))
      return false;
  }
  if (!goal_) goal_ = ledger.next();
  if (!ledger.closed_before(*goal_)) return false;
  goal_.reset();
  next_ = 0;
  return true;
}

std::optional<TriggerEngine::Wiring> SoftEngine::arm(u32 lane, const Program& program, u64 /*done*/) {
  site_->engine.exclusively([&] { passes_.emplace(lane, program.steps); });
  return Wiring{Lane::kHasEngine, 0, false};
}

u64 SoftEngine::retire(u32 lane) {
  site_->engine.exclusively([&] { passes_.erase(lane); });
  return observe(site_.bells(lane).done);
}

bool SoftEngine::advance(Initiator& initiator, Ledger& ledger) {
  bool moved = false;
  for (auto& [lane, pass] : passes_) {
    Bells& bells = site_.bells(lane);
    const u64 round = std::max(observe(bells.rung), bells.passed);
    if (round <= bells.done || !pass.advance(site_, initiator, ledger, round, observe(bells.operand))) continue;
    announce(bells.done, round);
    moved = true;
  }
  return moved;
}

void Gatekeeper::watch(u32 lane, Address gate, std::vector<Step> steps) {
  site_->engine.exclusively([&] { gates_.emplace(lane, Gate{gate, Pass(std::move(steps))}); });
}

void Gatekeeper::forget(u32 lane) {
  site_->engine.exclusively([&] { gates_.erase(lane); });
}

bool Gatekeeper::advance(Initiator& initiator, Ledger& ledger) {
  bool moved = false;
  for (auto& [lane, gate] : gates_) {
    Bells& bells = site_.bells(lane);
    const u64 round = observe(bells.late);
    if (round <= bells.passed || gate.asking != 0) continue;
    if (gate.seen < round) {
      initiator.get(site_->node.my_pe(), gate.word, sizeof(u64),
                    {{reinterpret_cast<char*>(&gate.seen), false}, &gate.asking});
    } else if (gate.pass.advance(site_, initiator, ledger, round, 0)) {
      announce(bells.passed, round);
      moved = true;
    }
  }
  return moved;
}

}  // namespace kshmem
