// The consumer's side of the ring: it hands kernels' messages to the initiator, and tells them how far it has come.
#pragma once

#include "src/channel/am/initiator.hpp"
#include "src/memory/segment.hpp"

namespace kshmem {

class RingReader {
 public:
  RingReader(int n_pes, Pinned& pinned, const Spaces& spaces, Initiator& initiator, CompletionTracker& tracker);

  // Returns whether anything happened.
  bool advance();
  void publish_cursors();

 private:
  // A message whose cells hold a reply, until the kernel has read it.
  struct Held {
    u32 position, cells;
  };
  // A put from symmetric memory, until its source has been read.
  struct Reading {
    u32 position;
    Initiator::Sources sources;
  };

  Cell& cell_at(u32 position) const { return pinned_.ring[position % kRingCells]; }
  u32 reclaimed() const { return held_.empty() ? read_ : held_.front().position; }
  bool issue(const Cell& cell);
  bool transfer(const Cell& cell, Local local, bool put);
  Local symmetric_buffer(const Cell& cell) const;
  void clear(u32 position, u32 cells) const;

  int n_pes_;
  Pinned& pinned_;
  const Spaces& spaces_;
  Initiator& initiator_;
  CompletionTracker& tracker_;
  u32 read_ = 0;
  u64 issued_ = 0;  // bytes of the message at read_
  std::deque<Held> held_;
  std::deque<Reading> readings_;
  Cursors published_{};
};

}  // namespace kshmem
