// Emulates what cuda_tma.hpp has. Every step is taken as late as is allowed, so code that forgets a wait fails here.
#pragma once

#include <string.h>

#include <deque>
#include <map>
#include <vector>

#include "cpu_language.hpp"

#define KSHMEM_HAS_TMA 1

namespace kshmem {
namespace platform {

// A block runs on one OS thread from start to end.
struct EmulatedTma {
  struct Copy {
    char* to;
    const char* from;
    u32 bytes;
    std::vector<char> data;  // once a store has read its source
  };
  std::map<u64, Copy> loads;  // by barrier
  std::deque<Copy> stores;
  const kshmem_cpu_thread* storer = nullptr;

  static EmulatedTma& of_block() {
    static thread_local EmulatedTma tma;
    return tma;
  }
};

using SharedAddress = u64;
inline SharedAddress shared_address(const void* pointer) { return address_bits(pointer); }
inline u32 shared_bytes() { return kshmem_cpu_self()->shared_bytes; }
inline bool is_shared(const void* pointer) {
  return address_bits(pointer) - address_bits(kshmem_cpu_self()->dynamic_shared) < shared_bytes();
}
// Grids that run at once are not told apart, as in a graph. The blocks of one grid then never want the same entry.
inline u64 grid_id() { return 0; }
inline void fence_for_tma() {}

// It holds the number of phases that have ended.
inline void open_tma_barrier(SharedAddress barrier) { *reinterpret_cast<u64*>(barrier) = 0; }
inline void close_tma_barrier(SharedAddress /*barrier*/) {}

inline void tma_load(SharedAddress shared, const char* global, u32 bytes, SharedAddress barrier) {
  char* to = static_cast<char*>(memset(reinterpret_cast<char*>(shared), 0xee, bytes));
  EmulatedTma::of_block().loads[barrier] = {to, global, bytes, {}};
}

inline void await_tma_load(SharedAddress barrier, u32 parity) {
  u64& phases = *reinterpret_cast<u64*>(barrier);
  if (phases % 2 != parity) return;
  const EmulatedTma::Copy& load = EmulatedTma::of_block().loads.at(barrier);
  memcpy(load.to, load.from, load.bytes);
  ++phases;
}

inline void tma_store(char* global, SharedAddress shared, u32 bytes) {
  EmulatedTma::of_block().storer = kshmem_cpu_self();
  EmulatedTma::of_block().stores.push_back({global, reinterpret_cast<const char*>(shared), bytes, {}});
}

template <int Latest>
void await_tma_sources() {
  EmulatedTma& tma = EmulatedTma::of_block();
  for (size_t i = 0; i + Latest < tma.stores.size() && tma.storer == kshmem_cpu_self(); ++i) {
    EmulatedTma::Copy& store = tma.stores[i];
    if (store.data.empty()) store.data.assign(store.from, store.from + store.bytes);
  }
}

inline void await_tma_stores() {
  if (shared_bytes() == 0 || EmulatedTma::of_block().storer != kshmem_cpu_self()) return;
  await_tma_sources<0>();
  for (const EmulatedTma::Copy& store : EmulatedTma::of_block().stores)
    memcpy(store.to, store.data.data(), store.bytes);
  EmulatedTma::of_block().stores.clear();
}

}  // namespace platform
}  // namespace kshmem
