// Turns this PE's operations into records, and puts the replies where they belong. No call waits: each takes what it
// has room for, and is made again for the rest.
#pragma once

#include "carrier.hpp"

namespace kshmem {

class Initiator {
 public:
  Initiator(int n_pes, Carrier& carrier, Ledger& ledger, Copier& copier);

  // Where a reply goes. `outstanding`, if not null, counts the replies that have yet to arrive.
  struct Reply {
    Local to;
    u32* outstanding;
  };

  // These return how many bytes they have taken. Data on the GPU has been read once the copier reaches read_ticket().
  u64 put(int pe, Address to, Local from, u64 bytes);
  u64 get(int pe, Address from, u64 bytes, Reply reply);
  // The reply, if it fetches, is the first `keep` bytes of the old value.
  bool word(int pe, Command command, Address address, u64 operand, u64 expected, Reply reply, u32 keep);
  // Orders what follows behind what came before, for each PE.
  void fence() { ++epoch_; }

  u64 read_ticket() const { return read_ticket_; }

  void accept(Batch* responses);
  // Finishes replies that were on their way into GPU memory.
  void advance();

 private:
  struct Pending {
    Reply reply{};
    u32 bytes = 0;  // 0 if it awaits nothing
    int pe = 0;
    u64 ledger_id = 0;
  };
  struct Landing {
    u64 write_ticket;
    Batch* batch;
    std::vector<u32> tokens;
  };

  void begin(Batch& batch, wire::Kind kind, u32 command, u32 bytes, Address address);
  u32 expect(int pe, Reply reply, u32 bytes);
  void finish(u32 token);

  Carrier& carrier_;
  Ledger& ledger_;
  Copier& copier_;
  u32 epoch_ = 0;
  std::vector<u32> epochs_;  // of the last record to each PE
  u64 read_ticket_ = 0;
  std::vector<Pending> pending_;
  std::vector<u32> free_tokens_;
  std::deque<Landing> landings_;
};

}  // namespace kshmem
