#include "switchboard.hpp"

namespace kshmem {

Switchboard::Switchboard(const Site& site) : site_(site), soft_(site), gatekeeper_(site) {
  site->engine.set_tenant(this);
}

Switchboard::~Switchboard() { site_->engine.set_tenant(nullptr); }

bool Switchboard::advance(Initiator& initiator, Ledger& ledger) {
  bool moved = gatekeeper_.advance(initiator, ledger);
  moved |= soft_.advance(initiator, ledger);
  if (nic_) moved |= nic_->advance();
  return moved;
}

const Registry::PackedKey& Switchboard::lease(int pe, u32 id, Address address, u64 bytes) {
  static constexpr Registry::PackedKey kNone;
  return nic_ ? nic_->lease(pe, id, address, bytes) : kNone;
}

std::unique_ptr<NicEngine> Switchboard::set_nic(std::unique_ptr<NicEngine> nic) {
  site_->engine.exclusively([&] { std::swap(nic, nic_); });
  return nic;
}

void Switchboard::halt() const {
  if (queue_) queue_->halt();
}

std::vector<TriggerEngine*> Switchboard::armed_engines() const {
  std::vector<TriggerEngine*> engines;
  if (queue_) engines.push_back(queue_.get());
  if (nic_) engines.push_back(nic_.get());
  return engines;
}

void Switchboard::prepare(u32 index, const Lane& model, u64 done) const {
  Lane lane = model;
  Bells& bells = site_.bells(index);
  for (u64* round : {&bells.done, &bells.passed, &bells.rung, &bells.late}) announce(*round, done);
  lane.rung = lane.done = lane.copied = done;
  site_.write(site_.lane(index), &lane, sizeof(lane));
  site_.update(&site_.lane(index)->rung, Atomic::load, 0);
}

// The bell must be set back before an engine looks at it.
bool Switchboard::connect(u32 index, Lane& lane, u64 done, TriggerEngine& engine, const Program& program) const {
  prepare(index, lane, done);
  const auto wiring = engine.arm(index, program, done);
  if (!wiring) return false;
  lane.flags |= wiring->flags;
  lane.doorbell = wiring->doorbell;
  if (wiring->keeps_gate && program.gate) lane.gate = 0;
  site_.write(site_.lane(index), &lane, offsetof(Lane, cue));
  return true;
}

}  // namespace kshmem
