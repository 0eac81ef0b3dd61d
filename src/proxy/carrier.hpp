// Fills batches for each destination and carries them: over the transport, or straight back into this process for a PE
// whose memory is mapped here. It numbers batches of requests, and closes their ledger entries when acknowledged.
#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "copier.hpp"
#include "ledger.hpp"
#include "per_pe.hpp"
#include "src/support/pages.hpp"
#include "transports/transport.hpp"
#include "wire.hpp"

namespace kshmem {

struct Batch {
  char* data = nullptr;
  u32 bytes = 0;
  int pe = 0;           // the other end
  u64 read_ticket = 0;  // it may leave once the copier has read this far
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

class Carrier {
 public:
  static constexpr std::size_t kBuffers = 48;  // for sending, and as many for receiving

  Carrier(int my_pe, int n_pes, Ledger& ledger, Copier& copier);

  std::span<char> memory() const { return {memory_.data(), memory_.size()}; }
  std::span<char> memory_in_use() const { return memory().first(memory_.size() / (transport_ ? 1 : 2)); }
  void set_transport(std::unique_ptr<Transport> transport);
  bool has_transport() const { return transport_ != nullptr; }
  // Only before the first batch to or from that PE.
  void use_transport_for(int pe) { remote_[pe] = true; }
  bool remote(int pe) const { return remote_[pe]; }

  // A batch with room for `bytes` more, or null if that has to wait.
  Batch* open(int pe, wire::Lane lane, u32 bytes);
  // Appends data and its padding.
  void append_data(Batch& batch, Local from, u32 bytes);
  // Tells a PE, with the next batch to it, that its requests are complete up to this one.
  void acknowledge(int pe, u32 sequence);
  // Whether everything sent to that PE before the open batch has been acknowledged.
  bool link_is_clear(int pe) { return links_[pe].unacknowledged.size() <= 1; }

  // Sends all open batches. These two return whether anything happened.
  bool flush();
  // Adds the batches that have come to `arrived`. Each must be given back with release().
  bool poll(std::vector<Batch*>& arrived);
  void release(Batch* batch);

 private:
  struct Link {
    Batch* open[2] = {};
    u32 sequence = 0;
    std::deque<u64> unacknowledged;   // ledger entries
    u32 completed = 0, reported = 0;  // of the other end's requests
    bool touched = false;
    u64 held_in = 0;  // the round of sending in which one of its batches had to stay
  };

  Link& touch(int pe);
  void close(Link& link, wire::Lane lane);
  bool send_queued();
  void accept(Batch& batch, std::vector<Batch*>& arrived);
  bool is_for_sending(const Batch* batch) const { return batch < &batches_[kBuffers]; }

  int my_pe_, n_pes_;
  Ledger& ledger_;
  Copier& copier_;
  Pages memory_;
  std::vector<Batch> batches_;
  std::vector<Batch*> free_, unposted_, queued_, looped_;
  std::vector<bool> remote_;
  PerPe<Link> links_;
  std::vector<int> touched_;  // PEs with an open batch, or an acknowledgement to send
  u64 round_ = 0;
  std::unique_ptr<Transport> transport_;
};

}  // namespace kshmem
