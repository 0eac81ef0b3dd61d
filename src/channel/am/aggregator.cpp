#include "aggregator.hpp"

namespace kshmem::am {
namespace {

using wire::MessageClass;

// Unacknowledged batches to one PE. It bounds what a receiver's provider may have to buffer.
constexpr u32 kWindow = 32;
// Requests may be waiting for another PE's acknowledgement, and that for ours, so they leave some buffers free.
constexpr u32 kForResponses = 4;
constexpr u32 kPrefetchBytes = 2048;
constexpr u32 kSmallRoom = BufferPool::kSmallBytes - sizeof(wire::Header);

}  // namespace

Aggregator::Aggregator(int my_pe, int n_pes, BufferPool& pool, CopyTracker& copier)
    : my_pe_(my_pe),
      n_pes_(n_pes),
      pool_(pool),
      copier_(copier),
      remote_(static_cast<std::size_t>(n_pes)),
      links_(n_pes) {}

void Aggregator::set_transport(std::unique_ptr<Transport> transport) {
  transport_ = std::move(transport);
  // The kernel's copies pin each page. It is only a hint.
  madvise(pool_.memory().data(), pool_.memory().size(), MADV_HUGEPAGE);
}

Aggregator::Link& Aggregator::touch(int pe) {
  Link& link = links_[pe];
  if (!std::exchange(link.touched, true)) touched_.push_back(pe);
  return link;
}

// A batch starts small, unless it follows one that has filled up.
Batch* Aggregator::open_another(int pe, MessageClass kind, u32 bytes) {
  Link& link = touch(pe);
  const bool request = kind == MessageClass::requests;
  const bool streams =
      link.open[static_cast<u32>(kind)] != nullptr || (request && link.unacknowledged() >= kWindow / 4);
  close(link, kind);
  if (request && link.unacknowledged() >= kWindow) return nullptr;
  Batch* batch =
      streams || bytes > kSmallRoom ? pool_.take(BufferPool::kLarge, link.held[BufferPool::kLarge]) : nullptr;
  // Small ones would use up the window while a large one is about to come back.
  if (batch == nullptr && request && streams && link.held[BufferPool::kLarge] != 0) return nullptr;
  if (batch == nullptr && bytes <= kSmallRoom) {
    const u32 held = link.held[BufferPool::kSmall];
    batch = request ? pool_.take(BufferPool::kSmall, held, kForResponses)
                    : pool_.take(BufferPool::kSmall, link.queued_responses == 0 && bytes == 0 ? 0 : held);
  }
  if (batch == nullptr) return nullptr;
  ++link.held[BufferPool::size_of(*batch)];
  // A batch that comes straight back is answered as if by the PE that it is for.
  const auto source = static_cast<u32>(remote_[pe] ? my_pe_ : pe);
  const wire::Header header{source, kind, ++link.sequence[static_cast<u32>(kind)], 0};
  *batch = {{EventTag::Kind::send}, batch->data, batch->capacity, sizeof(header), pe, 0, 0, nullptr, header};
  return link.open[static_cast<u32>(kind)] = batch;
}

Batch* Aggregator::open_for_data(int pe, MessageClass kind, u32& bytes) {
  if (Batch* batch = open(pe, kind, sizeof(wire::Record) + wire::padded(bytes))) return batch;
  // A PE that holds a large buffer can wait for that one. The others may be held by PEs that have stopped.
  if (bytes <= kSmallRoom - sizeof(wire::Record) || links_[pe].held[BufferPool::kLarge] != 0) return nullptr;
  bytes = kSmallRoom - sizeof(wire::Record);
  return open(pe, kind, kSmallRoom);
}

void Aggregator::append_data(Batch& batch, Local from, u32 bytes, CompletionCounter* read) {
  char* to = batch.data + batch.bytes;
  if (bytes % 8 != 0) std::memset(to + bytes, 0, wire::padded(bytes) - bytes);
  if (from.on_gpu) {
    batch.read_ticket = copier_.read(to, from.data, bytes, read);
  } else {
    // Another core has read these lines last, and a short copy does not fetch ahead by itself.
    if (batch.bytes > kPrefetchBytes && bytes <= kPrefetchBytes && batch.room() >= 2 * kPrefetchBytes) {
      for (u32 at = 0; at < bytes + sizeof(wire::Record); at += 64) prefetch_to_write(to + kPrefetchBytes + at);
    }
    std::memcpy(to, from.data, bytes);
  }
  batch.bytes += wire::padded(bytes);
}

void Aggregator::count_until_acknowledged(int pe, CompletionCounter* counter) {
  Link& link = links_[pe];
  if (counter != nullptr && link.unacknowledged() != 0)
    link.waiters.emplace_back(link.sequence[0], CompletionCounter::add(counter));
}

void Aggregator::release(Batch* batch) {
  if (batch->kind == EventTag::Kind::send) --links_[batch->pe].held[BufferPool::size_of(*batch)];
  pool_.give_back(*batch);
}

u32 Aggregator::close_batch(int pe) {
  Link& link = links_[pe];
  close(link, MessageClass::requests);
  return link.sequence[0];
}

std::vector<int> Aggregator::debtors() {
  std::vector<int> pes;
  for (int pe = 0; pe < n_pes_; ++pe) {
    if (links_.has(pe) && links_[pe].unacknowledged() != 0) pes.push_back(pe);
  }
  return pes;
}

void Aggregator::acknowledge(int pe, u32 sequence) {
  Link& link = touch(pe);
  if (link.completed == link.reported && remote_[pe]) link.piggyback.owe(Clock::now());
  link.completed = sequence;
}

void Aggregator::close(Link& link, MessageClass kind) {
  Batch* batch = std::exchange(link.open[static_cast<u32>(kind)], nullptr);
  if (batch == nullptr) return;
  if (kind == MessageClass::responses) ++link.queued_responses;
  queued_.push_back(batch);
  if (!copier_.was_read(batch->read_ticket)) copier_.flush();  // so that it does not wait for later batches' data
}

// Returns whether the link needs no more looking after.
bool Aggregator::settle_acknowledgement(int pe) {
  Link& link = links_[pe];
  if (link.reported != link.completed && link.queued_responses == 0) {
    const bool waits = link.piggyback.is_owed() && link.piggyback.is_expected(Clock::now());
    if (waits || open(pe, MessageClass::responses, 0) == nullptr) return false;
    close(link, MessageClass::responses);
  }
  link.touched = false;
  return true;
}

bool Aggregator::flush() {
  if (touched_.empty()) return send_queued();
  for (const int pe : touched_) {
    close(links_[pe], MessageClass::requests);
    close(links_[pe], MessageClass::responses);
  }
  const bool sent = send_queued();
  const std::size_t left = queued_.size();
  std::erase_if(touched_, [&](int pe) { return settle_acknowledgement(pe); });
  return (queued_.size() != left && send_queued()) || sent;
}

// A class's batches to one PE leave in order, so that the one it must carry out next never finds its buffers taken by
// later ones. Responses are never kept there, and may overtake.
bool Aggregator::send(Batch& batch) {
  Link& link = links_[batch.pe];
  u64& held_in = link.held_in[static_cast<u32>(batch.header.message_class)];
  if (std::exchange(held_in, round_) == round_ || batch.transfers != 0 || !copier_.was_read(batch.read_ticket))
    return false;
  batch.header.acknowledged = link.completed;
  std::memcpy(batch.data, &batch.header, sizeof(wire::Header));
  if (!remote_[batch.pe]) {
    looped_.push_back(&batch);
  } else if (!transport_->send(batch.pe, {batch.data, batch.bytes}, 0, static_cast<EventTag*>(&batch))) {
    return false;
  }
  held_in = 0;
  link.reported = link.completed;
  if (batch.header.message_class == MessageClass::responses) {
    --link.queued_responses;
  } else if (link.piggyback.is_owed()) {
    link.piggyback.request_left(Clock::now());
  }
  return true;
}

bool Aggregator::send_queued() {
  ++round_;
  return !queued_.empty() && std::erase_if(queued_, [&](Batch* batch) { return send(*batch); }) != 0;
}

void Aggregator::accept(Batch& batch, std::vector<Batch*>& arrived) {
  batch.header = wire::decode_header({batch.data, batch.bytes}, n_pes_);
  batch.pe = static_cast<int>(batch.header.source);
  if (remote_[batch.pe] == (batch.kind == EventTag::Kind::send))
    throw Error("a batch came from PE ", batch.pe, " by the wrong way");
  Link& link = links_[batch.pe];
  if (!reached(link.sequence[0], batch.header.acknowledged))
    throw Error("PE ", batch.pe, " acknowledged what was never sent");
  if (reached(batch.header.acknowledged, link.acknowledged)) link.acknowledged = batch.header.acknowledged;
  for (; !link.waiters.empty() && reached(link.acknowledged, link.waiters.front().first); link.waiters.pop_front())
    CompletionCounter::release(link.waiters.front().second);
  arrived.push_back(&batch);
}

bool Aggregator::poll(std::vector<Batch*>& arrived, std::vector<Transport::Event>& others) {
  const bool looped = !looped_.empty();
  for (Batch* batch : looped_) accept(*batch, arrived);
  looped_.clear();
  if (!transport_) return looped;

  for (std::vector<Batch*>& unposted = pool_.unposted; !unposted.empty(); unposted.pop_back()) {
    Batch* batch = unposted.back();
    if (!transport_->receive({batch->data, batch->capacity}, 0, static_cast<EventTag*>(batch))) break;
  }
  const std::size_t count = transport_->poll(events_);
  for (const Transport::Event& event : std::span(events_, count)) {
    auto* tag = static_cast<EventTag*>(event.tag);
    if (tag->kind == EventTag::Kind::transfer) {
      others.push_back(event);
    } else if (auto* batch = static_cast<Batch*>(tag); tag->kind == EventTag::Kind::send) {
      release(batch);
    } else {
      batch->bytes = static_cast<u32>(event.bytes);
      accept(*batch, arrived);
    }
  }
  return looped || count != 0;
}

}  // namespace kshmem::am
