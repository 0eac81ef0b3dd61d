// Decides which of a channel's operations the transport carries out itself, on registered memory, and cuts them into
// work for the queue. It also keeps the order between those and the ones that travel in batches.
#pragma once

#include <optional>

#include "hinted_blocks.hpp"
#include "queue.hpp"
#include "registry.hpp"
#include "src/channel/am/initiator.hpp"

namespace kshmem::rma {

// What goes by the transport's own transfers, in one space.
enum class Use : u8 {
  none,
  // Transfers between memory of the same kind, where they are worth what the target's CPU must still do: copy them, or
  // have its GPU flush the NIC's writes.
  large,
  all,  // puts, gets and signals that set, of any size
};

class Initiator {
 public:
  Initiator(int n_pes, const HintedBlocks& hinted, Queue& queue, Registry& registry, am::Aggregator& aggregator,
            am::Initiator& messages)
      : hinted_(hinted),
        queue_(queue),
        registry_(registry),
        aggregator_(aggregator),
        messages_(messages),
        peers_(n_pes) {}

  // Before Use::all. Throws if they cannot be registered.
  void open_bounce_buffers();
  void use_for(u32 space, Use use);
  bool in_use() const { return in_use_; }
  // If not, an atomic may go in a batch without asking.
  bool concerns_atomics() const { return pool_ != nullptr || queue_.count() != 0; }

  // Issues an atomic, or one piece of a put or get and moves that on. Returns false if that has to wait, and nothing if
  // it is to go in a batch now.
  std::optional<bool> issue(Op& op);
  // Whether some of a run's words could be the NIC's. If not, the second returns whether it may go in a batch now.
  bool wants_words_of(const Op& run);
  bool make_way_for_run(const Op& run, u32 words);
  // Reads a word over each rail, and with `atomics` adds 0 to it, which makes the connections.
  void connect(int pe, Address word, bool atomics, CompletionCounter& done);

  // How many operations and pieces it has left to batches.
  u64 messages() const { return message_count_; }

 private:
  struct Peer {
    Clock::time_point kept_awake;
    // Whether the operation before has had to go in a batch, and the number of the last batch that holds such a one.
    bool needs_noting = false, flooded = false;
    u32 needed_batch = 0;
  };

  std::optional<bool> by_message(const Op& op, bool needed);
  bool awaits_needed_batch(int pe);
  bool has_room(int pe);
  bool reaches(const Registry::Range& local, u64 bytes) const;
  u32 batch_before(const Op& op);
  u32 rail_for(u64& piece);
  Queue::Work work_for(const Op& op, u64 bytes, Registry::Range& chunk, u32 rail, u32 after_batch);
  bool issue_bounced(Op& op, Registry::Range& chunk, u32 after_batch, bool as_atomic);
  void keep_awake(int pe);
  bool issue_in_place(Op& op, Registry::Range& chunk, const Registry::Range* local);
  std::optional<bool> issue_large(Op& op, Registry::Range& chunk);
  std::optional<bool> issue_small(Op& op, Registry::Range& chunk);

  const HintedBlocks& hinted_;
  Queue& queue_;
  Registry& registry_;
  am::Aggregator& aggregator_;
  am::Initiator& messages_;
  Use uses_[kSpaces] = {};
  bool in_use_ = false;
  const Registry::Range* pool_ = nullptr;
  PerPe<Peer> peers_;
  u32 next_rail_ = 0;
  u64 message_count_ = 0;
};

}  // namespace kshmem::rma
