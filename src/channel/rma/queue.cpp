#include "queue.hpp"

#include "src/channel/link_monitor.hpp"

namespace kshmem::rma {
namespace {

constexpr u64 kLargestTransfer = 1 << 30;
constexpr u64 kLeastHostTransfer = 192 << 10;  // below this, two copies cost less than a second round trip

}  // namespace

// Returns whether the key is there yet, or nothing if the PE has none.
std::optional<bool> Queue::fetch_key(const Op& op, const Registry::Chunk& chunk, Registry::RemoteChunk& theirs) {
  if (!theirs.asked) {
    theirs.answer = std::make_unique<Registry::PackedKey>();
    Op question{Command::of(Request::get),
                op.pe,
                chunk.address,
                {reinterpret_cast<char*>(theirs.answer.get()), false},
                sizeof(Registry::PackedKey)};
    question.local_done = &theirs.answered;
    question.remote_done = op.remote_done;
    question.epoch = op.epoch;
    theirs.asked = initiator_.ask_for_key(wire::Kind::key, question);
  }
  if (!theirs.asked || !theirs.answered.done()) return false;
  if (const auto key = std::move(theirs.answer); key && key->length != 0)
    theirs.region = aggregator_.transport()->unpack_rkey(op.pe, key->view());
  return theirs.region ? std::optional(true) : std::nullopt;
}

// A word is left to the inbox, which stores it whole.
std::optional<bool> Queue::issue_registered(Op& op) {
  const bool on_gpu = space_of(op.remote) == kGpuHeap, write = op.request() == Request::put;
  if (op.bytes < (on_gpu ? 9 : kLeastHostTransfer) || op.local.on_gpu != on_gpu || op.transient ||
      !aggregator_.remote(op.pe))
    return std::nullopt;
  const Registry::Chunk *here = on_gpu ? registry_.holding(op.local.data) : nullptr, *there = registry_.at(op.remote);
  if ((on_gpu && here == nullptr) || there == nullptr) return std::nullopt;
  Registry::RemoteChunk& theirs = registry_.of(op.pe, *there);
  if (const std::optional<bool> has_key = fetch_key(op, *there, theirs); has_key != true) return has_key;
  // As with buffers, a PE gets no more entries than are left.
  if (peers_[op.pe].transfers + entries_.size() >= kMostTransfers) return false;

  const u32 after = initiator_.last_batch_before(op);
  const u64 offset = op.remote - there->address;
  const u64 room = here != nullptr ? static_cast<u64>(here->start + here->bytes - op.local.data) : op.bytes;
  const u64 piece = std::min<u64>(
      {op.bytes, room, there->bytes - offset, aggregator_.transport()->largest_transfer(), kLargestTransfer});
  am::Batch* batch = write ? initiator_.announce_write(op, piece) : nullptr;
  if (write && batch == nullptr) return false;
  const Transport::Transfer transfer{
      write, op.pe, here != nullptr ? here->region.get() : nullptr, op.local.data, theirs.region.get(), offset, piece};
  add({{EventTag::Kind::transfer}, transfer, op, after, batch, false, false});
  op.advance(piece);
  return true;
}

void Queue::start_trial(const Transport::Transfer& transfer, bool on_gpu, CompletionCounter& done) {
  Op op{Command::of(transfer.write ? Request::put : Request::get), transfer.pe, 0, {transfer.data, on_gpu}};
  op.local_done = &done;
  add({{EventTag::Kind::transfer}, transfer, op, aggregator_.close_batch(transfer.pe), nullptr, true, false});
}

void Queue::add(const Entry& entry) {
  if (entry.batch != nullptr) ++entry.batch->transfers;
  entry.op.hold();
  ++peers_[entry.op.pe].transfers;
  entries_.push_back(entry);
}

bool Queue::advance() {
  bool moved = false;
  ++round_;
  for (Entry& entry : entries_) {
    if (entry.started || !aggregator_.completed(entry.op.pe, entry.after)) continue;
    Peer& peer = peers_[entry.op.pe];
    if (peer.refused_in == round_) continue;
    try {
      entry.started = aggregator_.transport()->transfer(entry.transfer, static_cast<EventTag*>(&entry));
    } catch (const std::exception& error) {
      finish({static_cast<EventTag*>(&entry), 0, error.what()});
      return true;
    }
    if (!entry.started) peer.refused_in = round_;
    moved |= entry.started;
  }
  return moved;
}

void Queue::finish(const Transport::Event& event) {
  const auto* entry = static_cast<const Entry*>(static_cast<const EventTag*>(event.tag));
  const bool write = entry->transfer.write;
  if (event.failure != nullptr && !entry->trial) {
    fail_link(my_pe_, entry->op.pe, write ? "a write" : "a read", *aggregator_.transport(), event.failure);
  }
  if (event.failure != nullptr) trial_failure_ = event.failure;
  if (entry->op.local.on_gpu && !write && event.failure == nullptr) {
    const auto admit = [&] { copier_.admit_network_writes(); };
    if (entry->trial) {
      trial_failure_ = attempt(admit);
    } else {
      admit();
    }
  }
  if (entry->batch != nullptr) --entry->batch->transfers;
  --peers_[entry->op.pe].transfers;
  entry->op.release();
  entries_.remove_if([&](const Entry& other) { return &other == entry; });
}

}  // namespace kshmem::rma
