#include "carrier.hpp"

namespace kshmem {
namespace {

// Unacknowledged batches to one PE. It bounds what a receiver's provider may have to buffer.
constexpr std::size_t kWindow = 32;

}  // namespace

Carrier::Carrier(int my_pe, int n_pes, Ledger& ledger, Copier& copier)
    : my_pe_(my_pe),
      n_pes_(n_pes),
      ledger_(ledger),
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

void Carrier::set_transport(std::unique_ptr<Transport> transport) { transport_ = std::move(transport); }

Carrier::Link& Carrier::touch(int pe) {
  Link& link = links_[pe];
  if (!std::exchange(link.touched, true)) touched_.push_back(pe);
  return link;
}

Batch* Carrier::open(int pe, wire::Lane lane, u32 bytes) {
  Link& link = touch(pe);
  Batch*& batch = link.open[static_cast<u32>(lane)];
  if (batch != nullptr && batch->room() >= bytes) return batch;
  close(link, lane);
  const bool request = lane == wire::Lane::requests;
  if (free_.empty() || (request && link.unacknowledged.size() >= kWindow)) return nullptr;
  batch = free_.back();
  free_.pop_back();
  // A batch that comes straight back is answered as if by the PE that it is for.
  *batch = {batch->data, sizeof(wire::Header), pe, 0, {static_cast<u32>(remote_[pe] ? my_pe_ : pe), lane, 0, 0}};
  if (request) {
    batch->header.sequence = ++link.sequence;
    link.unacknowledged.push_back(ledger_.open());
  }
  return batch;
}

void Carrier::append_data(Batch& batch, Local from, u32 bytes) {
  char* to = batch.data + batch.bytes;
  std::memset(to + bytes, 0, wire::padded(bytes) - bytes);
  if (from.on_gpu) {
    batch.read_ticket = copier_.read(to, from.data, bytes);
  } else {
    std::memcpy(to, from.data, bytes);
  }
  batch.bytes += wire::padded(bytes);
}

void Carrier::acknowledge(int pe, u32 sequence) { touch(pe).completed = sequence; }

void Carrier::close(Link& link, wire::Lane lane) {
  Batch* batch = std::exchange(link.open[static_cast<u32>(lane)], nullptr);
  if (batch == nullptr) return;
  batch->header.acknowledged = link.reported = link.completed;
  std::memcpy(batch->data, &batch->header, sizeof(wire::Header));
  queued_.push_back(batch);
}

bool Carrier::flush() {
  std::erase_if(touched_, [&](int pe) {
    Link& link = links_[pe];
    close(link, wire::Lane::requests);
    if (link.reported != link.completed && open(pe, wire::Lane::responses, 0) == nullptr) return false;
    close(link, wire::Lane::responses);
    link.touched = false;
    return true;
  });
  return !queued_.empty() && send_queued();
}

// Batches to one PE leave in order, so that the one it must carry out next never finds its buffers taken by later ones.
bool Carrier::send_queued() {
  ++round_;
  return 0 != std::erase_if(queued_, [&](Batch* batch) {
           Link& link = links_[batch->pe];
           if (link.held_in != round_ && copier_.was_read(batch->read_ticket)) {
             if (!remote_[batch->pe]) {
               looped_.push_back(batch);
               return true;
             }
             if (transport_->send(batch->pe, {batch->data, batch->bytes}, batch)) return true;
           }
           link.held_in = round_;
           return false;
         });
}

void Carrier::accept(Batch& batch, std::vector<Batch*>& arrived) {
  batch.header = wire::decode_header({batch.data, batch.bytes}, n_pes_);
  batch.pe = static_cast<int>(batch.header.source);
  if (remote_[batch.pe] == is_for_sending(&batch)) throw Error("a batch came from PE ", batch.pe, " by the wrong way");
  Link& link = links_[batch.pe];
  if (!reached(link.sequence, batch.header.acknowledged))
    throw Error("PE ", batch.pe, " acknowledged what was never sent");
  while (!link.unacknowledged.empty() &&
         reached(batch.header.acknowledged, link.sequence + 1 - static_cast<u32>(link.unacknowledged.size()))) {
    ledger_.close(link.unacknowledged.front());
    link.unacknowledged.pop_front();
  }
  arrived.push_back(&batch);
}

bool Carrier::poll(std::vector<Batch*>& arrived) {
  const bool looped = !looped_.empty();
  for (Batch* batch : looped_) accept(*batch, arrived);
  looped_.clear();
  if (!transport_) return looped;

  while (!unposted_.empty() && transport_->receive({unposted_.back()->data, wire::kBatchBytes}, unposted_.back()))
    unposted_.pop_back();
  Transport::Event events[16];
  const std::size_t count = transport_->poll(events);
  for (const Transport::Event& event : std::span(events, count)) {
    auto* batch = static_cast<Batch*>(event.tag);
    if (is_for_sending(batch)) {
      free_.push_back(batch);
    } else {
      batch->bytes = static_cast<u32>(event.bytes);
      accept(*batch, arrived);
    }
  }
  return looped || count != 0;
}

void Carrier::release(Batch* batch) { (is_for_sending(batch) ? free_ : unposted_).push_back(batch); }

}  // namespace kshmem
