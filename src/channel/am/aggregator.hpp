// Fills batches for each destination and sends them: over the transport, or straight back into this process for a PE
// whose memory is mapped here. It numbers the batches of requests, and completes operations as those are acknowledged.
#pragma once

#include <list>
#include <memory>

#include "ack_piggyback.hpp"
#include "buffer_pool.hpp"
#include "src/channel/per_pe.hpp"
#include "src/delivery/copy_tracker.hpp"
#include "transports/transport.hpp"

namespace kshmem::am {

class Aggregator {
 public:
  Aggregator(int my_pe, int n_pes, BufferPool& pool, CopyTracker& copier);

  void set_transport(std::unique_ptr<Transport> transport);
  Transport* transport() const { return transport_.get(); }
  // Only before the first batch to or from that PE.
  void use_transport_for(int pe) { remote_[pe] = true; }
  bool remote(int pe) const { return remote_[pe]; }

  // A batch with room for `bytes` more, or null if that has to wait.
  Batch* open(int pe, wire::MessageClass kind, u32 bytes) {
    Batch* batch = links_[pe].open[static_cast<u32>(kind)];
    return batch != nullptr && batch->room() >= bytes ? batch : open_another(pe, kind, bytes);
  }
  // The same for a record and its data. Where only small buffers are left for that PE, it cuts `bytes` down.
  Batch* open_for_data(int pe, wire::MessageClass kind, u32& bytes);
  // Appends data and its padding. `read`, if not null, counts the copy out of GPU memory.
  void append_data(Batch& batch, Local from, u32 bytes, CompletionCounter* read = nullptr);

  // Holds a count on `counter` until the PE has acknowledged the open batch of requests, or all so far.
  void count_until_acknowledged(Batch& open, CompletionCounter* counter) {
    if (std::exchange(open.counted, counter) != counter) count_until_acknowledged(open.pe, counter);
  }
  void count_until_acknowledged(int pe, CompletionCounter* counter);

  // Lets later requests to that PE begin a new batch, and returns the number of the last.
  u32 close_batch(int pe);
  u32 last_batch(int pe) { return links_[pe].sequence[0]; }
  // Whether that PE has completed the batches of requests up to this one.
  bool completed(int pe, u32 sequence) {
    const Link& link = links_[pe];
    return link.sequence[0] - sequence >= link.unacknowledged();  // however long ago it was
  }
  // How many batches of requests that PE has yet to acknowledge, the open one included.
  u32 unacknowledged(int pe) { return links_[pe].unacknowledged(); }
  // The PEs that have any.
  std::vector<int> debtors();

  // Tells a PE, with the next batch to it, that its requests are complete up to this one.
  void acknowledge(int pe, u32 sequence);

  // Sends all open batches. These two return whether anything happened.
  bool flush();
  // Adds the batches that have come to `arrived`, and the ends of transfers to `others`. Each batch must be given back.
  bool poll(std::vector<Batch*>& arrived, std::vector<Transport::Event>& others);
  void release(Batch* batch);

 private:
  struct Link {
    Batch* open[2] = {};
    u32 sequence[2] = {};
    u32 acknowledged = 0;                                   // of this end's requests
    std::list<std::pair<u32, CompletionCounter*>> waiters;  // for that to reach a batch
    u32 completed = 0, reported = 0;                        // of the other end's requests
    u32 queued_responses = 0;
    u16 held[BufferPool::kSizes] = {};
    bool touched = false;
    u64 held_in[2] = {};  // the round of sending in which one of a class's batches had to stay
    AckPiggyback piggyback;

    u32 unacknowledged() const { return sequence[0] - acknowledged; }
  };

  Link& touch(int pe);
  Batch* open_another(int pe, wire::MessageClass kind, u32 bytes);
  void close(Link& link, wire::MessageClass kind);
  bool send(Batch& batch);
  bool send_queued();
  bool settle_acknowledgement(int pe);
  void accept(Batch& batch, std::vector<Batch*>& arrived);

  int my_pe_, n_pes_;
  BufferPool& pool_;
  CopyTracker& copier_;
  std::vector<Batch*> queued_, looped_;
  std::vector<bool> remote_;
  PerPe<Link> links_;
  std::vector<int> touched_;  // PEs with an open batch, or an acknowledgement to send
  u64 round_ = 0;
  Transport::Event events_[16] = {};
  std::unique_ptr<Transport> transport_;
};

}  // namespace kshmem::am
