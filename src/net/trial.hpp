// Proves what a transport can do with a kind of memory: each PE writes to the next, and reads that back. Then every
// other PE does so again while its target leaves the transport alone, and tries atomics too.
#pragma once

#include "src/bootstrap/node.hpp"
#include "transports/transport.hpp"

namespace kshmem {

struct TransferTrial {
  DeviceMemory memory;  // what is registered
  std::size_t offset;   // of kTrialBytes in it that may be overwritten
  std::function<void(void* to, const void* from, std::size_t bytes)> copy;
  bool with_atomics;

  // They hold for all PEs.
  struct Findings {
    std::string way;  // of registering
    bool claims_offload, offloads, has_atomics;
  };

  // Collective. It uses a sibling of the transport, since a failure may break a connection. Throws on every PE if
  // transfers do not work.
  Findings run(const Transport& transport, const Node& node) const;
};

}  // namespace kshmem
