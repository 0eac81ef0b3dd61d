#include "queue.hpp"

#include "atomics.hpp"
#include "src/channel/link_monitor.hpp"

namespace kshmem::rma {
namespace {

using Kind = Transport::Transfer::Kind;

constexpr u32 kLongestChain = 16;
// Work that is due passes so much that is not.
constexpr u32 kMostPassed = 64;

bool is_atomic(const Transport::Transfer& transfer) {
  return transfer.kind != Kind::write && transfer.kind != Kind::read;
}

// These commute.
bool both_add(const Op& one, const Op& other) {
  const auto adds = [](const Op& op) {
    return op.request() == Request::amo && op.command.op() == Atomic::add && !op.command.fetches() && is_native(op);
  };
  return adds(one) && adds(other);
}

}  // namespace

void Queue::add_first_rail(Transport& endpoint) {
  rails_.push_back(&endpoint);
  traffic_.push_back({endpoint.facts().device});
}

void Queue::add_rail(std::unique_ptr<Transport> endpoint) {
  add_first_rail(*own_rails_.emplace_back(std::move(endpoint)));
}

// The standard does not order two operations on the same bytes without a fence, but the other ways do, and results
// should not depend on the way.
u64 Queue::last_clash(Peer& peer, const Op& op) {
  if (op.remote >= peer.end || op.remote + op.length() <= peer.first) return 0;
  for (u64 serial = peer.last(); serial > std::max(peer.over, peer.fence); --serial) {
    const Op& earlier = peer.at(serial).op;
    if (earlier.overlaps(op) && (earlier.writes() || op.writes()) && !both_add(earlier, op)) return serial;
  }
  return 0;
}

bool Queue::must_precede(const Op& op) {
  if (count(op.pe) == 0) return false;
  Peer& peer = peers_[op.pe];
  return op.epoch != peer.epoch || op.follows || op.command.ordered() || peer.fence > peer.over ||
         last_clash(peer, op) != 0;
}

void Queue::add(const Work& work) {
  const Op& op = work.op;
  Peer& peer = peers_[op.pe];
  if (!std::exchange(peer.listed, true)) busy_.push_back(op.pe);
  if (peer.entries.empty()) peer.first = peer.end = op.remote;
  const u64 last = peer.last();
  if (std::exchange(peer.epoch, op.epoch) != op.epoch || op.follows) peer.fence = last;
  const u64 after = std::max(peer.fence, last_clash(peer, op)), data = op.command.ordered() ? last : 0;

  Entry& entry = peer.entries.emplace_back(Entry{{EventTag::Kind::transfer}, work});
  entry.serial = last + 1;
  if (work.transfer.kind == Kind::write && work.rail == home_rail_ && rails_[work.rail]->facts().orders_writes) {
    entry.after_posted = std::max(after, data);
    entry.after_over = std::min(after, peer.unordered);
    entry.after_data = std::min(data, peer.unordered);
  } else {
    entry.after_over = after;
    entry.after_data = data;
    peer.unordered = entry.serial;
  }
  peer.first = std::min(peer.first, op.remote);
  peer.end = std::max(peer.end, op.remote + op.length());
  op.hold();
  ++count_;
}

void Queue::hold(am::Batch& batch) {
  Peer& peer = peers_[batch.pe];
  ++batch.transfers;
  peer.held.emplace_back(peer.held_through = peer.last(), &batch);
}

bool Queue::is_due(const Peer& peer, const Entry& entry) {
  return entry.after_over <= peer.over && entry.after_posted <= peer.posted && entry.after_data <= peer.data_over &&
         aggregator_.completed(entry.op.pe, entry.after_batch);
}

bool Queue::post(Peer& peer, Entry& entry, bool more) {
  entry.transfer.more = more;
  try {
    if (!rails_[entry.rail]->transfer(entry.transfer, static_cast<EventTag*>(&entry))) return false;
  } catch (const std::exception& error) {
    fail(entry, error.what());
  }
  entry.state = Entry::State::posted;
  ++peer.in_flight;
  ++in_flight_;
  while (peer.posted < peer.last() && peer.at(peer.posted + 1).state != Entry::State::waiting) ++peer.posted;
  Traffic& traffic = traffic_[entry.rail];
  ++(is_atomic(entry.transfer) ? traffic.atomics : entry.transfer.kind == Kind::write ? traffic.writes : traffic.reads);
  traffic.bytes += entry.transfer.bytes;
  return true;
}

// As with buffers, a PE gets no more room in the NIC's queues than is left.
bool Queue::post_due(Peer& peer) {
  const auto has_room = [&](u32 more) { return peer.in_flight + in_flight_ + 2 * more < kMostPosted; };
  u32 chained = 0, passed = 0;
  for (u64 serial = peer.posted + 1; serial <= peer.last() && has_room(0) && passed < kMostPassed; ++serial) {
    Entry& entry = peer.at(serial);
    if (entry.state != Entry::State::waiting) continue;
    if (!is_due(peer, entry)) {
      ++passed;
      continue;
    }
    bool more = (chained + 1) % kLongestChain != 0 && serial < peer.last() && has_room(1);
    if (more) {
      const u64 posted = std::exchange(peer.posted, serial == peer.posted + 1 ? serial : peer.posted);
      const Entry& next = peer.at(serial + 1);
      more = next.state == Entry::State::waiting && next.rail == entry.rail && !is_atomic(next.transfer) &&
             is_due(peer, next);
      peer.posted = posted;
    }
    if (!post(peer, entry, more)) break;
    ++chained;
  }
  return chained != 0;
}

bool Queue::post_all() {
  bool moved = false;
  std::erase_if(busy_, [&](int pe) {
    Peer& peer = peers_[pe];
    moved |= post_due(peer);
    peer.listed = !peer.entries.empty();
    return !peer.listed;
  });
  // So that full queues do not always favour the same PE.
  if (busy_.size() > 1 && moved) std::ranges::rotate(busy_, busy_.begin() + 1);
  return moved;
}

bool Queue::poll() {
  bool moved = false;
  for (const auto& rail : own_rails_) {
    std::array<Transport::Event, 32> events;  // NOLINT(*-member-init): filled by the call
    for (const Transport::Event& event : std::span(events).first(rail->poll(events))) {
      finish(event);
      moved = true;
    }
  }
  for (; !copying_.empty() && copier_.written(copying_.front().first); copying_.pop_front(), moved = true)
    retire(*copying_.front().second);
  return moved;
}

// Puts what has been fetched in its place. Returns false if it is still on its way there.
bool Queue::land(Entry& entry) {
  const Op& op = entry.op;
  if (op.request() == Request::put || (op.request() == Request::amo && !op.command.fetches())) return true;
  if (!entry.bounced) {
    if (op.local.on_gpu) copier_.admit_network_writes();
    return true;
  }
  const char* result = entry.transfer.data;
  if (is_atomic(entry.transfer)) result += offsetof(Transport::AtomicWords, old) + op.remote % 8;
  if (op.local.on_gpu) {
    copying_.emplace_back(copier_.write(op.local.data, result, op.length()), &entry);
    return false;
  }
  if (op.local.data != nullptr) std::memcpy(op.local.data, result, op.length());
  return true;
}

void Queue::finish(const Transport::Event& event) {
  auto& entry = *static_cast<Entry*>(static_cast<EventTag*>(event.tag));
  if (event.failure != nullptr) fail(entry, event.failure);
  Peer& peer = peers_[entry.op.pe];
  --peer.in_flight;
  --in_flight_;
  if (is_atomic(entry.transfer) &&
      retry_atomic(entry.op, *reinterpret_cast<Transport::AtomicWords*>(entry.transfer.data))) {
    entry.state = Entry::State::waiting;
    peer.posted = std::min(peer.posted, entry.serial - 1);
  } else if (land(entry)) {
    retire(entry);
  }
}

void Queue::retire(Entry& entry) {
  Peer& peer = peers_[entry.op.pe];
  if (entry.bounced) pool_->give_back(entry.transfer.data, entry.transfer.bytes, peer.buffers);
  entry.state = Entry::State::over;
  entry.op.release();
  for (; peer.data_over < peer.last(); ++peer.data_over) {
    const Entry& next = peer.at(peer.data_over + 1);
    if (next.state != Entry::State::over && !next.op.command.ordered()) break;
  }
  for (; !peer.entries.empty() && peer.entries.front().state == Entry::State::over; --count_, ++peer.over)
    peer.entries.pop_front();
  for (; !peer.held.empty() && peer.held.front().first <= peer.over; peer.held.pop_front())
    --peer.held.front().second->transfers;
}

void Queue::fail(const Entry& entry, const char* cause) const {
  const char* spaces[kSpaces] = {};
  spaces[kGlobals] = "global variables";
  spaces[kHostHeap] = "host heap";
  spaces[kGpuHeap] = "GPU heap";
  const Op& op = entry.op;
  const char* operation = is_atomic(entry.transfer) ? "an atomic on " : op.writes() ? "a write of " : "a read of ";
  fail_link(
      my_pe_, op.pe,
      text(operation, op.length(), " bytes at offset ", offset_of(op.remote), " of its ", spaces[space_of(op.remote)]),
      *rails_[entry.rail], cause);
}

}  // namespace kshmem::rma
