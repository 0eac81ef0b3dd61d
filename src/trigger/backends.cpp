#include "backends.hpp"

namespace kshmem {

TriggerBackends::TriggerBackends(const TriggerContext& context)
    : context_(context), soft_(context), gate_watcher_(context) {}

TriggerBackends::~TriggerBackends() { context_->channels.set_client(nullptr); }

bool TriggerBackends::advance() {
  bool moved = gate_watcher_.advance();
  moved |= soft_.advance();
  const std::shared_lock lock(nic_mutex_);
  return (nic_ && nic_->advance()) || moved;
}

const rma::Registry::PackedKey& TriggerBackends::lease(int pe, u32 id, Address address, u64 bytes) {
  static constexpr rma::Registry::PackedKey kNone;
  const std::shared_lock lock(nic_mutex_);
  return nic_ ? nic_->lease(pe, id, address, bytes) : kNone;
}

std::unique_ptr<NicBackend> TriggerBackends::set_nic(std::unique_ptr<NicBackend> nic) {
  const std::lock_guard lock(nic_mutex_);
  std::swap(nic, nic_);
  context_->channels.set_client(this);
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

void TriggerBackends::prepare(u32 index, const TriggerSlot& model, u64 done) {
  context_->channels.set_client(this);  // a job that never has a slot is spared the calls
  TriggerSlot slot = model;
  Doorbells& doorbells = context_.doorbells(index);
  for (u64* round : {&doorbells.done, &doorbells.passed, &doorbells.fired, &doorbells.late}) announce(*round, done);
  slot.fired = slot.done = slot.copied = done;
  context_.write(context_.slot(index), &slot, sizeof(slot));
  context_.update(&context_.slot(index)->fired, Atomic::load, 0);
}

// The doorbell must be set back before a backend looks at it.
bool TriggerBackends::connect(u32 index, TriggerSlot& slot, u64 done, TriggerBackend& backend, const Program& program) {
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
