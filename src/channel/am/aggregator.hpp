// Fills batches for each destination and carries them: over the transport, or straight back into this process for a PE
// whose memory is mapped here. It numbers batches of requests, and closes their tracker entries when acknowledged.
#pragma once

#include <list>
#include <memory>
#include <vector>

#include "ack_piggyback.hpp"
#include "src/channel/completion_tracker.hpp"
#include "src/channel/per_pe.hpp"
#include "src/delivery/copy_tracker.hpp"
#include "src/support/pages.hpp"
#include "transports/transport.hpp"
#include "wire.hpp"

namespace kshmem {

struct Batch {
  char* data = nullptr;
  u32 bytes = 0;
  int pe = 0;           // the other end
  u64 read_ticket = 0;  // it may leave once the copier has read this far,
  u32 transfers = 0;    // and none of the network's own transfers that it announces is left
  wire::Header header{};

  u32 room() const { return wire::kBatchBytes - bytes; }
  template <class T>
  void append(const T& value) {
    std::memcpy(data + bytes, &value, sizeof(T));
    bytes += sizeof(T);
  }
};

// A buffer of this PE's.
struct Local {
  char* data;
  bool on_gpu;
  Local operator+(u64 bytes) const { return {data + bytes, on_gpu}; }
};

class Aggregator {
 public:
  static constexpr std::size_t kBuffers = 48;  // for sending, and as many for receiving

  Aggregator(int my_pe, int n_pes, CompletionTracker& tracker, CopyTracker& copier);

  std::span<char> memory() const { return {memory_.data(), memory_.size()}; }
  std::span<char> memory_in_use() const { return memory().first(memory_.size() / (transport_ ? 1 : 2)); }
  void set_transport(std::unique_ptr<Transport> transport);
  Transport* transport() const { return transport_.get(); }
  // Only before the first batch to or from that PE.
  void use_transport_for(int pe) { remote_[pe] = true; }
  bool remote(int pe) const { return remote_[pe]; }

  // A batch with room for `bytes` more, or null if that has to wait.
  Batch* open(int pe, wire::MessageClass message_class, u32 bytes) {
    Batch* batch = links_[pe].open[static_cast<u32>(message_class)];
    return batch != nullptr && batch->room() >= bytes ? batch : open_another(pe, message_class);
  }
  // Appends data and its padding.
  void append_data(Batch& batch, Local from, u32 bytes);
  // Lets later requests to that PE begin a new batch, and returns the number of the last.
  u32 close_batch(int pe);
  u32 latest(int pe) { return links_[pe].sequence[0]; }
  // Whether that PE has completed the batches of requests up to this one.
  bool completed(int pe, u32 sequence) {
    const Link& link = links_[pe];
    return link.sequence[0] - sequence >= link.unacknowledged.size();  // however long ago it was
  }
  // Whether everything sent to that PE before the open batch has been acknowledged.
  bool link_is_clear(int pe) { return links_[pe].unacknowledged.size() <= 1; }

  // The PEs that have yet to acknowledge something.
  std::vector<int> debtors();

  // Tells a PE, with the next batch to it, that its requests are complete up to this one.
  void acknowledge(int pe, u32 sequence);

  // Sends all open batches. These two return whether anything happened.
  bool flush();
  // Adds the batches that have come to `arrived`, and the ends of transfers to `others`. Each batch must be given back.
  bool poll(std::vector<Batch*>& arrived, std::vector<Transport::Event>& others);
  void release(Batch* batch) { (is_for_sending(batch) ? free_ : unposted_).push_back(batch); }

 private:
  struct Link {
    Batch* open[2] = {};
    u32 sequence[2] = {};
    std::list<u64> unacknowledged;    // tracker entries
    u32 completed = 0, reported = 0;  // of the other end's requests
    u32 queued_responses = 0;
    bool touched = false;
    u64 held_in[2] = {};  // the round of sending in which one of a class's batches had to stay
    AckPiggyback piggyback;

    u32 acknowledged() const { return sequence[0] - static_cast<u32>(unacknowledged.size()); }
  };

  Link& touch(int pe);
  Batch* open_another(int pe, wire::MessageClass message_class);
  void close(Link& link, wire::MessageClass message_class);
  bool send(Batch& batch);
  bool send_queued();
  bool settle_acknowledgement(int pe);
  void accept(Batch& batch, std::vector<Batch*>& arrived);
  bool is_for_sending(const Batch* batch) const { return batch < &batches_[kBuffers]; }

  int my_pe_, n_pes_;
  CompletionTracker& tracker_;
  CopyTracker& copier_;
  Pages memory_;
  std::vector<Batch> batches_;
  std::vector<Batch*> free_, unposted_, queued_, looped_;
  std::vector<bool> remote_;
  PerPe<Link> links_;
  std::vector<int> touched_;  // PEs with an open batch, or an acknowledgement to send
  u64 round_ = 0;
  Transport::Event events_[16] = {};
  std::unique_ptr<Transport> transport_;
};

}  // namespace kshmem
