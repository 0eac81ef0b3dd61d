#include "initiator.hpp"

#include <algorithm>

namespace kshmem {
namespace {

constexpr u32 kMaxPending = 8192;
constexpr u32 kRecord = sizeof(wire::Record);

// The size of the next word, if a put is better sent as words. The inbox takes them much faster than a copy starts.
u32 word_size(Address to, u64 bytes) {
  if (space_of(to) != kGpuHeap || bytes > 32) return 0;
  if ((to | bytes) % 8 == 0) return 8;
  return is_word(to, bytes) ? static_cast<u32>(bytes) : 0;
}

}  // namespace

Initiator::Initiator(int n_pes, Carrier& carrier, Ledger& ledger, Copier& copier)
    : carrier_(carrier), ledger_(ledger), copier_(copier), epochs_(static_cast<std::size_t>(n_pes)) {}

void Initiator::begin(Batch& batch, wire::Kind kind, u32 command, u32 bytes, Address address) {
  if (std::exchange(epochs_[batch.pe], epoch_) != epoch_) command |= Command::kOrdered;
  batch.append(wire::Record{kind, static_cast<u16>(command), bytes, address});
}

u32 Initiator::expect(int pe, Reply reply, u32 bytes) {
  if (free_tokens_.empty()) {
    free_tokens_.push_back(static_cast<u32>(pending_.size()));
    pending_.emplace_back();
  }
  const u32 token = free_tokens_.back();
  free_tokens_.pop_back();
  pending_[token] = {reply, bytes, pe, ledger_.open()};
  if (reply.outstanding != nullptr) ++*reply.outstanding;
  return token;
}

u64 Initiator::put(int pe, Address to, Local from, u64 bytes) {
  if (const u32 size = from.on_gpu ? 0 : word_size(to, bytes); size != 0) {
    u64 value = 0;
    std::memcpy(&value, from.data, size);
    return word(pe, Command::word(Atomic::store, size), to, value, 0, {}, 0) ? size : 0;
  }
  const auto piece = static_cast<u32>(std::min<u64>(bytes, wire::kMaxPayload));
  Batch* batch = carrier_.open(pe, wire::Lane::requests, kRecord + wire::padded(piece));
  if (batch == nullptr) return 0;
  begin(*batch, wire::Kind::put, 0, piece, to);
  carrier_.append_data(*batch, from, piece);
  if (from.on_gpu) read_ticket_ = batch->read_ticket;
  return piece;
}

u64 Initiator::get(int pe, Address from, u64 bytes, Reply reply) {
  if (pending_.size() - free_tokens_.size() == kMaxPending) return 0;
  Batch* batch = carrier_.open(pe, wire::Lane::requests, kRecord + 8);
  if (batch == nullptr) return 0;
  const auto piece = static_cast<u32>(std::min<u64>(bytes, wire::kMaxPayload));
  begin(*batch, wire::Kind::get, 0, piece, from);
  batch->append(u64{expect(pe, reply, piece)});
  return piece;
}

bool Initiator::word(int pe, Command command, Address address, u64 operand, u64 expected, Reply reply, u32 keep) {
  if (command.fetches() && pending_.size() - free_tokens_.size() == kMaxPending) return false;
  Batch* batch = carrier_.open(pe, wire::Lane::requests, kRecord + 16);
  if (batch == nullptr) return false;
  begin(*batch, wire::Kind::word, command.bits, command.fetches() ? expect(pe, reply, keep) : 0, address);
  batch->append(operand);
  if (command.fetches()) batch->append(expected);
  return true;
}

void Initiator::finish(u32 token) {
  const Pending& pending = pending_[token];
  if (pending.reply.outstanding != nullptr) --*pending.reply.outstanding;
  ledger_.close(pending.ledger_id);
  free_tokens_.push_back(token);
}

void Initiator::accept(Batch* responses) {
  Landing landing{0, responses, {}};
  for (u32 at = sizeof(wire::Header); at < responses->bytes;) {
    const wire::Decoded record = wire::decode_record({responses->data + at, responses->bytes - at});
    at += record.length;
    Pending* pending =
        record.kind == wire::Kind::reply && record.token < pending_.size() ? &pending_[record.token] : nullptr;
    if (pending == nullptr || pending->bytes == 0 || pending->bytes > record.bytes || pending->pe != responses->pe) {
      throw Error("PE ", responses->pe, " sent a reply that was not asked for");
    }
    const u32 bytes = std::exchange(pending->bytes, 0);
    if (pending->reply.to.on_gpu) {
      landing.write_ticket = copier_.write(pending->reply.to.data, record.data, bytes);
      landing.tokens.push_back(record.token);
    } else {
      std::memcpy(pending->reply.to.data, record.data, bytes);
      finish(record.token);
    }
  }
  if (landing.tokens.empty()) return carrier_.release(responses);
  landings_.push_back(std::move(landing));
}

void Initiator::advance() {
  for (; !landings_.empty() && copier_.written(landings_.front().write_ticket); landings_.pop_front()) {
    for (const u32 token : landings_.front().tokens) finish(token);
    carrier_.release(landings_.front().batch);
  }
}

}  // namespace kshmem
