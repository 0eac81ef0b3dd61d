// What a kernel knows of the job: the state in each translation unit, and the control block that heads the GPU heap.
#pragma once

#include "gda.hpp"
#include "path.hpp"
#include "pinned.hpp"
#include "ring.hpp"
#include "team.hpp"

namespace kshmem {

// Where a block has lent shared memory. The key is 0 in a free entry.
struct LoanEntry {
  u64 key, loan;
};
constexpr u32 kLoanEntries = 4096;

struct Control {
  alignas(128) u32 cursors_wanted;  // a bit for each ring whose cursors somebody waits for, since a copy costs a fence
  u32 rings_used;                   // a bit for each ring but the first that has ever had a message
  HostRing* host_rings;             // for the helper kernel, which has no state
  alignas(128) u64 inbox_head;      // with kInboxLocked while somebody serves it
  alignas(128) u32 failing;         // the first thread to set it gets the mailbox
  u32 stall_reported[StallReport::kPlaces];  // when, on the GPU's clock
  alignas(128) Count counts[kPaths];
  GpuRing rings[kMaxRings];
  TriggerTable triggers;
  LoanEntry loans[kLoanEntries];
  char trial[kTrialBytes];
};
constexpr u64 kInboxLocked = u64{1} << 32;
constexpr u32 kHelperWaits = 1U << 31;  // in cursors_wanted: waiters are to leave the lock to the helper kernel

// A route is the distance from this PE's GPU heap to the mapping of a peer's, or this.
constexpr long long kByProxy = 1;

struct Extent {
  char* base;
  u64 known;     // at least this much exists; Pinned::space_bytes has the current size
  u64 reserved;  // it never grows beyond this
};

// The device ABI. Each module has a copy, which the host writes when the GPU is connected.
struct State {
  u32 abi;  // kDeviceAbi, which the module brings along
  int my_pe, n_pes;
  int node_size;      // of the world team,
  u32 scratch_bytes;  // as is this
  // These PEs' heaps are mapped one reservation apart, in order, so that their routes need no load from memory.
  int first_mapped, mapped_count;
  int inline_count;  // the same, but 0 if calls are counted or some atomics go by proxy, which only the slow route
                     // heeds
  u32 rings, team_slots;
  // Whether any GPU heap is reached by proxy. Only then may the proxy touch GPU memory, do waiters poll eagerly, and
  // does a call return with work left in the ring.
  bool proxied;
  // NVSHMEM's programs count on this: where the PE is the caller's own, any memory of its GPU will do.
  bool any_own_memory;
  bool triggered;  // whether ordinary calls look for an armed slot
  bool counting;   // operations by path
  Extent spaces[kSpaces];
  u64 hinted_offset, hinted_bytes;  // atomics in this part of the GPU heap go by proxy, which leaves some to the NIC
  const long long* routes;          // null if all that are not mapped go by proxy
  // By PE, whether its mapped heap takes only loads and stores. It is null on all PEs if the job has no such link.
  const u8* lacks_atomics;
  Pinned* pinned;
  HostRing* host_rings;
  GpuRing* gpu_rings;
  Team* teams;
  const Hierarchy* hierarchies;  // by slot, in pinned memory
  char* team_areas;
  GdaState gda;

  KSHMEM_SHARED long long route(int pe) const {
    if (routes != nullptr) return routes[pe];
    return is_direct(pe) ? (pe - my_pe) * static_cast<long long>(spaces[kGpuHeap].reserved) : kByProxy;
  }
  KSHMEM_SHARED bool is_direct(int pe) const {
    if (routes != nullptr) return routes[pe] != kByProxy;
    return static_cast<u32>(pe - first_mapped) < static_cast<u32>(mapped_count);
  }
  KSHMEM_SHARED Control* control() const { return reinterpret_cast<Control*>(spaces[kGpuHeap].base); }
};

}  // namespace kshmem
