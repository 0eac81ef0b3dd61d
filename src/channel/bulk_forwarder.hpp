// Hands the default context's large transfers to the bulk channel, which has an endpoint and a thread of its own, so
// that small operations pass them. A small one goes the same way only if it must come after one of them.
#pragma once

#include <functional>
#include <list>
#include <mutex>
#include <vector>

#include "op.hpp"
#include "per_pe.hpp"
#include "src/support/atomics.hpp"

namespace kshmem {

class BulkForwarder {
 public:
  // `wake` tells the bulk channel's thread that there is work.
  BulkForwarder(int n_pes, std::function<void()> wake) : peers_(n_pes), wake_(std::move(wake)) {}

  // These are for the holder of the default channel's lock.
  static bool is_bulk(const Op& op) { return op.bytes >= kBulkBytes; }
  bool takes(const Op& op) { return is_bulk(op) || (has_any_for(op.pe) && must_follow(op)); }
  bool has_any() const { return count_ != 0; }
  bool has_any_for(int pe) { return count_ != 0 && !peers_[pe].ops.empty(); }
  bool has_room_for(int pe) { return peers_[pe].ops.size() < kMostForPe; }
  void forward(const Op& op);
  // Completes what the bulk channel has finished. Returns whether there was any.
  bool collect();

  // For the holder of the bulk channel's lock: calls `post` with each new operation, and returns whether there was any.
  bool deliver(const std::function<void(const Op&)>& post) { return has_new_ && deliver_new(post); }

 private:
  static constexpr std::size_t kMostForPe = 256;

  struct Forwarded;
  // Stands in for one of the operation's counters on the bulk channel.
  struct Stage final : CompletionCounter {
    explicit Stage(Forwarded& whose) : CompletionCounter(CallsBack{}), owner(whose) {}
    void completed() override;
    Forwarded& owner;
  };
  struct Forwarded {
    Forwarded(BulkForwarder& by, const Op& original) : forwarder(by), op(original) {}
    BulkForwarder& forwarder;
    Op op;
    std::vector<char> source;  // of a transient put
    std::list<Forwarded>::iterator place;
    Stage local{*this}, remote{*this};
    int stages_left = 2;
  };
  struct Peer {
    std::list<Forwarded> ops;
    u32 epoch = 0;               // of the last
    u32 small_puts = 0;          // among them, whose signals must follow too
    Address first = 0, end = 0;  // all that they write lies in between
  };

  bool must_follow(const Op& op);
  bool deliver_new(const std::function<void(const Op&)>& post);

  PerPe<Peer> peers_;
  std::size_t count_ = 0;
  std::function<void()> wake_;
  std::vector<Stage*> collected_;
  std::vector<Forwarded*> delivered_;

  // Between the two threads.
  alignas(64) SpinLock lock_;
  std::vector<Forwarded*> new_;
  std::vector<Stage*> finished_;
  alignas(64) std::atomic<bool> has_new_ = false;
  alignas(64) std::atomic<bool> has_finished_ = false;
};

}  // namespace kshmem
