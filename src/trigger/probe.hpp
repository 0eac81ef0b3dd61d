// Proves an engine: a kernel fires a put that it has armed, and rounds that are retired write nothing.
#pragma once

#include "switchboard.hpp"

namespace kshmem {

struct ProbeResult {
  u32 lanes = 0;  // that could be fired while all those before them stayed armed
  std::string problem;
  bool stuck = false;  // it still has work, so it must never be destroyed
};

// No other PE may have the same target.
ProbeResult probe(const Site& site, const Switchboard& board, TriggerEngine& engine, int target, u32 most_lanes);

}  // namespace kshmem
