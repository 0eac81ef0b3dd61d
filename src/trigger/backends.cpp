#include "backends.hpp"

namespace kshmem {

TriggerBackends::TriggerBackends(const TriggerContext& context)
    : context_(context), soft_(context), gate_watcher_(context) {
  context->channel.set_hook(this);
}

TriggerBackends::~TriggerBackends() { context_->channel.set_hook(nullptr); }

bool TriggerBackends::advance(Initiator& initiator, CompletionTracker& tracker) {
  bool moved = gate_watcher_.advance(initiator, tracker);
  moved |= soft_.advance(initiator, tracker);
  if (nic_) moved |= nic_->advance();
  return moved;
}

const Registry::PackedKey& TriggerBackends::lease(int pe, u32 id, Address address, u64 bytes) {
  static constexpr Registry::PackedKey kNone;
  return nic_ ? nic_->lease(pe, id, address, bytes) : kNone;
}

std::unique_ptr<NicBackend> TriggerBackends::set_nic(std::unique_ptr<NicBackend> nic) {
  context_->channel.exclusively([&] { std::swap(nic, nic_); });
  return nic;
}

void TriggerBackends::halt() const {
  if (queue_) queue_->halt();
}

std::vector<TriggerBackend*> TriggerBackends::armed_backends() const {
  std::vector<TriggerBackend*> backends;
  if (queue_) backends.push_back(queue_.get());
  if (nic_) backends.push_back(nic_.get());
  return backends;
}

void TriggerBackends::prepare(u32 index, const TriggerSlot& model, u64 done) const {
  TriggerSlot slot = model;
  Doorbells& doorbells = context_.doorbells(index);
  for (u64* round : {&doorbells.done, &doorbells.passed, &doorbells.fired, &doorbells.late}) announce(*round, done);
  slot.fired = slot.done = slot.copied = done;
  context_.write(context_.slot(index), &slot, sizeof(slot));
  context_.update(&context_.slot(index)->fired, Atomic::load, 0);
}

// The doorbell must be set back before a backend looks at it.
bool TriggerBackends::connect(u32 index, TriggerSlot& slot, u64 done, TriggerBackend& backend,
                              const Program& program) const {
  prepare(index, slot, done);
  const auto wiring = backend.arm(index, program, done);
  if (!wiring) return false;
  slot.flags |= wiring->flags;
  slot.doorbell = wiring->doorbell;
  if (wiring->keeps_gate && program.gate) slot.gate = 0;
  context_.write(context_.slot(index), &slot, offsetof(TriggerSlot, key));
  return true;
}

}  // namespace kshmem
