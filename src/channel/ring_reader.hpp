// The consumer's side of a ring: it turns kernels' messages into operations, and tells kernels how far those have come.
#pragma once

#include <array>
#include <deque>
#include <memory>
#include <span>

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
  bool has_read(u32 position) const { return reached(submitted_, position); }

 private:
  // For the messages of one operation or run that threads wait for.
  struct Answer final : CompletionCounter {
    explicit Answer(RingReader& by) : CompletionCounter(CallsBack{}), reader(by) {}
    void completed() override;

    RingReader& reader;
    std::vector<u32> positions;
    std::vector<u64> results;
    CompletionCounter* generation = nullptr;  // which it holds, if it stands in for that
  };
  // Such a message keeps its cells until the answer has been read.
  struct Kept {
    // It is made in place, since a copy would wait for the stores before it, and those miss the cache.
    Kept(u32 at, u32 count) : position(at), cells(count) {}
    u32 position, cells;
  };
  // The words that have been read for a PE.
  struct Gathered {
    u64 head = 0;  // the command and the PE, as a cell has them
    u32 count = 0, submitted = 0;
    u32 positions[WordRun::kMost];
    u64 numbers[3 * WordRun::kMost];
  };

  Cell& cell_at(u32 position) const { return ring_.cells[position % kRingCells]; }
  u32 reclaimed() const { return kept_.empty() ? read_ : kept_.front().position; }
  void reclaim();
  Op op_of(const Cell& cell) const;
  template <class Submit>
  bool with_answer(Op& op, std::span<const u32> positions, Submit submit);
  bool submit_message(OpSink& sink, const Cell& cell);
  bool submit_words(OpSink& sink, Gathered& words);
  bool submit_all_words(OpSink& sink);
  Gathered* begin_words(OpSink& sink, const Cell& cell);
  void read_messages(OpSink& sink);

  int n_pes_;
  HostRing& ring_;
  const Spaces& spaces_;
  CompletionTracker& tracker_;
  u32 read_ = 0, submitted_ = 0, answered_ = 0;
  std::deque<Kept> kept_;
  std::deque<Answer> answers_;
  std::vector<Answer*> idle_answers_;
  std::array<std::unique_ptr<Gathered>, 64> gathered_;  // by PE, modulo their number
  std::vector<Gathered*> in_use_;
  Cursors published_{};
  bool has_answers_ = false;
};

}  // namespace kshmem
