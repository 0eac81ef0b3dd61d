// Posts a channel's writes, reads and atomics, each once all that it must follow is safe, and completes them. It has an
// endpoint on each of the PE's NICs. Such a rail reaches the same rail of every other PE.
#pragma once

#include <deque>

#include "bounce_pool.hpp"
#include "src/channel/am/aggregator.hpp"

namespace kshmem::rma {

// What has gone over one rail.
struct Traffic {
  std::string device;
  u64 writes = 0, reads = 0, atomics = 0, bytes = 0;
};

class Queue {
 public:
  // The endpoints must have room for so many.
  static constexpr u32 kMostPosted = 96;

  struct Work {
    Transport::Transfer transfer;
    Op op;  // its piece of it. The counters are held until the work is over.
    u32 rail;
    u32 after_batch;  // it starts once the PE has completed the batches up to this one
    bool bounced;     // the transfer's data is a buffer of the pool's
  };

  Queue(int my_pe, int n_pes, am::Aggregator& aggregator, CopyTracker& copier)
      : my_pe_(my_pe), aggregator_(aggregator), copier_(copier), peers_(n_pes) {}

  // The first rail is the aggregator's endpoint, whose events come through finish().
  void add_first_rail(Transport& endpoint);
  void add_rail(std::unique_ptr<Transport> endpoint);
  std::span<Transport* const> rails() const { return rails_; }
  // The rail on which small writes go, so that they keep their order.
  u32 home_rail() const { return home_rail_; }
  void set_home_rail(u32 rail) { home_rail_ = rail % rails_.size(); }
  std::span<const Traffic> traffic() const { return traffic_; }
  void reset_traffic() {
    for (Traffic& rail : traffic_) rail = {rail.device};
  }

  BouncePool& open_pool() { return *(pool_ = std::make_unique<BouncePool>()); }
  const BouncePool* pool() const { return pool_.get(); }
  // Null if that has to wait.
  char* take_buffer(int pe, u64 bytes) { return pool_->take(bytes, peers_[pe].buffers); }

  // How many are not yet over.
  std::size_t count() const { return count_; }
  std::size_t count(int pe) { return count_ != 0 && peers_.has(pe) ? peers_[pe].entries.size() : 0; }
  const std::vector<int>& busy_pes() const { return busy_; }

  void add(const Work& work);
  // Whether an operation that goes another way would have to follow any.
  bool must_precede(const Op& op);
  // Whether a batch already waits for all work for that PE so far, and with it every later batch.
  bool holds_batches(int pe) { return count(pe) == 0 || peers_[pe].held_through == peers_[pe].last(); }
  // Keeps a batch from leaving until that work is over.
  void hold(am::Batch& batch);

  void finish(const Transport::Event& event);
  // These two return whether anything happened.
  bool poll();
  bool advance() { return count_ != 0 && post_all(); }

 private:
  struct Entry : EventTag, Work {
    enum class State : u8 { waiting, posted, over };
    State state = State::waiting;
    u64 serial = 0;  // it counts a PE's entries, from 1
    // It waits until the entries up to these are over, have been posted, and but for signals are over.
    u64 after_over = 0, after_posted = 0, after_data = 0;
  };
  struct Peer {
    std::deque<Entry> entries;
    u64 over = 0, posted = 0, data_over = 0;  // up to which all have come so far
    u64 fence = 0;                            // the last before the latest fence
    u64 unordered = 0;                        // the last that a later write may overtake in the network
    u64 held_through = 0;
    u32 epoch = 0, in_flight = 0;
    bool listed = false;
    Address first = 0, end = 0;  // all entries lie in between
    std::list<std::pair<u64, am::Batch*>> held;
    BouncePool::Share buffers{};

    u64 last() const { return over + entries.size(); }
    Entry& at(u64 serial) { return entries[serial - over - 1]; }
  };

  static u64 last_clash(Peer& peer, const Op& op);
  bool is_due(const Peer& peer, const Entry& entry);
  bool post_all();
  bool post_due(Peer& peer);
  bool post(Peer& peer, Entry& entry, bool more);
  bool land(Entry& entry);
  void retire(Entry& entry);
  [[noreturn]] void fail(const Entry& entry, const char* cause) const;

  int my_pe_;
  am::Aggregator& aggregator_;
  CopyTracker& copier_;
  std::unique_ptr<BouncePool> pool_;
  std::vector<std::unique_ptr<Transport>> own_rails_;
  std::vector<Transport*> rails_;
  std::vector<Traffic> traffic_;
  u32 home_rail_ = 0;
  PerPe<Peer> peers_;
  std::vector<int> busy_;
  std::list<std::pair<u64, Entry*>> copying_;  // results on their way to the GPU, with their tickets
  std::size_t count_ = 0;
  u32 in_flight_ = 0;
};

}  // namespace kshmem::rma
