// The pinned host memory through which a PE's kernels and its host talk: ring, inbox, mailbox and doorbells.
#pragma once

#include "cell.hpp"
#include "fault.hpp"
#include "stall.hpp"
#include "trigger.hpp"

namespace kshmem {

constexpr u32 kRingCells = 1U << 17;
constexpr u32 kMaxInline = 4096;  // bytes of data in one ring message
constexpr u32 kInboxCells = 1U << 15;
constexpr u32 kInboxRound = 512;  // the most entries that are carried out side by side

constexpr u64 kServedByHelper = u64{1} << 32;

// A message is one cell, and then its data.
KSHMEM_SHARED u32 cells_for(u32 bytes) { return 1 + (bytes + 31) / 32; }

// The host clears ring cells after use, so their mark is always set. Inbox cells stay, so theirs flips on each lap.
KSHMEM_SHARED u64 inbox_mark(u32 index) { return (index & kInboxCells) != 0 ? 0 : Cell::kMark; }

// How far the host has come in the ring. Each is a count of cells that wraps.
struct alignas(16) Cursors {
  u32 reclaimed;  // cells before it may be written again
  u32 sent;       // puts before it are done with their source
  u32 completed;  // operations before it have taken effect, and their results have arrived
  u32 sum;        // in the GPU's copy, of the others, so that one register tells whether any has moved
};

struct Pinned {
  // Written by the host.
  alignas(128) Cursors cursors;
  alignas(128) u64 space_bytes[kSpaces];
  alignas(128) Cell inbox[kInboxCells];
  char names[128 << 10];  // of the calls made on streams, with room for all that there are
  // Written by the GPU.
  alignas(128) u64 marks[3];    // how far each of the copier's queues has come
  alignas(128) u32 ring_tail;   // where the copier puts a copy of it
  alignas(128) u64 inbox_done;  // a count that wraps at 32 bits, and who served the last
  alignas(128) u32 ring_used;   // set with each message, so that a host quiet knows whether to look at the ring's tail
  alignas(128) Mailbox mailbox;
  alignas(128) StallReport stalls[StallReport::kPlaces];
  alignas(128) ArmRequest arm_requests[kArmRequests];
  alignas(128) Doorbells doorbells[kTriggerSlots];  // and by the trigger backends
  alignas(128) char bounce[256 << 10];              // for the sources of puts that are held back
  alignas(128) u64 inbox_results[kInboxCells];
  // A message that starts near the end runs on into the spare cells, and leaves those at the start untouched.
  alignas(128) Cell ring[kRingCells + kMaxInline / sizeof(Cell)];
};

}  // namespace kshmem
