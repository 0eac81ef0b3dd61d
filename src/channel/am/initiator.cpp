#include "initiator.hpp"

namespace kshmem::am {
namespace {

constexpr u32 kRecord = sizeof(wire::Record);

// The size of the next word, if a put is better sent as words. The inbox takes them much faster than a copy starts.
u32 word_size(const Op& put) {
  if (put.local.on_gpu || space_of(put.remote) != kGpuHeap || put.bytes > 32) return 0;
  if ((put.remote | put.bytes) % 8 == 0) return 8;
  return is_word(put.remote, put.bytes) ? static_cast<u32>(put.bytes) : 0;
}

// The first piece has put the rest in their place.
bool issued(Op& op, u64 bytes) {
  op.advance(bytes);
  op.follows = false;
  return true;
}

}  // namespace

u32 Initiator::expect(const Op& op, u64 bytes) {
  if (free_tokens_.empty()) {
    free_tokens_.push_back(static_cast<u32>(pending_.size()));
    pending_.emplace_back();
  }
  const u32 token = free_tokens_.back();
  free_tokens_.pop_back();
  pending_[token] = {op, static_cast<u32>(bytes), static_cast<u32>(bytes)};
  pending_[token].op.bytes = bytes;
  op.hold();
  ++peers_[op.pe].replies;
  return token;
}

bool Initiator::run(const Op& op, const WordRun& words) {
  const bool fetches = op.command.fetches();
  if (fetches && !may_ask(op.pe)) return false;
  Batch* batch = aggregator_.open(op.pe, wire::MessageClass::requests, kRecord + 8 + words.bytes());
  if (batch == nullptr) return false;
  begin(*batch, op, wire::Kind::run, op.command.bits & wire::kCommandBits, words.count);
  batch->append(u64{fetches ? expect(op, op.bytes) : 0});
  aggregator_.append_data(*batch, {const_cast<char*>(words.numbers), false}, words.bytes());
  return true;
}

bool Initiator::put(Op& op) {
  if (const u32 size = word_size(op); size != 0) {
    Op word = op;
    word.command = Command::put_scalar(size);
    word.operand = 0;
    std::memcpy(&word.operand, op.local.data, size);
    return amo(word) && issued(op, size);
  }
  // The first batches of a stream are smaller, so that the copies at both ends overlap the transport's sooner.
  const bool starts = op.local.on_gpu && op.bytes > wire::kMaxPayload * 3 / 4 && aggregator_.unacknowledged(op.pe) < 2;
  auto piece = static_cast<u32>(std::min<u64>(op.bytes, wire::kMaxPayload / (starts ? 2 : 1)));
  Batch* batch = aggregator_.open_for_data(op.pe, wire::MessageClass::requests, piece);
  if (batch == nullptr) return false;
  begin(*batch, op, wire::Kind::put, 0, piece);
  aggregator_.append_data(*batch, op.local, piece, op.local_done);
  if (starts) aggregator_.close_batch(op.pe);
  return issued(op, piece);
}

// The batch has room for two more words.
Batch* Initiator::ask(wire::Kind kind, const Op& op, u32 bytes) {
  Batch* batch = may_ask(op.pe) ? aggregator_.open(op.pe, wire::MessageClass::requests, kRecord + 24) : nullptr;
  if (batch == nullptr) return nullptr;
  begin(*batch, op, kind, 0, bytes);
  batch->append(u64{expect(op, bytes)});
  return batch;
}

bool Initiator::get(Op& op) {
  const auto piece = static_cast<u32>(std::min<u64>(op.bytes, wire::kMaxPayload));
  return ask(wire::Kind::get, op, piece) != nullptr && issued(op, piece);
}

bool Initiator::ask_for_lease(const Op& op) {
  Batch* batch = ask(wire::Kind::lease, op, static_cast<u32>(op.bytes));
  if (batch != nullptr) {
    batch->append(op.operand);
    batch->append(op.expected);
  }
  return batch != nullptr;
}

Batch* Initiator::announce_write(const Op& op, u64 bytes) {
  const u32 fenced = last_batch_before(op);
  Batch* batch = aggregator_.open(op.pe, wire::MessageClass::requests, kRecord);
  if (batch == nullptr) return nullptr;
  begin(*batch, op, wire::Kind::landed, 0, static_cast<u32>(bytes));
  peers_[op.pe].fenced = fenced;  // nothing before the fence is in this batch
  return batch;
}

u32 Initiator::last_batch_before(const Op& op) {
  Peer& peer = peers_[op.pe];
  const bool behind_fence = peer.epoch != op.epoch || op.follows;
  if (behind_fence || !aggregator_.completed(op.pe, peer.fenced)) {
    const u32 last = aggregator_.close_batch(op.pe);
    if (behind_fence) peer.fenced = last;
  }
  return peer.fenced;
}

inline void Initiator::finish(u32 token, u32 bytes) {
  Pending& pending = pending_[token];
  pending.unwritten -= bytes;
  if (pending.unwritten != 0) return;
  --peers_[pending.op.pe].replies;
  free_tokens_.push_back(token);
  pending.op.release();
}

// The whole batch is checked before any of it is written.
void Initiator::check(const Batch& responses) {
  for (u32 at = sizeof(wire::Header); at < responses.bytes;) {
    if (responses.bytes - at < sizeof(wire::Reply)) wire::refuse("it ends within a record");
    const wire::Reply reply = wire::Reply::at(responses.data + at);
    const u32 bytes = reply.record.bytes;
    Pending* pending =
        reply.record.kind == wire::Kind::reply && reply.token() < pending_.size() ? &pending_[reply.token()] : nullptr;
    if (pending == nullptr || pending->op.pe != responses.pe || bytes == 0 || bytes > pending->unannounced ||
        !fits(reply.offset(), bytes, pending->op.bytes)) {
      throw Error("PE ", responses.pe, " sent a reply that was not asked for");
    }
    if (responses.bytes - at < reply.length()) wire::refuse("it ends within a record's data");
    pending->unannounced -= bytes;
    __builtin_prefetch(responses.data + std::min(at + 6 * reply.length(), responses.bytes));
    at += reply.length();
  }
}

void Initiator::accept(Batch* responses) {
  check(*responses);
  Landing landing{0, responses, {}};
  for (u32 at = sizeof(wire::Header); at < responses->bytes;) {
    const wire::Reply reply = wire::Reply::at(responses->data + at);
    const char* data = responses->data + at + sizeof(reply);
    const u32 bytes = reply.record.bytes;
    at += reply.length();
    const Local to = pending_[reply.token()].op.local + reply.offset();
    if (to.on_gpu) {
      landing.write_ticket = copier_.write(to.data, data, bytes);
      landing.pieces.emplace_back(reply.token(), bytes);
    } else {
      std::memcpy(to.data, data, bytes);
      finish(reply.token(), bytes);
    }
  }
  if (landing.pieces.empty()) return aggregator_.release(responses);
  landings_.push_back(std::move(landing));
}

void Initiator::advance() {
  for (; !landings_.empty() && copier_.written(landings_.front().write_ticket); landings_.pop_front()) {
    for (const auto& [token, bytes] : landings_.front().pieces) finish(token, bytes);
    aggregator_.release(landings_.front().batch);
  }
}

}  // namespace kshmem::am
