// Carries out the requests that arrive: on the host spaces with the CPU, and on a GPU heap through the inbox and the
// copier. It never waits for the network while it holds a batch, so two full PEs cannot block each other.
#pragma once

#include <functional>

#include "aggregator.hpp"
#include "src/channel/rma/registry.hpp"
#include "src/delivery/inbox.hpp"
#include "src/memory/segment.hpp"

namespace kshmem::am {

class Executor {
 public:
  Executor(int my_pe, int n_pes, const Spaces& spaces, Aggregator& aggregator, CopyTracker& copier, Inbox& inbox);

  // Opens a range to another PE under a key of its own, or with no bytes closes it again. An empty key refuses. The key
  // must stay in place until the lease is closed.
  using LeaseHandler = std::function<const rma::Registry::PackedKey&(int pe, u32 id, Address address, u64 bytes)>;
  void set_lease_handler(LeaseHandler handler) { lease_ = std::move(handler); }
  void serve_as_bulk() { is_bulk_ = true; }

  // Throws, having done nothing, unless the whole batch is well formed and within bounds.
  void accept(Batch* requests);
  // Returns whether anything happened.
  bool advance();

 private:
  // A batch that has been carried out, but for what the GPU has yet to do.
  struct Finishing {
    Batch* batch;  // null once the copier has no more use for it
    u32 sequence;
    u64 inbox_ticket, write_ticket;
  };

  // A word for the GPU heap that is, or comes after, a signal whose data is still being copied. Later arrays go ahead.
  struct Delayed {
    wire::Decoded record;
    u64 write_ticket;
    u32 sequence;
  };

  struct Reply {
    u32 token, bytes;
    Local from;  // null for `value`
    u64 value;
    u32 sent = 0;  // bytes
  };
  struct Fetch {
    u32 token, bytes;
    std::vector<u64> values;
    u64 inbox_ticket;  // they are there once it is done
  };

  struct Source {
    std::list<Reply> replies;
    std::unique_ptr<std::deque<Fetch>> fetches;  // made at the first, since an empty one is large
    std::list<Batch*> waiting;                   // by sequence number
    std::list<Finishing> finishing;
    std::list<Delayed> delayed;
    u32 next_sequence = 1;
    u32 offset = sizeof(wire::Header);           // into the first waiting batch
    u64 inbox_ticket = 0, write_ticket = 0;      // of its latest operations
    u64 inbox_before_fence = 0, inbox_data = 0;  // the latter is its latest word that is no signal
    u64 inbox_acquire = 0, bulk_writes = 0;
    bool unacquired = false;  // data has come into the GPU heap that no entry of the inbox has acquired yet
    bool active = false;

    bool is_fetching() const { return fetches && !fetches->empty(); }
  };

  bool run(int pe, Source& source);
  bool execute(int pe, Source& source, const wire::Decoded& record);
  bool retire(int pe, Source& source);
  bool send_replies(int pe, Source& source);
  bool push_or_delay(int pe, Source& source, const wire::Decoded& record);
  void check(const Batch& requests) const;
  char* resolve(int pe, Address address) const;
  static u64* expect_values(Source& source, const wire::Decoded& record, u64 inbox_ticket);
  template <class Use>
  auto with_words(int pe, const wire::Decoded& record, Use use) const;
  void push(int pe, Source& source, const wire::Decoded& record);
  bool push_delayed(int pe, Source& source);

  int my_pe_;
  const Spaces& spaces_;
  Aggregator& aggregator_;
  CopyTracker& copier_;
  Inbox& inbox_;
  LeaseHandler lease_;
  bool is_bulk_ = false;
  PerPe<Source> sources_;
  std::vector<int> active_;
};

}  // namespace kshmem::am
