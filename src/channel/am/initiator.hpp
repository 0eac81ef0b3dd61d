// Turns this PE's operations into records, and puts the replies where they belong. No call waits: each returns false
// if it has no room, and is then made again.
#pragma once

#include "aggregator.hpp"

namespace kshmem::am {

class Initiator {
 public:
  Initiator(int n_pes, Aggregator& aggregator, CopyTracker& copier)
      : aggregator_(aggregator), copier_(copier), peers_(n_pes) {}

  [[gnu::always_inline]] bool amo(const Op& op) {
    const bool fetches = op.command.fetches();
    if (fetches && !may_ask(op.pe)) return false;
    Batch* batch = aggregator_.open(op.pe, wire::MessageClass::requests, sizeof(wire::Record) + 16);
    if (batch == nullptr) return false;
    begin(*batch, op, wire::Kind::amo, op.command.bits & wire::kCommandBits, fetches ? expect(op, op.bytes) : 0);
    batch->append(op.operand);
    if (fetches) batch->append(op.expected);
    return true;
  }
  bool run(const Op& op, const WordRun& words);
  // These two issue one piece, and move the operation on.
  bool put(Op& op);
  bool get(Op& op);
  bool ask_for_lease(const Op& op);
  // Announces a write that the network makes itself, in a batch that must then be held back until it is over.
  Batch* announce_write(const Op& op, u64 bytes);

  // For an operation that does not travel in a batch, and that the target therefore cannot keep behind a fence. Once
  // the PE has completed the batch with this number, it has completed all that the operation must follow.
  u32 last_batch_before(const Op& op);
  bool awaits_reply_from(int pe) { return peers_[pe].replies != 0; }

  void accept(Batch* responses);
  // Finishes replies that were on their way into GPU memory.
  void advance();

 private:
  static constexpr u32 kMaxPending = 16384;

  struct Peer {
    u32 epoch = 0;   // of the last record to it
    u32 fenced = 0;  // no batch after this one holds anything from before the last fence
    u32 replies = 0;
  };
  struct Pending {
    Op op{};
    u32 unannounced = 0, unwritten = 0;  // bytes; a reply may come in pieces
  };
  struct Landing {
    u64 write_ticket;
    Batch* batch;
    std::vector<std::pair<u32, u32>> pieces;  // tokens and bytes
  };

  void begin(Batch& batch, const Op& op, wire::Kind kind, u32 command, u32 bytes) {
    if (Peer& peer = peers_[op.pe]; peer.epoch != op.epoch || op.follows) [[unlikely]] {
      peer.epoch = op.epoch;
      peer.fenced = batch.header.sequence;
      command |= wire::kFenced;
    }
    aggregator_.count_until_acknowledged(batch, op.remote_done);
    batch.append(wire::Record{kind, static_cast<u16>(command), bytes, op.remote});
  }
  // As with buffers, a PE gets no more tokens than are left.
  bool may_ask(int pe) { return peers_[pe].replies < kMaxPending - (pending_.size() - free_tokens_.size()); }
  Batch* ask(wire::Kind kind, const Op& op, u32 bytes);
  u32 expect(const Op& op, u64 bytes);
  void check(const Batch& responses);
  void finish(u32 token, u32 bytes);

  Aggregator& aggregator_;
  CopyTracker& copier_;
  PerPe<Peer> peers_;
  std::vector<Pending> pending_;
  std::vector<u32> free_tokens_;
  std::deque<Landing> landings_;
};

}  // namespace kshmem::am
