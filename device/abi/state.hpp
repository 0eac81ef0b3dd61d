// What a kernel knows of the job: the state in each translation unit, and the control block that heads the GPU heap.
#pragma once

#include "pinned.hpp"
#include "team.hpp"

namespace kshmem {

// Raised with every change to a struct in this folder.
constexpr u32 kDeviceAbi = 4;

struct Control {
  alignas(128) u32 ring_tail;
  alignas(128) Cursors cursors;  // a copy of the host's, so that one thread polls the bus and not every waiter
  u32 cursors_wanted;            // set by those who wait for them, since each update costs a fence
  u32 mixed;                     // set once the proxy has carried something to a PE that is otherwise direct
  alignas(128) u64 inbox_head;   // with kInboxLocked while somebody serves it
  alignas(128) u32 failing;      // the first thread to set it gets the mailbox
  u32 stall_reported[StallReport::kPlaces];  // when, on the GPU's clock
  alignas(128) Team teams[kTeamSlots];
  TriggerTable triggers;
  TeamArea areas[kTeamSlots];
  char trial[kTrialBytes];
};
constexpr u64 kInboxLocked = u64{1} << 32;

// A route is the distance from this PE's GPU heap to the mapping of a peer's, or this.
constexpr long long kByProxy = 1;

struct Extent {
  char* base;
  u64 known;     // at least this much exists; Pinned::space_bytes has the current size
  u64 reserved;  // it never grows beyond this
};

struct State {
  int my_pe, n_pes;
  int node_size;  // of the world team
  // These PEs' heaps are mapped one reservation apart, in order, so that their routes need no load from memory.
  int first_mapped, mapped_count;
  // Whether any GPU heap is reached by proxy. Only then may the proxy touch GPU memory, do waiters poll eagerly, and
  // does a call return with work left in the ring.
  bool proxied;
  // NVSHMEM's programs count on this: where the PE is the caller's own, any memory of its GPU will do.
  bool any_own_memory;
  bool triggered;  // whether ordinary calls look for an armed slot
  bool counting;   // operations by path; no PE is mapped then
  Extent spaces[kSpaces];
  const long long* routes;  // null if all that are not mapped go by proxy
  Pinned* pinned;

  KSHMEM_SHARED long long route(int pe) const {
    if (routes != nullptr) return routes[pe];
    const bool mapped = pe >= first_mapped && pe < first_mapped + mapped_count;
    return mapped ? (pe - my_pe) * static_cast<long long>(spaces[kGpuHeap].reserved) : kByProxy;
  }
  KSHMEM_SHARED Control* control() const { return reinterpret_cast<Control*>(spaces[kGpuHeap].base); }
};

}  // namespace kshmem
