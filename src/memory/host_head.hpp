// The runtime's own part of the host heap.
#pragma once

#include "src/watchdog/peer_status.hpp"

namespace kshmem {

// The words through which PEs that share only a team's id find each other.
struct TeamRendezvous {
  static constexpr u32 kCounters = 256;
  // An id names a PE and one of its counters. That holds how many have come, above the last one's PE.
  u64 counters[kCounters];
  // What this PE tells the others.
  struct Entry {
    u64 id, free_slots;  // among the first 64
    u32 slot;            // that it holds, in case none is free on all
    int size, rank;
    int before;  // the PE that came before it
  } entry;
};

// What the host heap begins with. The teams' areas follow it.
struct HostHead {
  alignas(128) u64 first_word;  // other PEs touch it to make their connections
  TeamRendezvous rendezvous;
  alignas(128) PeerStatus status;
  LivenessWords liveness;

  char* team_areas() { return reinterpret_cast<char*>(this + 1); }
};

}  // namespace kshmem
