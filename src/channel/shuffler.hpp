// KSHMEM_SHUFFLE: wraps a channel's send queue, holds each operation back for a random time, and keeps only the order
// that the program has asked for.
#pragma once

#include <list>
#include <map>
#include <random>
#include <span>

#include "op.hpp"
#include "src/delivery/copy_tracker.hpp"

namespace kshmem {

class Shuffler final : public OpSink {
 public:
  // `bounce` is pinned, for the sources in GPU memory.
  Shuffler(u64 seed, int n_pes, OpSink& inner, CopyTracker& copier, std::span<char> bounce)
      : inner_(inner), copier_(copier), bounce_(bounce), random_(seed), price_(2 * std::min(n_pes, 16)) {}

  bool submit(Op& op) override;
  void fence() override { ++epoch_; }
  // Returns whether anything happened.
  bool advance();

 private:
  struct Held {
    Op op;
    std::vector<char> source;  // a copy, if the caller may change the original
    u64 fetched = 0;           // bytes of that
    Clock::time_point fetch_at;
    CompletionCounter fetching, sending;

    bool has_source() const { return fetched == source.size(); }
  };

  Clock::time_point draw_time();
  bool fetch_sources();
  bool release();

  OpSink& inner_;
  CopyTracker& copier_;
  std::span<char> bounce_;
  std::mt19937_64 random_;
  int price_;  // PEs wait for each other, so all together delay a job for half of its time
  std::multimap<Clock::time_point, std::unique_ptr<Held>> waiting_;
  std::deque<Held*> to_fetch_;
  u64 in_bounce_ = 0;  // bytes of the first of those
  std::list<std::unique_ptr<Held>> under_way_;
  u64 bytes_kept_ = 0;
  u32 epoch_ = 0, released_epoch_ = 0;
  Clock::time_point paid_until_{}, latest_{};
};

}  // namespace kshmem
