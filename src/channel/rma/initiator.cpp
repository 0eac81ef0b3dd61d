#include "initiator.hpp"

#include "atomics.hpp"
#include "device/abi/state.hpp"

namespace kshmem::rma {
namespace {

using Kind = Transport::Transfer::Kind;

constexpr u64 kLargestTransfer = 1 << 30;
constexpr u64 kLeastCopiedTransfer = 192 << 10;  // below this, two copies cost less than a second round trip
constexpr u64 kSmall = BouncePool::kBytes.front();
constexpr u64 kLeastStripe = 64 << 10, kLargestStripe = 1 << 20;
// A PE gets no more entries than are left of these. Small operations beyond that are a flood, and gather in batches.
constexpr std::size_t kEntries = 2048;
constexpr std::size_t kMostOthersForPe = 128;
constexpr std::chrono::milliseconds kBetweenSignsOfWork{2};  // a waiting thread begins to sleep after 5

bool is_load_or_store(const Op& amo) { return amo.command.op() == Atomic::load || amo.command.op() == Atomic::store; }

// A word is left to the target, which stores it whole.
bool is_large(const Op& op) {
  const bool on_gpu = space_of(op.remote) == kGpuHeap;
  return op.bytes >= (on_gpu ? sizeof(u64) + 1 : kLeastCopiedTransfer) && op.local.on_gpu == on_gpu && !op.transient;
}

// The runtime changes its own part of the GPU heap in several steps, and counts on their order.
bool is_in_control_block(const Op& op) { return op.remote - make_address(kGpuHeap, 0) < sizeof(Control); }

}  // namespace

void Initiator::open_bounce_buffers() {
  const std::span<char> memory = queue_.open_pool().memory();
  Regions regions({memory.data(), memory.size(), DeviceMemory::Kind::host, 0, -1});
  registry_.add(queue_.rails(), regions);
  pool_ = registry_.holding(memory.data());
}

void Initiator::use_for(u32 space, Use use) {
  uses_[space] = use;
  in_use_ = std::ranges::count(uses_, Use::none) != kSpaces;
}

// A batch leaves only once the earlier work for its PE is over, so a record needs no more than the target gives it.
std::optional<bool> Initiator::by_message(const Op& op, bool needed) {
  if (!queue_.holds_batches(op.pe)) {
    am::Batch* batch = aggregator_.open(op.pe, wire::MessageClass::requests, sizeof(wire::Record) + 24);
    if (batch == nullptr) return false;
    queue_.hold(*batch);
  }
  if (pool_ != nullptr) {
    peers_[op.pe].needs_noting |= needed;
    message_count_ += aggregator_.remote(op.pe) ? 1 : 0;
  }
  return std::nullopt;
}

bool Initiator::awaits_needed_batch(int pe) {
  Peer& peer = peers_[pe];
  if (std::exchange(peer.needs_noting, false)) peer.needed_batch = aggregator_.last_batch(pe);
  return !aggregator_.completed(pe, peer.needed_batch);
}

bool Initiator::has_room(int pe) {
  const std::size_t count = queue_.count(pe);
  return count == 0 || (count < kMostOthersForPe && count + queue_.count() < kEntries);
}

u32 Initiator::batch_before(const Op& op) {
  if (aggregator_.unacknowledged(op.pe) == 0) return aggregator_.last_batch(op.pe);
  return op.command.ordered() ? aggregator_.close_batch(op.pe) : messages_.last_batch_before(op);
}

// A large transfer takes the rails in turn.
u32 Initiator::rail_for(u64& piece) {
  const std::size_t rails = queue_.rails().size();
  if (rails == 1 || piece < kLeastStripe) return queue_.home_rail();
  if (piece >= 2 * kLeastStripe)
    piece = std::clamp(round_up<u64>(piece / rails, kLeastStripe), kLeastStripe, kLargestStripe);
  return next_rail_ = (next_rail_ + 1) % rails;
}

Queue::Work Initiator::work_for(const Op& op, u64 bytes, Registry::Range& chunk, u32 rail, u32 after_batch) {
  Queue::Work work{{op.writes() ? Kind::write : Kind::read, op.pe, nullptr, op.local.data,
                    chunk.rkey(*queue_.rails()[rail], rail, op.pe), op.remote - chunk.address, bytes},
                   op,
                   rail,
                   after_batch,
                   false};
  work.op.bytes = bytes;
  return work;
}

// A NIC's atomics are atomic only with that NIC's, so they all take the first rail.
bool Initiator::issue_bounced(Op& op, Registry::Range& chunk, u32 after_batch, bool as_atomic) {
  const bool amo = op.request() == Request::amo;
  const u64 piece =
      std::min({op.length(), chunk.memory.bytes - (op.remote - chunk.address), BouncePool::kBytes.back()});
  char* buffer = queue_.take_buffer(op.pe, piece);
  if (buffer == nullptr) return false;
  u64 stripe = piece;
  Queue::Work work = work_for(op, piece, chunk, as_atomic ? 0 : rail_for(stripe), after_batch);
  work.bounced = true;
  work.transfer.local = pool_->rails[work.rail].region.get();
  work.transfer.data = buffer;
  if (as_atomic) {
    work.transfer.kind = begin_atomic(op, *new (buffer) Transport::AtomicWords{});
    work.transfer.offset -= op.remote % sizeof(u64);
    work.transfer.bytes = sizeof(u64);
  } else if (amo && op.writes()) {
    std::memcpy(buffer, &op.operand, piece);
  } else if (op.writes()) {
    std::memcpy(buffer, op.local.data, piece);
    work.op.local_done = nullptr;
  }
  queue_.add(work);
  if (!amo) op.advance(piece);
  op.follows = false;
  return true;
}

// The target's CPU carries out these transfers when it polls, but hears nothing of them, and so would take to sleeping.
// An empty batch now and then prevents that.
void Initiator::keep_awake(int pe) {
  const Clock::time_point now = Clock::now();
  Clock::time_point& told = peers_[pe].kept_awake;
  if (now - told > kBetweenSignsOfWork && aggregator_.open(pe, wire::MessageClass::responses, 0) != nullptr) told = now;
}

// `local` is null where the transport takes any memory.
bool Initiator::issue_in_place(Op& op, Registry::Range& chunk, const Registry::Range* local) {
  if (!has_room(op.pe)) return false;
  u64 piece = std::min({op.bytes, chunk.memory.bytes - (op.remote - chunk.address), kLargestTransfer,
                        local != nullptr ? local->room_after(op.local.data) : op.bytes});
  const u32 rail = rail_for(piece);
  piece = std::min<u64>(piece, queue_.rails()[rail]->facts().largest_transfer);
  Queue::Work work = work_for(op, piece, chunk, rail, batch_before(op));
  if (local != nullptr) work.transfer.local = local->rails[rail].region.get();

  const bool announced = op.writes() && space_of(op.remote) == kGpuHeap && uses_[kGpuHeap] == Use::large;
  am::Batch* announcement = announced ? messages_.announce_write(op, piece) : nullptr;
  if (announced && announcement == nullptr) return false;
  queue_.add(work);
  if (announced) {
    queue_.hold(*announcement);
    by_message(op, true);
  }
  if (space_of(op.remote) != kGpuHeap && uses_[space_of(op.remote)] == Use::large) keep_awake(op.pe);
  op.advance(piece);
  op.follows = false;
  return true;
}

std::optional<bool> Initiator::issue_large(Op& op, Registry::Range& chunk) {
  if (!op.local.on_gpu) return issue_in_place(op, chunk, nullptr);
  const Registry::Range* local = registry_.holding(op.local.data);
  return local != nullptr && reaches(*local, op.bytes) ? issue_in_place(op, chunk, local) : by_message(op, true);
}

bool Initiator::reaches(const Registry::Range& local, u64 bytes) const {
  return local.memory.kind == DeviceMemory::Kind::host || bytes >= queue_.rails()[0]->facts().least_gpu_transfer;
}

// Behind a batch that has to go anyway, it is quicker in a batch too. That must not keep itself going, so behind any
// other it waits.
std::optional<bool> Initiator::issue_small(Op& op, Registry::Range& chunk) {
  Peer& peer = peers_[op.pe];
  const bool batches = aggregator_.unacknowledged(op.pe) != 0;
  peer.flooded = (peer.flooded && batches) || queue_.count(op.pe) + queue_.count() >= kEntries;
  if (peer.flooded || (batches && awaits_needed_batch(op.pe))) return by_message(op, false);
  if (issue_bounced(op, chunk, batches ? aggregator_.close_batch(op.pe) : aggregator_.last_batch(op.pe), false))
    return true;
  peer.flooded = true;
  return by_message(op, false);
}

std::optional<bool> Initiator::issue(Op& op) {
  const bool amo = op.request() == Request::amo;
  const Use use = uses_[space_of(op.remote)];
  if (amo && hinted_.contains(op.remote)) {
    // A signal that sets stays a write, which can follow its data without waiting.
    const bool plain =
        is_load_or_store(op) && (!op.writes() || op.command.ordered() || op.command.size() < sizeof(u32));
    return has_room(op.pe) && issue_bounced(op, *registry_.at(op.remote), batch_before(op), !plain);
  }
  const bool suits = use == Use::all ? !amo || is_load_or_store(op) : use == Use::large && is_large(op);
  if (!suits || !aggregator_.remote(op.pe)) return by_message(op, true);
  Registry::Range* chunk = is_in_control_block(op) ? nullptr : registry_.at(op.remote);
  if (chunk == nullptr) return by_message(op, true);
  if (use == Use::large) return issue_large(op, *chunk);

  const bool on_gpu = op.local.on_gpu && (!amo || op.command.fetches());
  if (!on_gpu && op.length() <= kSmall) return issue_small(op, *chunk);
  const Registry::Range* local = amo || op.transient ? nullptr : registry_.holding(op.local.data);
  if (local == nullptr)
    return on_gpu ? by_message(op, true) : has_room(op.pe) && issue_bounced(op, *chunk, batch_before(op), false);
  return reaches(*local, op.bytes) ? issue_in_place(op, *chunk, local) : by_message(op, true);
}

bool Initiator::wants_words_of(const Op& run) {
  if (!hinted_.empty()) return true;
  return uses_[kGpuHeap] == Use::all && is_load_or_store(run) && aggregator_.remote(run.pe) &&
         !(peers_[run.pe].flooded && aggregator_.unacknowledged(run.pe) != 0);
}

bool Initiator::make_way_for_run(const Op& run, u32 words) {
  if (by_message(run, !is_load_or_store(run)).has_value()) return false;
  if (pool_ != nullptr && aggregator_.remote(run.pe)) message_count_ += words - 1;
  return true;
}

void Initiator::connect(int pe, Address word, bool atomics, CompletionCounter& done) {
  Op get{Command::of(Request::get), pe, word, {}, sizeof(u64)};
  get.remote_done = &done;
  for (u32 rail = 0; rail < queue_.rails().size(); ++rail) {
    Queue::Work work = work_for(get, get.bytes, *registry_.at(word), rail, aggregator_.last_batch(pe));
    work.bounced = true;
    work.transfer.local = pool_->rails[rail].region.get();
    work.transfer.data = queue_.take_buffer(pe, get.bytes);
    queue_.add(work);
  }
  Op add{Command::amo(Atomic::add, sizeof(u64)), pe, word};
  add.remote_done = &done;
  if (atomics) issue_bounced(add, *registry_.at(word), aggregator_.last_batch(pe), true);
}

}  // namespace kshmem::rma
