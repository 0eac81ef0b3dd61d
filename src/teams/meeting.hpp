// The symmetric words through which PEs that share only a team's id find each other.
#pragma once

#include "notice.hpp"

namespace kshmem {

struct Meeting {
  static constexpr u32 kDoors = 256;
  // An id names a PE and one of its doors. That holds how many have come, above the last one's PE.
  u64 doors[kDoors];
  // What this PE tells the others.
  struct Card {
    u64 id, free_slots;
    int size, rank;
    int before;  // the PE that came before it
  } card;
};

// What the host heap begins with.
struct HostHead {
  TeamArea areas[kTeamSlots];
  char trial[kTrialBytes];
  Meeting meeting;
  alignas(128) Notice notice;
  Vitals vitals;
};

}  // namespace kshmem
