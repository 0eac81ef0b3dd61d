// Has the transport move data between registered chunks with no copy, which on an RDMA NIC is GPUDirect RDMA. A write
// holds back the batch that announces it, so whatever follows it to that PE finds the data there.
#pragma once

#include <optional>

#include "registry.hpp"
#include "src/channel/am/initiator.hpp"

namespace kshmem::rma {

class Queue {
 public:
  static constexpr u32 kMostTransfers = 96;

  Queue(int my_pe, int n_pes, Registry& registry, am::Aggregator& aggregator, am::Initiator& initiator,
        CopyTracker& copier)
      : my_pe_(my_pe),
        registry_(registry),
        aggregator_(aggregator),
        initiator_(initiator),
        copier_(copier),
        peers_(n_pes) {}

  // From now on it takes the transfers in that space.
  void use_for(u32 space) { used_[space] = true; }
  // Issues one piece of a put or get and moves it on, or returns false if that has to wait. Returns nothing if the
  // piece must be staged.
  std::optional<bool> issue(Op& op) { return used_[space_of(op.remote)] ? issue_registered(op) : std::nullopt; }
  bool has_transfers_with(int pe) { return peers_.has(pe) && peers_[pe].transfers != 0; }

  // A transfer whose failure is kept and not thrown.
  void start_trial(const Transport::Transfer& transfer, bool on_gpu, CompletionCounter& done);
  std::string take_trial_failure() { return std::exchange(trial_failure_, {}); }

  void finish(const Transport::Event& event);
  // Returns whether it has started any.
  bool advance();

 private:
  struct Entry : EventTag {
    Transport::Transfer transfer;
    Op op;
    u32 after;         // it starts once the PE has completed the batches up to this one
    am::Batch* batch;  // of a write
    bool trial, started;
  };
  struct Peer {
    u32 transfers = 0;
    u64 refused_in = 0;  // the round in which the transport last had no room for one
  };

  std::optional<bool> issue_registered(Op& op);
  std::optional<bool> fetch_key(const Op& op, const Registry::Chunk& chunk, Registry::RemoteChunk& theirs);
  void add(const Entry& entry);

  int my_pe_;
  Registry& registry_;
  am::Aggregator& aggregator_;
  am::Initiator& initiator_;
  CopyTracker& copier_;
  bool used_[kSpaces] = {};
  PerPe<Peer> peers_;
  std::list<Entry> entries_;
  u64 round_ = 0;
  std::string trial_failure_;
};

}  // namespace kshmem::rma
