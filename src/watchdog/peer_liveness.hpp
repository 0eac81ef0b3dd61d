// Shows the PEs of this node that this one lives, and finds one of them that has died.
#pragma once

#include <optional>

#include "src/bootstrap/node.hpp"
#include "src/memory/host_head.hpp"
#include "src/memory/segment.hpp"

namespace kshmem {

inline LivenessWords& liveness_of(const Spaces& spaces, int pe) {
  return reinterpret_cast<HostHead*>(spaces[kHostHeap].of(pe))->liveness;
}

// The thread that makes it must also destroy it.
class PeerLiveness {
 public:
  PeerLiveness(const Node& node, const Spaces& spaces);
  PeerLiveness(const PeerLiveness&) = delete;
  PeerLiveness& operator=(const PeerLiveness&) = delete;
  ~PeerLiveness();

  std::optional<int> dead_pe() const;
  // The status, once a PE of this node has begun to end the job.
  std::optional<int> ending() const;

 private:
  const Node& node_;
  const Spaces& spaces_;
};

}  // namespace kshmem
