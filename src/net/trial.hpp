// Proves that the transport can write and read a heap: each PE writes to the next, and reads that back.
#pragma once

#include "src/bootstrap/node.hpp"
#include "src/channel/channels.hpp"

namespace kshmem {

struct TransferTrial {
  Address scratch;  // the heap's area for trials
  char* memory;     // the same
  std::function<void(void* to, const void* from, u64 bytes)> copy;
  std::function<const Transport::LocalRegion&()> register_first_chunk;

  // Collective. Returns how the chunk was registered, or throws on every PE.
  std::string run(Channels& channels, const Node& node) const;
};

}  // namespace kshmem
