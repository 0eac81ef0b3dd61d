// The host's side of the inbox, through which the GPU itself carries out every word operation on a GPU heap.
// A ticket of 0 is always done.
#pragma once

#include <vector>

#include "copier.hpp"
#include "src/support/backoff.hpp"

namespace kshmem {

class Inbox {
 public:
  Inbox(Copier& copier, int my_pe) : copier_(copier), my_pe_(my_pe) {}

  void attach(Pinned& pinned, Control* control) {
    pinned_ = &pinned;
    control_ = control;
    buckets_.resize(1U << kBucketBits);
  }

  bool full() const { return pushed_ - done_ == kInboxCells; }
  u64 push(Command command, void* word, u64 operand, u64 expected);
  bool done(u64 ticket) const { return done_ >= ticket; }
  // Good from the poll that finds it done until the next push.
  u64 result(u64 ticket) const { return pinned_->inbox_results[(ticket - 1) % kInboxCells]; }

  // Returns whether anything has finished. Starts the helper kernel if no waiting thread seems to be serving.
  bool poll();

 private:
  // The latest entry that changes some bytes of an 8-byte word and is not waited for.
  struct Update {
    u64 word;
    u32 index;
    u16 command;
    u8 bytes;  // a bit for each
  };
  struct alignas(64) Bucket {
    Update updates[4];
  };
  static constexpr u32 kBucketBits = 11;

  Command kept_in_order(Command command, const void* word);

  Copier& copier_;
  int my_pe_;
  Pinned* pinned_ = nullptr;
  Control* control_ = nullptr;
  u64 pushed_ = 0, done_ = 0, helper_ = 0;
  std::vector<Bucket> buckets_;
  u32 last_ordered_ = 0;
  bool waiters_ = true;  // whether a waiting thread, and not the helper, served the last entries
  bool watching_ = false, warned_ = false;
  Clock::time_point since_;  // when it last moved
};

}  // namespace kshmem
