#include "initiator.hpp"

#include <algorithm>

namespace kshmem {
namespace {

constexpr u64 kLargestTransfer = 1 << 30;
constexpr u64 kLeastHostTransfer = 192 << 10;  // below this, two copies cost less than a second round trip
constexpr u32 kRecord = sizeof(wire::Record);

// The size of the next word, if a put is better sent as words. The inbox takes them much faster than a copy starts.
u32 word_size(Address to, u64 bytes) {
  if (space_of(to) != kGpuHeap || bytes > 32) return 0;
  if ((to | bytes) % 8 == 0) return 8;
  return is_word(to, bytes) ? static_cast<u32>(bytes) : 0;
}

}  // namespace

Initiator::Initiator(int n_pes, Aggregator& aggregator, CompletionTracker& tracker, CopyTracker& copier,
                     Registry& registry, RmaQueue& rma)
    : aggregator_(aggregator),
      tracker_(tracker),
      copier_(copier),
      registry_(registry),
      rma_(rma),
      peers_(static_cast<std::size_t>(n_pes)) {}

u32 Initiator::expect(int pe, Reply reply, u32 bytes) {
  if (free_tokens_.empty()) {
    free_tokens_.push_back(static_cast<u32>(pending_.size()));
    pending_.emplace_back();
  }
  const u32 token = free_tokens_.back();
  free_tokens_.pop_back();
  pending_[token] = {reply, bytes, pe, tracker_.open(), false};
  if (reply.outstanding != nullptr) ++*reply.outstanding;
  return token;
}

u64 Initiator::issue(const Operation& operation, u64 done) {
  Detour* detour = std::exchange(detour_, nullptr);
  const auto& [command, pe, remote, bytes, local, outstanding, operand, expected, keep, completion] = operation;
  u64 taken = 0;
  if (command.request() == Request::amo) {
    taken = amo(pe, command, remote, operand, expected, {local, outstanding}, keep) ? bytes : 0;
  } else if (command.request() == Request::put_symmetric) {
    taken = put(pe, remote + done, local + done, bytes - done);
  } else {
    taken = get(pe, remote + done, bytes - done, {local + done, outstanding});
  }
  detour_ = detour;
  return taken;
}

u64 Initiator::put(int pe, Address to, Local from, u64 bytes, Completion completion) {
  if (detour_ != nullptr)
    return detour_->hold({Command::of(Request::put_symmetric), pe, to, bytes, from, nullptr, 0, 0, 0, completion});
  if (const u32 size = from.on_gpu ? 0 : word_size(to, bytes); size != 0) {
    u64 value = 0;
    std::memcpy(&value, from.data, size);
    return amo(pe, Command::amo(Atomic::store, size), to, value, 0, {}, 0) ? size : 0;
  }
  if (const auto taken = try_rma(true, pe, to, {from, nullptr}, bytes)) return *taken;
  const auto piece = static_cast<u32>(std::min<u64>(bytes, wire::kMaxPayload));
  Batch* batch = aggregator_.open(pe, wire::MessageClass::requests, kRecord + wire::padded(piece));
  if (batch == nullptr) return 0;
  begin(*batch, wire::Kind::put, 0, piece, to);
  aggregator_.append_data(*batch, from, piece);
  if (from.on_gpu) read_ticket_ = batch->read_ticket;
  return piece;
}

bool Initiator::ask(wire::Kind kind, int pe, Address from, u32 bytes, Reply reply) {
  if (pending_.size() - free_tokens_.size() == kMaxPending) return false;
  Batch* batch = aggregator_.open(pe, wire::MessageClass::requests, kRecord + 8);
  if (batch == nullptr) return false;
  begin(*batch, kind, 0, bytes, from);
  batch->append(u64{expect(pe, reply, bytes)});
  return true;
}

bool Initiator::lease(int pe, u32 id, Address address, u64 bytes, Reply reply) {
  Batch* batch = aggregator_.open(pe, wire::MessageClass::requests, kRecord + 24);
  if (batch == nullptr || !ask(wire::Kind::lease, pe, address, sizeof(Registry::PackedKey), reply)) return false;
  batch->append(u64{id});
  batch->append(bytes);
  return true;
}

u64 Initiator::get(int pe, Address from, u64 bytes, Reply reply) {
  if (detour_ != nullptr)
    return detour_->hold({Command::of(Request::get_symmetric), pe, from, bytes, reply.to, reply.outstanding});
  if (const auto taken = try_rma(false, pe, from, reply, bytes)) return *taken;
  const auto piece = static_cast<u32>(std::min<u64>(bytes, wire::kMaxPayload));
  return ask(wire::Kind::get, pe, from, piece, reply) ? piece : 0;
}

// A word is left to the inbox, which stores it whole.
std::optional<u64> Initiator::try_rma(bool write, int pe, Address remote, Reply local, u64 bytes) {
  const bool on_gpu = space_of(remote) == kGpuHeap;
  if (bytes < (on_gpu ? 9 : kLeastHostTransfer) || !registered_[space_of(remote)] || local.to.on_gpu != on_gpu ||
      !aggregator_.remote(pe))
    return std::nullopt;
  const Registry::Chunk *here = on_gpu ? registry_.holding(local.to.data) : nullptr, *there = registry_.at(remote);
  if ((on_gpu && here == nullptr) || there == nullptr) return std::nullopt;

  Registry::RemoteChunk& theirs = registry_.of(pe, *there);
  if (!theirs.asked) {
    theirs.answer = std::make_unique<Registry::PackedKey>();
    theirs.asked = ask(wire::Kind::key, pe, there->address, sizeof(Registry::PackedKey),
                       {{reinterpret_cast<char*>(theirs.answer.get()), false}, &theirs.outstanding});
  }
  if (!theirs.asked || theirs.outstanding != 0 || rma_.full()) return 0;
  if (const auto key = std::move(theirs.answer); key && key->length != 0) {
    if (key->length > key->bytes.size()) wire::refuse("a key of a wrong length");
    theirs.region = aggregator_.transport()->unpack_rkey(pe, {key->bytes.data(), key->length});
  }
  if (!theirs.region) return std::nullopt;

  // The target keeps a fence among records, but cannot hold back the network.
  Peer& peer = peers_[pe];
  if (peer.epoch != epoch_ || !aggregator_.completed(pe, peer.fenced)) {
    const u32 last = aggregator_.close_batch(pe);
    if (peer.epoch != epoch_) peer.fenced = last;
  }
  const u32 after = peer.fenced;
  const u64 offset = remote - there->address;
  const u64 room = here != nullptr ? static_cast<u64>(here->start + here->bytes - local.to.data) : bytes;
  const u64 piece = std::min<u64>(
      {bytes, room, there->bytes - offset, aggregator_.transport()->largest_transfer(), kLargestTransfer});
  Batch* batch = write ? aggregator_.open(pe, wire::MessageClass::requests, kRecord) : nullptr;
  if (write && batch == nullptr) return 0;
  if (write) begin(*batch, wire::Kind::landed, 0, static_cast<u32>(piece), remote);
  peer.fenced = after;  // nothing before the fence is in that batch
  rma_.add(
      {{write, pe, here != nullptr ? here->region.get() : nullptr, local.to.data, theirs.region.get(), offset, piece},
       after,
       batch,
       local.outstanding,
       on_gpu,
       false});
  return piece;
}

void Initiator::finish(u32 token) {
  const Pending& pending = pending_[token];
  if (pending.reply.outstanding != nullptr) --*pending.reply.outstanding;
  tracker_.close(pending.tracker_id);
  free_tokens_.push_back(token);
}

// The whole batch is checked before any of it is written.
void Initiator::check(const Batch& responses) {
  for (u32 at = sizeof(wire::Header); at < responses.bytes;) {
    const wire::Decoded record = wire::decode_record({responses.data + at, responses.bytes - at});
    at += record.length;
    Pending* pending =
        record.kind == wire::Kind::reply && record.token < pending_.size() ? &pending_[record.token] : nullptr;
    if (pending == nullptr || pending->bytes > record.bytes || pending->pe != responses.pe ||
        std::exchange(pending->answered, true)) {
      throw Error("PE ", responses.pe, " sent a reply that was not asked for");
    }
  }
}

void Initiator::accept(Batch* responses) {
  check(*responses);
  Landing landing{0, responses, {}};
  for (u32 at = sizeof(wire::Header); at < responses->bytes;) {
    const wire::Decoded record = wire::decode_record({responses->data + at, responses->bytes - at});
    at += record.length;
    const Pending* pending = &pending_[record.token];
    const u32 bytes = pending->bytes;
    if (pending->reply.to.on_gpu) {
      landing.write_ticket = copier_.write(pending->reply.to.data, record.data, bytes);
      landing.tokens.push_back(record.token);
    } else {
      std::memcpy(pending->reply.to.data, record.data, bytes);
      finish(record.token);
    }
  }
  if (landing.tokens.empty()) return aggregator_.release(responses);
  landings_.push_back(std::move(landing));
}

void Initiator::advance() {
  for (; !landings_.empty() && copier_.written(landings_.front().write_ticket); landings_.pop_front()) {
    for (const u32 token : landings_.front().tokens) finish(token);
    aggregator_.release(landings_.front().batch);
  }
}

}  // namespace kshmem
