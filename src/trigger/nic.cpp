#include "nic.hpp"

#include <algorithm>

namespace kshmem {
namespace {

using Work = DeferredQueue::Work;

// A counter is set back to 0 before it passes this. That is far below any provider's width, so every long job tries it.
constexpr u64 kCounterSpan = 1 << 14;
constexpr u64 kDeepest = 16;
constexpr u64 kLeastEntries = 3;  // for one round of a put with a signal
constexpr std::size_t kMostPieces = 256, kMostLeases = 1 << 14;

Work::Kind kind_of(const Step& step) {
  if (!step.is_amo()) return step.is_get() ? Work::Kind::read : Work::Kind::write;
  switch (step.command.op()) {
    case Atomic::add: return Work::Kind::add;
    case Atomic::bit_and: return Work::Kind::bit_and;
    case Atomic::bit_or: return Work::Kind::bit_or;
    case Atomic::bit_xor: return Work::Kind::bit_xor;
    default: return Work::Kind::write;
  }
}

DeviceMemory on_host(void* start, u64 bytes) {
  return {static_cast<char*>(start), bytes, DeviceMemory::Kind::host, 0, -1};
}

}  // namespace

u64 NicBackend::ArmedSlot::last_before_rewind() const { return origin + kCounterSpan / (entries() + 1); }

NicBackend::NicBackend(const TriggerContext& context, std::unique_ptr<DeferredQueue> queue, int sharers)
    : context_(context),
      gpu_(context->gpu.facts()),
      queue_(std::move(queue)),
      doorbell_words_(queue_->register_memory(on_host(context->pinned.doorbells, sizeof(Pinned::doorbells)), true)),
      doorbell_rkey_(queue_->unpack_rkey(doorbell_words_->key)),
      taken_(queue_->facts().counters),
      budget_(queue_->facts().entries / static_cast<u64>(sharers)) {
  if (!gpu_.sees_network_writes)
    throw Error("this GPU's kernels see a NIC's writes only after the host has flushed them");
  if (budget_ < kLeastEntries) {
    throw Error("the job has reserved ", queue_->facts().entries, " of the NIC's entries for triggered work, for ",
                sharers, " PEs; under Slurm, pass --network=res_tles=1024");
  }
  doorbells_.resize(taken_.size());
  for (std::size_t counter = 0; counter < taken_.size() && why_relayed_.empty(); ++counter) {
    const std::span<char> page = queue_->doorbell(counter);
    if (page.empty()) break;
    why_relayed_ = attempt([&] {
      doorbells_[counter] = address_bits(context->gpu.map_doorbell(page.data(), page.size()));
      pages_.emplace_back(page.data(), Unmap{&context->gpu});
    });
  }
}

std::string NicBackend::description() const {
  const char* cure =
      gpu_.kind == DeviceMemory::Kind::cuda ? "; NVIDIA's driver needs the option PeerMappingOverride=1" : "";
  return text(queue_->facts().description, ", with ", taken_.size(), " counters and ", budget_, " entries; ",
              relays_doorbells() ? "the proxy relays the doorbell" : "kernels ring the NIC's doorbells",
              why_relayed_.empty() ? "" : text(", since it cannot be mapped: ", why_relayed_, cure));
}

DeviceMemory NicBackend::in_heap(Address address, u64 bytes) const {
  return {context_->spaces[kGpuHeap].base + offset_of(address), bytes, gpu_.kind, gpu_.ordinal, -1};
}

const rma::Registry::PackedKey& NicBackend::lease(int pe, u32 id, Address address, u64 bytes) {
  static constexpr rma::Registry::PackedKey kNone;
  const std::lock_guard lock(mutex_);
  if (bytes == 0) leases_.erase({pe, id});
  if (bytes == 0 || space_of(address) != kGpuHeap || leases_.size() == kMostLeases) return kNone;
  Lease lease;
  const std::string problem = attempt([&] {
    // cxi asks the GPU's runtime about the range, and a proxy thread has no context of its own accord.
    const auto entered = context_->gpu.enter_briefly();
    lease.region = queue_->register_memory(in_heap(address, bytes), true);
  });
  if (!problem.empty()) return kNone;
  lease.key.length = static_cast<u32>(lease.region->key.copy(lease.key.bytes.data(), lease.key.bytes.size()));
  return leases_.try_emplace({pe, id}, std::move(lease)).first->second.key;
}

bool NicBackend::can_do(const Program& program) const {
  const bool atomics = queue_->facts().has_atomics && gpu_.kind == DeviceMemory::Kind::host;
  const std::vector<Step> steps = context_.pieces(program, queue_->facts().largest_transfer);
  return !steps.empty() && steps.size() <= kMostPieces && steps.size() < budget_ &&
         std::ranges::all_of(
             steps,
             [&](const Step& step) {
               if (!step.is_amo()) return true;
               const bool stores = step.command.op() == Atomic::store;
               return !step.command.fetches() && (stores || (atomics && kind_of(step) != Work::Kind::write));
             });
}

void NicBackend::open_pieces(ArmedSlot& armed, const std::vector<Step>& steps) {
  const auto register_memory = [&](const DeviceMemory& memory) {
    return arming_step([&] { return locked([&] { return queue_->register_memory(memory, false); }); });
  };
  for (const Step& step : steps) {
    Piece& piece = armed.pieces.emplace_back(Piece{step, next_lease_++, nullptr, nullptr});
    const std::string key = context_->channels[0].lease(step.pe, piece.lease, step.remote, length_of(step));
    if (key.empty()) throw CannotArm("PE ", step.pe, " cannot register its memory for triggered work");
    piece.remote = locked([&] { return queue_->unpack_rkey(key); });
    if (step.is_amo()) continue;
    piece.local = register_memory(in_heap(step.local, step.amount));
    ++armed.transfers;
  }
  armed.values.resize(armed.depth * armed.entries());
  armed.values_region = register_memory(on_host(armed.values.data(), armed.values.size() * sizeof(u64)));
}

void NicBackend::close_leases(const ArmedSlot& armed) {
  for (const Piece& piece : armed.pieces) context_->channels[0].lease(piece.step.pe, piece.lease, piece.step.remote, 0);
}

std::optional<TriggerBackend::Wiring> NicBackend::arm(u32 slot, const Program& program, u64 done) {
  const std::vector<Step> steps = context_.pieces(program, queue_->facts().largest_transfer);
  const u64 entries = steps.size() + 1;
  const auto counter = static_cast<std::size_t>(std::ranges::find(taken_, false) - taken_.begin());
  // An even share of the entries, or two rounds if that is more.
  const u64 depth =
      std::min({kDeepest, std::max<u64>(2, budget_ / taken_.size() / entries), (budget_ - spent_) / entries});
  if (counter == taken_.size() || depth == 0) return std::nullopt;

  ArmedSlot armed{counter, depth, done, done, done, done, 0, 0, false, false, {}, {}, nullptr};
  try {
    open_pieces(armed, steps);
  } catch (const CannotArm&) {
    close_leases(armed);
    locked([&] { armed = {}; });
    throw;
  }
  taken_[counter] = true;
  spent_ += depth * entries;
  locked([&] {
    for (ArmedSlot& placed = armed_.emplace(slot, std::move(armed)).first->second; queue_next(slot, placed);) {
    }
  });
  return Wiring{TriggerSlot::kHasBackend, doorbells_[counter], false};
}

// Returns whether it has queued anything.
bool NicBackend::queue_next(u32 slot, ArmedSlot& armed) {
  const u64 round = armed.last_armed + 1;
  if (round > std::min(armed.reaped + armed.depth, armed.last_before_rewind())) return false;
  const u64 fired = armed.count_before(round) + 1, over = fired + armed.entries() + 1;
  u64& value = armed.values[round % armed.depth * armed.entries() + armed.next];
  Doorbells& doorbells = context_.doorbells(slot);
  Work work{Work::Kind::write,
            context_->node.my_pe(),
            armed.values_region.get(),
            reinterpret_cast<char*>(&value),
            doorbell_rkey_.get(),
            address_bits(&doorbells.done) - address_bits(context_->pinned.doorbells),
            sizeof(u64)};
  if (armed.next == armed.pieces.size()) {
    // The host reports this round itself, so no doorbell can ring while it sets the counter back.
    value = round;
    if (round != armed.last_before_rewind() && !queue_->queue(armed.counter, fired + armed.pieces.size(), over, work))
      return false;
    armed.last_armed = round;
    armed.next = 0;
    return true;
  }

  const Piece& piece = armed.pieces[armed.next];
  const Step& step = piece.step;
  value = step.value_in(round);
  work = {kind_of(step), step.pe, work.local, work.data, piece.remote.get(), 0, length_of(step)};
  if (!step.is_amo()) {
    work.local = piece.local.get();
    work.data = in_heap(step.local, step.amount).start;
  } else if (step.operand == Step::Operand::from_slot) {
    work.local = doorbell_words_.get();
    work.data = reinterpret_cast<char*>(&doorbells.operand);
  }
  const bool follows = step.is_amo() && !queue_->facts().in_order;
  if (!queue_->queue(armed.counter, fired + (follows ? armed.transfers : 0), over, work)) return false;
  ++armed.next;
  return true;
}

bool NicBackend::relay(u32 slot, ArmedSlot& armed) {
  Doorbells& doorbells = context_.doorbells(slot);
  const u64 round = std::max(observe(doorbells.passed), doorbells_[armed.counter] == 0 ? observe(doorbells.fired) : 0);
  if (round <= armed.relayed) return false;
  armed.relayed = round;
  queue_->add(armed.counter, 1);
  return true;
}

bool NicBackend::rewind(u32 slot, ArmedSlot& armed) {
  const u64 last = armed.last_before_rewind();
  if (armed.reaped + 1 != last) return false;
  const u64 count = queue_->read(armed.counter);
  if (!armed.rewinding) {
    armed.rewinding = count == armed.count_before(last) + armed.entries();
    if (armed.rewinding) queue_->reset(armed.counter);
    return armed.rewinding;
  }
  if (count != 0) return false;
  armed.rewinding = false;
  armed.origin = last;
  announce(context_.doorbells(slot).done, last);
  return true;
}

// A round's entries are free again once it is done and the provider has been polled since.
bool NicBackend::advance() {
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock) return false;
  bool moved = false;
  for (auto& [slot, armed] : armed_) {
    if (armed.retiring) continue;
    moved |= relay(slot, armed);
    const u64 done = observe(context_.doorbells(slot).done);
    if (std::exchange(armed.reaped, done) != done) queue_->reap(armed.counter);
  }
  queue_->poll();
  for (auto& [slot, armed] : armed_) {
    if (armed.retiring) continue;
    if (queue_->failures(armed.counter) != 0)
      throw Error("triggered work has failed: ", queue_->last_failure(), "; has another PE ended?");
    moved |= rewind(slot, armed);
    while (queue_next(slot, armed)) moved = true;
  }
  return moved;
}

u64 NicBackend::retire(u32 slot) {
  ArmedSlot& armed = armed_.at(slot);
  u64 expected = kCounterSpan;
  locked([&] {
    armed.retiring = true;
    const u64 done = observe(context_.doorbells(slot).done);
    expected += armed.count_before(done + 1) + (armed.last_armed - done) * armed.entries() + armed.next;
    if (armed.last_armed == armed.last_before_rewind()) --expected;
  });
  close_leases(armed);
  locked([&] { queue_->add(armed.counter, kCounterSpan); });
  const auto counts = [&](u64 goal) {
    return locked([&] { return queue_->read(armed.counter) + queue_->failures(armed.counter) == goal; });
  };
  bool over = context_.await(kTimeToRetire, [&] { return counts(expected); });
  if (over) locked([&] { queue_->reset(armed.counter); });
  over = over && context_.await(kTimeToRetire, [&] { return counts(0); });
  if (!over) context_->fail("the NIC has not ended a trigger slot's retired rounds in 30 s; has another PE ended?");

  const u64 last = armed.last_armed + 1;
  taken_[armed.counter] = false;
  spent_ -= armed.depth * armed.entries();
  locked([&] { armed_.erase(slot); });
  return last;
}

}  // namespace kshmem
