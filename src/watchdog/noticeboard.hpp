// Posts this PE's notice and reads the others', by load within the node and else through the engine. It never waits
// for another PE.
#pragma once

#include <map>

#include "src/proxy/engine.hpp"
#include "src/teams/meeting.hpp"

namespace kshmem {

class Noticeboard {
 public:
  Noticeboard(const Spaces& spaces, Engine& engine) : heap_(spaces[kHostHeap]), engine_(engine) {}

  void post(Notice notice);
  // Begins a round of reading.
  void turn() { ++round_; }
  // The PE's last answer; from another node that is the answer to the round before. Null if there is none yet.
  const Notice* latest(int pe);
  // The same, if it has been renewed since the one before.
  const Notice* live(int pe);
  // Whether it has left a question unanswered for many rounds.
  bool silent(int pe) const;

 private:
  struct Reading {
    std::optional<Notice> notice;
    u64 asked = 0, answered = 0, renewed = 0;  // rounds
  };

  const Segment& heap_;
  Engine& engine_;
  std::map<int, Reading> readings_;
  u64 round_ = 1;
};

}  // namespace kshmem
