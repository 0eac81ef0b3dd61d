#include "aggregator.hpp"

namespace kshmem {
namespace {

// Unacknowledged batches to one PE. It bounds what a receiver's provider may have to buffer.
constexpr std::size_t kWindow = 32;
// Requests may be waiting for another PE's acknowledgement, and that for ours, so they leave some buffers free.
constexpr std::size_t kForResponses = 4;

}  // namespace

Aggregator::Aggregator(int my_pe, int n_pes, CompletionTracker& tracker, CopyTracker& copier)
    : my_pe_(my_pe),
      n_pes_(n_pes),
      tracker_(tracker),
      copier_(copier),
      memory_(2 * kBuffers * wire::kBatchBytes),
      batches_(2 * kBuffers),
      remote_(static_cast<std::size_t>(n_pes)),
      links_(n_pes) {
  for (std::size_t i = batches_.size(); i-- > 0;) {
    batches_[i].data = memory_.data() + i * wire::kBatchBytes;
    (i < kBuffers ? free_ : unposted_).push_back(&batches_[i]);
  }
}

void Aggregator::set_transport(std::unique_ptr<Transport> transport) {
  transport_ = std::move(transport);
  madvise(memory_.data(), memory_.size(), MADV_HUGEPAGE);  // the kernel's copies pin each page; it is only a hint
}

Aggregator::Link& Aggregator::touch(int pe) {
  Link& link = links_[pe];
  if (!std::exchange(link.touched, true)) touched_.push_back(pe);
  return link;
}

Batch* Aggregator::open_another(int pe, wire::MessageClass message_class) {
  Link& link = touch(pe);
  close(link, message_class);
  const bool request = message_class == wire::MessageClass::requests;
  if (free_.size() <= (request ? kForResponses : 0) || (request && link.unacknowledged.size() >= kWindow))
    return nullptr;
  Batch* batch = link.open[static_cast<u32>(message_class)] = free_.back();
  free_.pop_back();
  // A batch that comes straight back is answered as if by the PE that it is for.
  const auto source = static_cast<u32>(remote_[pe] ? my_pe_ : pe);
  *batch = {batch->data, sizeof(wire::Header),
            pe,          0,
            0,           {source, message_class, ++link.sequence[static_cast<u32>(message_class)], 0}};
  if (request) link.unacknowledged.push_back(tracker_.open());
  return batch;
}

void Aggregator::append_data(Batch& batch, Local from, u32 bytes) {
  char* to = batch.data + batch.bytes;
  std::memset(to + bytes, 0, wire::padded(bytes) - bytes);
  if (from.on_gpu) {
    batch.read_ticket = copier_.read(to, from.data, bytes);
  } else {
    std::memcpy(to, from.data, bytes);
  }
  batch.bytes += wire::padded(bytes);
}

u32 Aggregator::close_batch(int pe) {
  Link& link = links_[pe];
  close(link, wire::MessageClass::requests);
  return link.sequence[0];
}

std::vector<int> Aggregator::debtors() {
  std::vector<int> pes;
  for (int pe = 0; pe < n_pes_; ++pe) {
    if (links_.has(pe) && !links_[pe].unacknowledged.empty()) pes.push_back(pe);
  }
  return pes;
}

void Aggregator::acknowledge(int pe, u32 sequence) {
  Link& link = touch(pe);
  if (link.completed == link.reported && remote_[pe]) link.piggyback.owe();
  link.completed = sequence;
}

void Aggregator::close(Link& link, wire::MessageClass message_class) {
  Batch* batch = std::exchange(link.open[static_cast<u32>(message_class)], nullptr);
  if (batch == nullptr) return;
  if (message_class == wire::MessageClass::responses) ++link.queued_responses;
  queued_.push_back(batch);
}

// Returns whether the link needs no more looking after.
bool Aggregator::settle_acknowledgement(int pe) {
  Link& link = links_[pe];
  if (link.reported != link.completed && link.queued_responses == 0) {
    if (link.piggyback.is_expected() || open(pe, wire::MessageClass::responses, 0) == nullptr) return false;
    close(link, wire::MessageClass::responses);
  }
  link.touched = false;
  return true;
}

bool Aggregator::flush() {
  if (touched_.empty()) return send_queued();
  for (const int pe : touched_) {
    close(links_[pe], wire::MessageClass::requests);
    close(links_[pe], wire::MessageClass::responses);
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
  } else if (!transport_->send(batch.pe, {batch.data, batch.bytes}, 0, &batch)) {
    return false;
  }
  held_in = 0;
  link.reported = link.completed;
  if (batch.header.message_class == wire::MessageClass::responses) {
    --link.queued_responses;
  } else {
    link.piggyback.request_left();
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
  if (remote_[batch.pe] == is_for_sending(&batch)) throw Error("a batch came from PE ", batch.pe, " by the wrong way");
  Link& link = links_[batch.pe];
  if (!reached(link.sequence[0], batch.header.acknowledged))
    throw Error("PE ", batch.pe, " acknowledged what was never sent");
  for (; !reached(link.acknowledged(), batch.header.acknowledged) && !link.unacknowledged.empty();
       link.unacknowledged.pop_front())
    tracker_.close(link.unacknowledged.front());
  arrived.push_back(&batch);
}

bool Aggregator::poll(std::vector<Batch*>& arrived, std::vector<Transport::Event>& others) {
  const bool looped = !looped_.empty();
  for (Batch* batch : looped_) accept(*batch, arrived);
  looped_.clear();
  if (!transport_) return looped;

  while (!unposted_.empty() && transport_->receive({unposted_.back()->data, wire::kBatchBytes}, 0, unposted_.back()))
    unposted_.pop_back();
  const std::size_t count = transport_->poll(events_);
  for (const Transport::Event& event : std::span(events_, count)) {
    auto* batch = static_cast<Batch*>(event.tag);
    if (address_bits(batch) - address_bits(batches_.data()) >= batches_.size() * sizeof(Batch)) {
      others.push_back(event);
    } else if (is_for_sending(batch)) {
      free_.push_back(batch);
    } else {
      batch->bytes = static_cast<u32>(event.bytes);
      accept(*batch, arrived);
    }
  }
  return looped || count != 0;
}

}  // namespace kshmem
