// The consumer's side of a ring: it turns kernels' messages into operations, and tells kernels how far those have come.
#pragma once

#include <deque>

#include "completion_tracker.hpp"
#include "device/abi/ring.hpp"
#include "src/memory/segment.hpp"

namespace kshmem {

class RingReader {
 public:
  RingReader(int n_pes, HostRing& ring, const Spaces& spaces, CompletionTracker& tracker)
      : n_pes_(n_pes), ring_(ring), spaces_(spaces), tracker_(tracker) {}

  // Returns whether anything happened.
  bool advance(OpSink& sink);
  void publish_cursors();
  // Whether every message before this position has been taken.
  bool has_read(u32 position) const { return reached(read_, position); }

 private:
  // A message that a thread waits for. Its cells are kept until that has read the answer.
  struct Awaited final : CompletionCounter {
    Awaited(RingReader& by, u32 at, u32 length)
        : CompletionCounter(CallsBack{}), reader(by), position(at), cells(length) {}
    void completed() override;

    RingReader& reader;
    u32 position, cells;
    u64 result = 0;
    CompletionCounter* generation = nullptr;  // which it holds, if it stands in for that
  };

  Cell& cell_at(u32 position) const { return ring_.cells[position % kRingCells]; }
  u32 reclaimed() const { return awaited_.empty() ? read_ : awaited_.front().position; }
  Op op_of(const Cell& cell) const;
  bool submit_awaited(OpSink& sink, Op& op, u32 cells);
  void clear(u32 position, u32 cells) const;

  int n_pes_;
  HostRing& ring_;
  const Spaces& spaces_;
  CompletionTracker& tracker_;
  u32 read_ = 0, answered_ = 0;
  std::deque<Awaited> awaited_;
  Cursors published_{};
  bool has_answers_ = false;
};

}  // namespace kshmem
