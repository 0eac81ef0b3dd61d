// Issues a channel's operations, each by the way that suits it. What cannot go at once waits in a queue for its PE
// alone, so a slow or stopped PE holds up only what is addressed to it.
#pragma once

#include <map>

#include "bulk_forwarder.hpp"
#include "src/channel/rma/initiator.hpp"

namespace kshmem {

class SendQueue final : public OpSink {
 public:
  SendQueue(int n_pes, am::Aggregator& aggregator, am::Initiator& initiator, rma::Queue& transfers, rma::Initiator& rma)
      : aggregator_(aggregator),
        initiator_(initiator),
        transfers_(transfers),
        rma_(rma),
        waits_(static_cast<std::size_t>(n_pes)) {}

  void forward_bulk_to(BulkForwarder& bulk) { bulk_ = &bulk; }

  bool submit(Op& op) override;
  bool submit_run(Op& op, const WordRun& run) override;
  void fence() override { ++epoch_; }
  // Takes it whatever the room, from a client that bounds its own operations.
  void post(Op op);

  bool has_backlog(int pe) const { return waits_[pe]; }

  // Returns whether anything happened.
  bool advance();

 private:
  struct Waiting {
    Op op;
    std::vector<char> source;  // of a transient put, or a run's numbers
    u32 words = 0;             // of a run
  };
  struct Backlog {
    std::deque<Waiting> ops;
    u64 bytes = 0;
  };
  enum class Step : u8 { blocked, partly, wholly };

  Step issue(Op& op);
  Step issue_transfer(Op& op);
  Step issue_flush(const Op& op);
  Step issue_run(const Op& op, const WordRun& run);
  Step issue_kept(Waiting& kept);
  bool has_bulk_for(int pe) const { return bulk_ != nullptr && bulk_->has_any_for(pe); }
  bool has_room_for(int pe);
  void keep(const Op& op, const WordRun& run = {});

  am::Aggregator& aggregator_;
  am::Initiator& initiator_;
  rma::Queue& transfers_;
  rma::Initiator& rma_;
  BulkForwarder* bulk_ = nullptr;
  u32 epoch_ = 0;
  std::map<int, Backlog> backlogs_;
  std::vector<bool> waits_;  // by PE, whether it has one
  u64 bytes_ = 0;            // that all of them take up
};

}  // namespace kshmem
