// Has the transport move data between registered chunks. A write holds back the batch that announces it, so whatever
// follows it to that PE finds the data there, and nothing to any other PE waits.
#pragma once

#include "src/channel/am/aggregator.hpp"

namespace kshmem {

class RmaQueue {
 public:
  struct Load {
    Transport::Transfer transfer;
    u32 after;         // it starts once the PE has completed the batches up to this one
    Batch* batch;      // of a write
    u32* outstanding;  // counts it, if not null
    bool on_gpu;
    bool trial;  // its failure is kept, and nothing but `outstanding` waits for it
  };

  RmaQueue(Aggregator& aggregator, CompletionTracker& tracker, CopyTracker& copier)
      : aggregator_(aggregator), tracker_(tracker), copier_(copier) {}

  bool full() const { return loads_.size() >= Aggregator::kBuffers; }
  void add(const Load& load);
  // Every write so far is done with its source once sources_are_free says so of this.
  u64 ticket() const { return sources_.next(); }
  bool sources_are_free(u64 ticket) const { return sources_.closed_before(ticket); }
  std::string take_trial_failure() { return std::exchange(trial_failure_, {}); }

  void finish(const Transport::Event& event);
  // Returns whether it has started any.
  bool advance();

 private:
  struct Entry {
    Load load;
    u64 tracker_id;  // in sources_ for a write
    bool started;
  };

  Aggregator& aggregator_;
  CompletionTracker& tracker_;
  CopyTracker& copier_;
  CompletionTracker sources_;
  std::list<Entry> loads_;
  std::string trial_failure_;
};

}  // namespace kshmem
