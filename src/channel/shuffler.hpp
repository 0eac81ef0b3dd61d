// KSHMEM_SHUFFLE: holds each operation back for a random time, and keeps only the order that the program has asked for.
#pragma once

#include <map>
#include <random>

#include "src/channel/am/initiator.hpp"
#include "src/support/backoff.hpp"

namespace kshmem {

class Shuffler final : public Initiator::Detour {
 public:
  Shuffler(u64 seed, int n_pes, Initiator& initiator, Aggregator& aggregator, CompletionTracker& tracker,
           CopyTracker& copier)
      : initiator_(initiator),
        aggregator_(aggregator),
        tracker_(tracker),
        copier_(copier),
        random_(seed),
        price_(2 * std::min(n_pes, 16)) {}

  void attach(Pinned& pinned) { bounce_ = pinned.bounce; }

  u64 hold(const Operation& operation) override;
  void fence() override { ++epoch_; }
  // Returns whether anything happened.
  bool advance();

 private:
  struct Held {
    Operation operation;
    std::vector<char> data;  // a put's source, if the caller may change that
    u32 epoch;
    u64 tracker_id;
    u32* caller_count;     // of replies
    bool follows = false;  // an earlier operation on the same bytes
    u64 issued = 0;
    u32 replies = 0, batch = 0;
  };
  // The one source in GPU memory that is being fetched.
  struct Reading {
    Operation operation;
    Clock::time_point start;
    u64 ticket = 0;
  };

  Clock::time_point draw_time();
  bool read_source(const Operation& put);
  bool release();

  Initiator& initiator_;
  Aggregator& aggregator_;
  CompletionTracker& tracker_;
  CopyTracker& copier_;
  std::mt19937_64 random_;
  int price_;  // PEs wait for each other, so all together delay a job for half of its time
  std::multimap<Clock::time_point, std::unique_ptr<Held>> waiting_;
  std::deque<std::unique_ptr<Held>> under_way_;
  u64 bytes_kept_ = 0;
  u32 epoch_ = 0, released_epoch_ = 0;
  Clock::time_point paid_until_{}, latest_{};
  std::span<char> bounce_;
  std::optional<Reading> reading_;
};

}  // namespace kshmem
