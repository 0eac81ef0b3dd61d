// The number by which the library tells whether kernels were compiled against its own layout.
#pragma once

#include "../platform/qualifiers.hpp"
#include "state.hpp"

namespace kshmem {
namespace layout {

// To be raised when a field changes its meaning but not its place. The hash notices the rest.
constexpr u64 kRevision = 8;

KSHMEM_SHARED constexpr u64 mix(u64 sum) { return sum; }
template <class... Rest>
KSHMEM_SHARED constexpr u64 mix(u64 sum, u64 next, Rest... rest) {
  return mix(((sum >> 31 ^ sum) + next + 1) * 0x9e3779b97f4a7c15ULL, rest...);
}

constexpr u64 kOfState =
    mix(sizeof(State), KSHMEM_AT(State, my_pe), KSHMEM_AT(State, first_mapped), KSHMEM_AT(State, proxied),
        KSHMEM_AT(State, spaces), KSHMEM_AT(State, routes), KSHMEM_AT(State, pinned), KSHMEM_AT(State, host_rings),
        KSHMEM_AT(State, gpu_rings), sizeof(Control), KSHMEM_AT(Control, inbox_head), KSHMEM_AT(Control, failing),
        KSHMEM_AT(Control, triggers));
constexpr u64 kOfPinned =
    mix(sizeof(Pinned), KSHMEM_AT(Pinned, inbox), KSHMEM_AT(Pinned, inbox_done), KSHMEM_AT(Pinned, mailbox),
        KSHMEM_AT(Pinned, stalls), KSHMEM_AT(Pinned, arm_requests), KSHMEM_AT(Pinned, doorbells),
        KSHMEM_AT(Pinned, inbox_results), sizeof(Mailbox), sizeof(StallReport), kInboxCells, kInboxRound);
constexpr u64 kOfRings = mix(sizeof(HostRing), KSHMEM_AT(HostRing, cells), sizeof(GpuRing), KSHMEM_AT(GpuRing, fences),
                             sizeof(Cell), kRingCells, kMaxInline, kBulkBytes, Command::kHostBits);
constexpr u64 kOfTriggers =
    mix(sizeof(TriggerTable), KSHMEM_AT(TriggerTable, slots), sizeof(TriggerSlot), KSHMEM_AT(TriggerSlot, arrivals),
        sizeof(Doorbells), sizeof(Step), kLearntSlots, kPlanSlots);
constexpr u64 kOfTeams =
    mix(sizeof(Team), sizeof(TeamSignals), KSHMEM_AT(TeamSignals, notes), KSHMEM_AT(TeamSignals, from_peer), kRadix,
        kLargeSlots, kLargeScratch, kSmallScratch, sizeof(Member), KSHMEM_AT(State, teams), sizeof(Hierarchy),
        kLargeStaging, kSmallStaging, kStagingBytes, kMaxParts);
constexpr u64 kOfGda = mix(KSHMEM_AT(State, gda), sizeof(GdaQueue), KSHMEM_AT(GdaQueue, link), sizeof(GdaTables),
                           KSHMEM_AT(GdaTables, granules), sizeof(GdaResult), kGdaDepth);

}  // namespace layout

// The top bit keeps it apart from the small numbers of releases that counted by hand.
constexpr u32 kDeviceAbi =
    static_cast<u32>(layout::mix(layout::kRevision, layout::kOfState, layout::kOfPinned, layout::kOfRings,
                                 layout::kOfTriggers, layout::kOfTeams, layout::kOfGda) >>
                     32) |
    1U << 31;

// What a module's state is until the host writes it.
KSHMEM_SHARED constexpr State unbound_state() {
  State state{};
  state.abi = kDeviceAbi;
  return state;
}

}  // namespace kshmem
