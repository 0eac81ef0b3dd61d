// A team, and the symmetric memory that its collectives work in. Both heaps have one area for each team slot.
#pragma once

#include "operation.hpp"

namespace kshmem {

// Every job has this many slots, and their areas are large. Those that KSHMEM_MAX_TEAMS adds have small ones.
constexpr u32 kLargeSlots = 67;
// The predefined teams: all PEs, those of this node under two names, and those with this PE's rank on their node.
constexpr u32 kWorldSlot = 0, kSharedSlot = 1, kNodeSlot = 2, kSameRankSlot = 3, kPredefinedSlots = 4;
// NVSHMEM predefines three more, for hardware that kshmem does not use. Each holds only this PE.
constexpr u32 kFirstSelfSlot = 6, kSelfSlots = 3;
KSHMEM_SHARED bool is_self_slot(u64 slot) { return slot - kFirstSelfSlot < kSelfSlots; }

// Collectives talk to at most this many PEs in a step, which keeps a team's area the same size for any PE count.
constexpr int kRadix = 8;
constexpr int kRounds = 11;   // kRadix to this power exceeds any PE count
constexpr u32 kLlBytes = 64;  // reductions up to this size travel with their flags
constexpr u32 kLlRoom = 128;  // at the start of the scratch area, which is all of it that those use
constexpr u32 kLargeScratch = 224U << 10, kSmallScratch = kLlRoom + (8U << 10);
// A job with a transport also has staging memory behind the areas. The world team and those in a few other slots use it
// in place of their scratch memory if they span nodes, since a piece must be large to be worth a trip over the network.
// The large parts are the world's and those of the first two teams that a program makes.
constexpr u32 kLargeStaging = 8U << 20, kLargeStagingParts = 1 + kFirstSelfSlot - kPredefinedSlots;
constexpr u32 kOneShotBytes = 512U << 10, kSmallStaging = 2 * kOneShotBytes + kLlRoom, kSmallStagingParts = 6;
constexpr u32 kStagingBytes = kLargeStagingParts * kLargeStaging + kSmallStagingParts * kSmallStaging;
constexpr u32 kMaxParts = 16;  // into which a pipelined collective is cut

// OpenSHMEM's handle is a team's slot plus one, and NVSHMEM's is the slot itself.
struct TeamHandle {
  // NOLINTBEGIN(*-explicit-*): the calls of both interfaces pass theirs as they are
  KSHMEM_SHARED TeamHandle(const void* handle) : slot(address_bits(handle) - 1) {}
  KSHMEM_SHARED TeamHandle(int index) : slot(static_cast<u64>(index)) {}
  // NOLINTEND(*-explicit-*)
  KSHMEM_SHARED bool invalid() const { return slot == ~u64{0}; }
  u64 slot;
};

// From the lowest bit, a context's handle has 24 bits of its team's handle, 4 of its channel, and a serial number.
KSHMEM_SHARED u64 context_handle(u64 serial, u32 channel, u32 slot) {
  return (serial << 4 | channel) << 24 | (slot + 1);
}
KSHMEM_SHARED u64 slot_of_context(const void* handle) { return (address_bits(handle) & 0xffffff) - 1; }
KSHMEM_SHARED u32 channel_of_context(const void* handle) { return address_bits(handle) >> 24 & 15; }

// Members mostly have a team in the same slot. Where they do not, their areas lie `shift` bytes from this PE's.
struct alignas(8) Member {
  int pe, shift;

  template <class T>
  KSHMEM_SHARED T* theirs(T* in_my_area) const {
    return reinterpret_cast<T*>(reinterpret_cast<char*>(in_my_area) + shift);
  }
};

struct Team {
  int start, stride, size;  // size is 0 in a free slot
  int rank;                 // of this PE
  int node_size;            // members come in runs of this many to a node; 1 if the runs are uneven or go by proxy
  u32 scratch_bytes;        // that every member has
  // If the PEs are not evenly spaced or their slots differ, start and stride count in this list, in pinned memory.
  const Member* list;

  KSHMEM_SHARED int place(int member) const { return start + member * stride; }
  KSHMEM_SHARED int pe(int member) const { return list == nullptr ? place(member) : list[place(member)].pe; }
  KSHMEM_SHARED Member at(int member) const { return list == nullptr ? Member{place(member), 0} : list[place(member)]; }
  // -1 for a PE outside the team.
  KSHMEM_SHARED int member(int wanted) const {
    int index = (wanted - start) / stride;
    if (list != nullptr) {
      KSHMEM_NO_UNROLL
      for (index = 0; index < size && pe(index) != wanted;) ++index;
    }
    return index >= 0 && index < size && pe(index) == wanted ? index : -1;
  }
  KSHMEM_SHARED bool spans_nodes() const { return node_size != size; }
  KSHMEM_SHARED bool two_levels() const { return node_size > 1 && node_size < size; }
  // Whether a member should avoid talking to all others. Within a node, and among a few, that is the quickest way.
  KSHMEM_SHARED bool is_wide() const { return size > kRadix && spans_nodes(); }
  // The members on this PE's node, and those that have its place on each node.
  KSHMEM_SHARED Team row() const {
    return {place(rank - rank % node_size), stride, node_size, rank % node_size, node_size, scratch_bytes, list};
  }
  KSHMEM_SHARED Team column() const {
    return {place(rank % node_size), stride * node_size, size / node_size, rank / node_size, 1, scratch_bytes, list};
  }
  KSHMEM_SHARED Team self() const { return {pe(rank), 1, 1, 0, 1, scratch_bytes, nullptr}; }
};

// How a team lies on the nodes, in any order and any numbers. The first members of each node are its *gateways*, as
// many as the smallest node has, and only they send to other nodes. Each gateway owns one slice of a collective's data.
struct Hierarchy {
  Team row;     // the members on this PE's node
  Team column;  // the gateways that have this PE's place on each node; its size is 0 if this PE is none
  int nodes, gateways;
  int first_slice, slice_step;  // member i of the column owns slice first_slice + i * slice_step
  bool slices_are_ranks;        // every member is a gateway, and owns the slice of its own rank
  const int* node_of;           // by member; null if each member counts as a node

  // As if each member were alone on its node.
  KSHMEM_SHARED static Hierarchy flat(const Team& team) {
    return {team.self(), team, team.size, 1, 0, 1, true, nullptr};
  }
  KSHMEM_SHARED bool is_flat() const { return node_of == nullptr; }
};

// Four bytes of data under a four-byte flag: the two arrive together, so neither side needs a fence.
using Packet = u64;
struct alignas(32) PacketRow {
  Packet packet[kLlBytes / 4];
  Packet hash;  // the hash of the sender's signature
};

// From a member's children in the tree, and from its parent.
enum class TreeSignal : u8 { arrived, released };

// What a part of a pipelined collective waits for.
enum class PartSignal : u8 { operands, results, finished };

// Counts of calls live here, not in launch arguments, so that a captured graph can be replayed.
struct TeamSignals {
  alignas(128) Vector signature;  // of this PE's latest call
  u64 sum;                        // of the hashes of its barriers
  u64 exchanges;
  u64 notes[2];                                 // for a collect: sizes and offsets
  u32 warps_gathered, gatherings;               // for a barrier by several warps
  u32 blocks_begun, blocks_ended, team_met;     // for a call that a grid's blocks share
  u64 passes;                                   // over the tree or in one shot, which count as exchanges too
  alignas(128) u64 arrived[3][kRounds];         // by level and round
  u64 stored[2][2][kRadix];                     // in their place, among few: by level, parity and sender
  u64 tree[2];                                  // by TreeSignal: sums of hashes, which are 0 between passes
  u64 delivered[2];                             // the same for each one-shot buffer,
  u64 parts[kMaxParts][3];                      // and by PartSignal
  alignas(128) PacketRow from_peer[2][kRadix];  // by parity of the exchange and by sender
  PacketRow from_child[2 * kRadix];             // those on the node, then other nodes
  PacketRow from_parent;

  // Members that agree on their calls take the same steps.
  KSHMEM_SHARED static u32 steps(u64 sum, u64 exchanges) { return static_cast<u32>(sum + exchanges); }
};

// Both heaps set this much aside for trying transports. A trial that has timed out may still write there.
constexpr u32 kTrialBytes = 192U << 10;

struct TeamArea {
  TeamSignals signals;

  KSHMEM_SHARED char* scratch() { return reinterpret_cast<char*>(this + 1); }
  // From the first slot's area.
  KSHMEM_SHARED static u64 offset(u32 slot) {
    return slot * (sizeof(TeamSignals) + kSmallScratch) +
           (slot < kLargeSlots ? slot : kLargeSlots) * u64{kLargeScratch - kSmallScratch};
  }
  KSHMEM_SHARED static TeamArea* of(char* first, u32 slot) { return reinterpret_cast<TeamArea*>(first + offset(slot)); }

  // How much staging memory a slot has, and where a team's scratch memory is among `slots` areas.
  KSHMEM_SHARED static u32 staging_bytes(u32 slot) {
    if (slot == kWorldSlot || (slot >= kPredefinedSlots && slot < kFirstSelfSlot)) return kLargeStaging;
    return slot == kSameRankSlot || slot - (kFirstSelfSlot + kSelfSlots) < kSmallStagingParts - 1 ? kSmallStaging : 0;
  }
  KSHMEM_SHARED static char* scratch_of(char* first, u32 slots, u32 slot, const Team& team) {
    if (team.scratch_bytes <= kLargeScratch) return of(first, slot)->scratch();
    const u32 large = slot == kWorldSlot ? 0 : slot - (kPredefinedSlots - 1);
    const u32 small = slot == kSameRankSlot ? 0 : slot - (kFirstSelfSlot + kSelfSlots - 1);
    return first + offset(slots) +
           (team.scratch_bytes == kLargeStaging ? large * kLargeStaging
                                                : kLargeStagingParts * kLargeStaging + small * kSmallStaging);
  }
};

// An object that is mapped at even distances for all members of a team. `first` is null if it is not.
struct PeerArray {
  char* first;
  long long pitch;
  int count;

  KSHMEM_SHARED char* at(int member) const { return first + member * pitch; }
};

}  // namespace kshmem
