// The symmetric words through which PEs that share only a team's id find each other.
#pragma once

#include "src/watchdog/peer_status.hpp"

namespace kshmem {

struct TeamRendezvous {
  static constexpr u32 kCounters = 256;
  // An id names a PE and one of its counters. That holds how many have come, above the last one's PE.
  u64 counters[kCounters];
  // What this PE tells the others.
  struct Entry {
    u64 id, free_slots;
    int size, rank;
    int before;  // the PE that came before it
  } entry;
};

// What the host heap begins with.
struct HostHead {
  TeamArea areas[kTeamSlots];
  char trial[kTrialBytes];
  TeamRendezvous rendezvous;
  alignas(128) PeerStatus status;
  LivenessWords liveness;
};

}  // namespace kshmem
