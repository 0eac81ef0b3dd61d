// Where this process sees a symmetric space: its own copy, and the copies of the PEs that it has mapped.
#pragma once

#include <atomic>
#include <optional>
#include <vector>

#include "device/abi/team.hpp"

namespace kshmem {

// A range of a space.
struct Chunk {
  u64 offset, bytes;
};

struct Segment {
  char* base = nullptr;
  std::atomic<u64> size = 0;  // the proxy thread reads it while a heap grows; what else is here is written before it
  u64 reserved = 0;           // also the distance between two copies in the run
  std::vector<char*> copies;  // by PE; null for one that is not mapped
  std::vector<bool> lacks_atomics;         // by PE, those that are mapped only for loads and stores; it may be empty
  int first_mapped = 0, mapped_count = 0;  // the run of PEs around this one that all map each other
  bool on_gpu = false;           // if not, the CPU reads, writes and updates it, and the copies that are mapped
  std::vector<bool> strangers;   // by PE, those that have no such space in common with this one; empty if none
  std::vector<Chunk> variables;  // all that may be written of a space that also holds constants; empty for a heap

  bool writable(u64 offset, u64 bytes) const {
    for (const Chunk& range : variables) {
      if (fits(offset - range.offset, bytes, range.bytes)) return true;
    }
    return variables.empty();
  }
  bool shared_with(int pe) const { return strangers.empty() || !strangers[pe]; }

  bool mapped(int pe) const { return !copies.empty() && copies[pe] != nullptr; }
  bool takes_atomics(int pe) const { return mapped(pe) && (lacks_atomics.empty() || !lacks_atomics[pe]); }
  char* of(int pe) const { return copies[pe]; }
  bool in_run(int pe) const { return pe >= first_mapped && pe < first_mapped + mapped_count; }

  PeerArray peer_array(const Team& team, u64 offset) const {
    if (team.list != nullptr || !in_run(team.pe(0)) || !in_run(team.pe(team.size - 1))) return {};
    return {of(team.start) + offset, team.stride * static_cast<long long>(reserved), team.size};
  }
};

struct Spaces {
  Segment segments[kSpaces];

  Segment& operator[](u32 space) { return segments[space]; }
  const Segment& operator[](u32 space) const { return segments[space]; }

  std::optional<Address> find(const void* pointer) const {
    for (const u32 space : {kHostHeap, kGlobals, kGpuHeap}) {
      const u64 size = segments[space].size.load(std::memory_order_acquire);
      if (size == 0) continue;
      const u64 offset = address_bits(pointer) - address_bits(segments[space].base);
      if (offset < size) return make_address(space, offset);
    }
    return std::nullopt;
  }

  bool shared_with(Address address, int pe) const { return segments[space_of(address)].shared_with(pe); }
  bool writable(Address address, u64 bytes) const {
    return segments[space_of(address)].writable(offset_of(address), bytes);
  }
  bool on_gpu(Address address) const { return segments[space_of(address)].on_gpu; }

  bool holds(Address address, u64 bytes) const {
    return space_of(address) < kSpaces &&
           fits(offset_of(address), bytes, segments[space_of(address)].size.load(std::memory_order_acquire));
  }
};

}  // namespace kshmem
