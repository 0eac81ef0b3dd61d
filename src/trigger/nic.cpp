#include "nic.hpp"

#include <algorithm>

namespace kshmem {
namespace {

using Work = DeferredQueue::Work;

// A counter is set back to 0 before it passes this. That is far below any provider's width, so every long job tries it.
constexpr u64 kCounterSpan = 1 << 14;
constexpr u64 kDeepest = 16;
constexpr std::size_t kMostPieces = 256, kMostLeases = 1 << 14;

Work::Kind kind_of(const Step& step) {
  if (!step.is_word()) return step.is_get() ? Work::Kind::read : Work::Kind::write;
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

u64 NicEngine::Track::last_before_rewind() const { return origin + kCounterSpan / (entries() + 1); }

NicEngine::NicEngine(const Site& site, std::unique_ptr<DeferredQueue> queue)
    : site_(site),
      gpu_(site->gpu.facts()),
      queue_(std::move(queue)),
      bells_(queue_->expose(on_host(site->pinned.bells, sizeof(Pinned::bells)), true)),
      bells_from_afar_(queue_->reach(bells_->key)),
      taken_(queue_->facts().counters),
      budget_(queue_->facts().entries / static_cast<u64>(site->node.pes_on_host())) {
  if (!gpu_.sees_network_writes)
    throw Error("this GPU's kernels see a NIC's writes only after the host has flushed them");
  for (std::size_t counter = 0; counter < taken_.size(); ++counter) {
    const std::span<char> page = queue_->doorbell(counter);
    doorbells_.push_back(page.empty() ? 0 : address_bits(site->gpu.map_doorbell(page.data(), page.size())));
    if (!page.empty()) pages_.emplace_back(page.data(), Unmap{&site->gpu});
  }
}

std::string NicEngine::description() const {
  return text(queue_->facts().description, ", with ", taken_.size(), " counters and ", budget_, " entries; ",
              pages_.empty() ? "the proxy relays the bell" : "kernels ring the NIC's doorbells");
}

DeviceMemory NicEngine::in_heap(Address address, u64 bytes) const {
  return {site_->spaces[kGpuHeap].base + offset_of(address), bytes, gpu_.kind, gpu_.ordinal, -1};
}

const Registry::PackedKey& NicEngine::lease(int pe, u32 id, Address address, u64 bytes) {
  static constexpr Registry::PackedKey kNone;
  if (bytes == 0) leases_.erase({pe, id});
  if (bytes == 0 || space_of(address) != kGpuHeap || leases_.size() == kMostLeases) return kNone;
  Lease lease;
  if (!attempt([&] { lease.region = queue_->expose(in_heap(address, bytes), true); }).empty()) return kNone;
  lease.key.length = static_cast<u32>(lease.region->key.copy(lease.key.bytes.data(), lease.key.bytes.size()));
  return leases_.try_emplace({pe, id}, std::move(lease)).first->second.key;
}

bool NicEngine::can_do(const Program& program) const {
  const bool atomics = queue_->facts().has_atomics && gpu_.kind == DeviceMemory::Kind::host;
  const std::vector<Step> steps = site_.pieces(program, queue_->facts().largest_transfer);
  return !steps.empty() && steps.size() <= kMostPieces && steps.size() < budget_ &&
         std::ranges::all_of(
             steps,
             [&](const Step& step) {
               if (!step.is_word()) return true;
               const bool stores = step.command.op() == Atomic::store;
               return !step.command.fetches() && (stores || (atomics && kind_of(step) != Work::Kind::write));
             });
}

// Returns false if a PE has refused.
bool NicEngine::open_pieces(Track& track, const std::vector<Step>& steps) {
  for (const Step& step : steps) {
    Piece& piece = track.pieces.emplace_back(Piece{step, next_lease_++, nullptr, nullptr});
    const std::string key = site_->engine.lease(step.pe, piece.lease, step.far, length_of(step));
    if (key.empty()) return false;
    site_->engine.exclusively([&] {
      piece.far = queue_->reach(key);
      if (!step.is_word()) piece.near = queue_->expose(in_heap(step.near, step.amount), false);
    });
    if (!step.is_word()) ++track.transfers;
  }
  track.values.resize(track.depth * track.entries());
  site_->engine.exclusively([&] {
    track.values_region = queue_->expose(on_host(track.values.data(), track.values.size() * sizeof(u64)), false);
  });
  return true;
}

void NicEngine::close_leases(const Track& track) {
  for (const Piece& piece : track.pieces) site_->engine.lease(piece.step.pe, piece.lease, piece.step.far, 0);
}

std::optional<TriggerEngine::Wiring> NicEngine::arm(u32 lane, const Program& program, u64 done) {
  const std::vector<Step> steps = site_.pieces(program, queue_->facts().largest_transfer);
  const u64 entries = steps.size() + 1;
  const auto counter = static_cast<std::size_t>(std::ranges::find(taken_, false) - taken_.begin());
  // An even share of the entries, or two rounds if that is more.
  const u64 depth =
      std::min({kDeepest, std::max<u64>(2, budget_ / taken_.size() / entries), (budget_ - spent_) / entries});
  if (counter == taken_.size() || depth == 0) return std::nullopt;

  Track track{counter, depth, done, done, done, done, 0, 0, false, false, {}, {}, nullptr};
  bool opened = false;
  const std::string problem = attempt([&] { opened = open_pieces(track, steps); });
  if (!opened) {
    close_leases(track);
    site_->engine.exclusively([&] { track = {}; });
    throw Error(problem.empty() ? "a PE cannot register its memory for triggered work" : problem);
  }
  taken_[counter] = true;
  spent_ += depth * entries;
  site_->engine.exclusively([&] {
    for (Track& armed = tracks_.emplace(lane, std::move(track)).first->second; queue_next(lane, armed);) {
    }
  });
  return Wiring{Lane::kHasEngine, doorbells_[counter], false};
}

// Returns whether it has queued anything.
bool NicEngine::queue_next(u32 lane, Track& track) {
  const u64 round = track.armed + 1;
  if (round > std::min(track.reaped + track.depth, track.last_before_rewind())) return false;
  const u64 rung = track.count_before(round) + 1, over = rung + track.entries() + 1;
  u64& value = track.values[round % track.depth * track.entries() + track.next];
  Bells& bells = site_.bells(lane);
  Work work{Work::Kind::write,
            site_->node.my_pe(),
            track.values_region.get(),
            reinterpret_cast<char*>(&value),
            bells_from_afar_.get(),
            address_bits(&bells.done) - address_bits(site_->pinned.bells),
            sizeof(u64)};
  if (track.next == track.pieces.size()) {
    // The host reports this round itself, so no bell can ring while it sets the counter back.
    value = round;
    if (round != track.last_before_rewind() && !queue_->queue(track.counter, rung + track.pieces.size(), over, work))
      return false;
    track.armed = round;
    track.next = 0;
    return true;
  }

  const Piece& piece = track.pieces[track.next];
  const Step& step = piece.step;
  value = step.value_in(round);
  work = {kind_of(step), step.pe, work.near, work.data, piece.far.get(), 0, length_of(step)};
  if (!step.is_word()) {
    work.near = piece.near.get();
    work.data = in_heap(step.near, step.amount).start;
  } else if (step.operand == Step::Operand::from_lane) {
    work.near = bells_.get();
    work.data = reinterpret_cast<char*>(&bells.operand);
  }
  const bool follows = step.is_word() && !queue_->facts().in_order;
  if (!queue_->queue(track.counter, rung + (follows ? track.transfers : 0), over, work)) return false;
  ++track.next;
  return true;
}

bool NicEngine::relay(u32 lane, Track& track) {
  Bells& bells = site_.bells(lane);
  const u64 round = std::max(bells.passed, doorbells_[track.counter] == 0 ? observe(bells.rung) : 0);
  if (round <= track.relayed) return false;
  track.relayed = round;
  queue_->add(track.counter, 1);
  return true;
}

bool NicEngine::rewind(u32 lane, Track& track) {
  const u64 last = track.last_before_rewind();
  if (track.reaped + 1 != last) return false;
  const u64 count = queue_->read(track.counter);
  if (!track.rewinding) {
    track.rewinding = count == track.count_before(last) + track.entries();
    if (track.rewinding) queue_->reset(track.counter);
    return track.rewinding;
  }
  if (count != 0) return false;
  track.rewinding = false;
  track.origin = last;
  announce(site_.bells(lane).done, last);
  return true;
}

// A round's entries are free again once it is done and the provider has been polled since.
bool NicEngine::advance() {
  bool moved = false;
  for (auto& [lane, track] : tracks_) {
    if (track.retiring) continue;
    moved |= relay(lane, track);
    const u64 done = observe(site_.bells(lane).done);
    if (std::exchange(track.reaped, done) != done) queue_->reap(track.counter);
  }
  queue_->poll();
  for (auto& [lane, track] : tracks_) {
    if (track.retiring) continue;
    if (queue_->failures(track.counter) != 0)
      throw Error("triggered work has failed: ", queue_->last_failure(), "; has another PE ended?");
    moved |= rewind(lane, track);
    while (queue_next(lane, track)) moved = true;
  }
  return moved;
}

u64 NicEngine::retire(u32 lane) {
  Track& track = tracks_.at(lane);
  u64 expected = kCounterSpan;
  site_->engine.exclusively([&] {
    track.retiring = true;
    const u64 done = observe(site_.bells(lane).done);
    expected += track.count_before(done + 1) + (track.armed - done) * track.entries() + track.next;
    if (track.armed == track.last_before_rewind()) --expected;
  });
  close_leases(track);
  site_->engine.exclusively([&] { queue_->add(track.counter, kCounterSpan); });
  const auto counts = [&](u64 goal) {
    bool reached = false;
    site_->engine.exclusively([&] { reached = queue_->read(track.counter) + queue_->failures(track.counter) == goal; });
    return reached;
  };
  bool over = site_.await(kTimeToRetire, [&] { return counts(expected); });
  if (over) site_->engine.exclusively([&] { queue_->reset(track.counter); });
  over = over && site_.await(kTimeToRetire, [&] { return counts(0); });
  if (!over) site_->fail("the NIC has not ended a lane's retired rounds in 30 s; has another PE ended?");

  const u64 last = track.armed + 1;
  taken_[track.counter] = false;
  spent_ -= track.depth * track.entries();
  site_->engine.exclusively([&] { tracks_.erase(lane); });
  return last;
}

}  // namespace kshmem
