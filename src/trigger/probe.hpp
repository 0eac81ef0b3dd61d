// Proves a backend: a kernel fires a put that it has armed, and rounds that are retired write nothing.
#pragma once

#include "backends.hpp"

namespace kshmem {

struct ProbeResult {
  u32 slots = 0;  // that could be fired while all those before them stayed armed
  std::string problem;
  bool stuck = false;  // it still has work, so it must never be destroyed
};

// No other PE may have the same target.
ProbeResult probe(const TriggerContext& context, TriggerBackends& backends, TriggerBackend& backend, int target,
                  u32 most_slots);

}  // namespace kshmem
