// Posts this PE's status and reads the others', by load within the node and else through the channel. It never waits
// for another PE.
#pragma once

#include <map>

#include "src/channel/channels.hpp"
#include "src/memory/host_head.hpp"

namespace kshmem {

class StatusExchange {
 public:
  StatusExchange(const Spaces& spaces, Channel& channel) : heap_(spaces[kHostHeap]), channel_(channel) {}

  void post(PeerStatus status);
  // Begins a round of reading.
  void turn() { ++round_; }
  // The PE's last answer; from another node that is the answer to the round before. Null if there is none yet.
  const PeerStatus* latest(int pe);
  // The same, if it has been renewed since the one before.
  const PeerStatus* live(int pe);
  // Whether it has left a question unanswered for many rounds.
  bool silent(int pe) const;

 private:
  struct Reading {
    std::optional<PeerStatus> status;
    u64 asked = 0, answered = 0, renewed = 0;  // rounds
  };

  const Segment& heap_;
  Channel& channel_;
  std::map<int, Reading> readings_;
  u64 round_ = 1;
};

}  // namespace kshmem
