// Turns this PE's operations into records, and puts the replies where they belong. No call waits: each takes what it
// has room for, and is made again for the rest.
#pragma once

#include <deque>
#include <optional>

#include "src/channel/rma/queue.hpp"
#include "src/channel/rma/registry.hpp"

namespace kshmem {

// A word, a put_symmetric or a get_symmetric.
struct Operation {
  Command command;
  int pe;
  Address remote;
  u64 bytes;
  Local local;                 // a put's source, or where the reply goes
  u32* outstanding = nullptr;  // see Reply
  u64 operand = 0, expected = 0;
  u32 keep = 0;
  Completion completion = Completion::blocking;
};

class Initiator {
 public:
  // Takes every operation in the initiator's stead, and issues it later.
  class Detour {
   public:
    Detour() = default;
    Detour(const Detour&) = delete;
    Detour& operator=(const Detour&) = delete;
    virtual ~Detour() = default;

    // Returns how many bytes it has taken.
    virtual u64 hold(const Operation& operation) = 0;
    virtual void fence() = 0;
  };

  Initiator(int n_pes, Aggregator& aggregator, CompletionTracker& tracker, CopyTracker& copier, Registry& registry,
            RmaQueue& rma);

  // Where a reply goes. `outstanding`, if not null, counts the replies that have yet to arrive.
  struct Reply {
    Local to;
    u32* outstanding;
  };

  // These return how many bytes they have taken. Data may be read later: see sources().
  u64 put(int pe, Address to, Local from, u64 bytes, Completion completion = Completion::blocking);
  u64 get(int pe, Address from, u64 bytes, Reply reply);
  // The reply, if it fetches, is the first `keep` bytes of the old value.
  [[gnu::always_inline]] bool amo(int pe, Command command, Address address, u64 operand, u64 expected, Reply reply,
                                  u32 keep) {
    if (detour_ != nullptr) [[unlikely]]
      return detour_->hold(
                 {command, pe, address, command.size(), reply.to, reply.outstanding, operand, expected, keep}) != 0;
    if (command.fetches() && pending_.size() - free_tokens_.size() == kMaxPending) return false;
    Batch* batch = aggregator_.open(pe, wire::MessageClass::requests, sizeof(wire::Record) + 16);
    if (batch == nullptr) return false;
    begin(*batch, wire::Kind::amo, command.bits, command.fetches() ? expect(pe, reply, keep) : 0, address);
    batch->append(operand);
    if (command.fetches()) batch->append(expected);
    return true;
  }
  // See ProgressHook::lease. The reply is a packed key.
  bool lease(int pe, u32 id, Address address, u64 bytes, Reply reply);
  // Orders what follows behind what came before, for each PE.
  void fence() { detour_ != nullptr ? detour_->fence() : order(); }
  // The same, but for what a detour holds.
  void order() { ++epoch_; }

  void set_detour(Detour* detour) { detour_ = detour; }
  // For the detour. Goes on after the first `done` bytes, and returns how many more it has taken.
  u64 issue(const Operation& operation, u64 done);

  // From now on, the transport moves data between registered chunks itself.
  void use_registry(u32 space) { registered_[space] = true; }

  // The sources of all puts so far.
  struct Sources {
    u64 read_ticket, rma_ticket;
  };
  Sources sources() const { return {read_ticket_, rma_.ticket()}; }
  bool are_free(Sources sources) const {
    return copier_.was_read(sources.read_ticket) && rma_.sources_are_free(sources.rma_ticket);
  }

  void accept(Batch* responses);
  // Finishes replies that were on their way into GPU memory.
  void advance();

 private:
  static constexpr u32 kMaxPending = 8192;

  struct Peer {
    u32 epoch = 0;   // of the last record to it
    u32 fenced = 0;  // no batch after this one holds anything from before the last fence
  };
  struct Pending {
    Reply reply{};
    u32 bytes = 0;
    int pe = 0;
    u64 tracker_id = 0;
    bool answered = true;
  };
  struct Landing {
    u64 write_ticket;
    Batch* batch;
    std::vector<u32> tokens;
  };

  void begin(Batch& batch, wire::Kind kind, u32 command, u32 bytes, Address address) {
    if (Peer& peer = peers_[batch.pe]; peer.epoch != epoch_) [[unlikely]] {
      peer = {epoch_, batch.header.sequence};
      command |= wire::kFenced;
    }
    batch.append(wire::Record{kind, static_cast<u16>(command), bytes, address});
  }
  bool ask(wire::Kind kind, int pe, Address from, u32 bytes, Reply reply);
  // How many bytes it has taken, or nothing if they must be staged.
  std::optional<u64> try_rma(bool write, int pe, Address remote, Reply local, u64 bytes);
  void check(const Batch& responses);
  u32 expect(int pe, Reply reply, u32 bytes);
  void finish(u32 token);

  Aggregator& aggregator_;
  CompletionTracker& tracker_;
  CopyTracker& copier_;
  Registry& registry_;
  RmaQueue& rma_;
  Detour* detour_ = nullptr;
  u32 epoch_ = 0;
  std::vector<Peer> peers_;
  bool registered_[kSpaces] = {};
  u64 read_ticket_ = 0;
  std::vector<Pending> pending_;
  std::vector<u32> free_tokens_;
  std::deque<Landing> landings_;
};

}  // namespace kshmem
