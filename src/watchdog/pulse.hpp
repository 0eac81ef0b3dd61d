// Shows the PEs of this node that this one lives, and finds one of them that has died.
#pragma once

#include <optional>

#include "src/bootstrap/node.hpp"
#include "src/memory/segment.hpp"
#include "src/teams/meeting.hpp"

namespace kshmem {

inline Vitals& vitals_of(const Spaces& spaces, int pe) {
  return reinterpret_cast<HostHead*>(spaces[kHostHeap].of(pe))->vitals;
}

// The thread that makes it must also destroy it.
class Pulse {
 public:
  Pulse(const Node& node, const Spaces& spaces);
  Pulse(const Pulse&) = delete;
  Pulse& operator=(const Pulse&) = delete;
  ~Pulse();

  std::optional<int> dead_pe() const;
  // The status, once a PE of this node has begun to end the job.
  std::optional<int> ending() const;

 private:
  const Node& node_;
  const Spaces& spaces_;
};

}  // namespace kshmem
