// The pinned host memory through which a PE's kernels and its host talk, apart from the rings.
#pragma once

#include "cell.hpp"
#include "fault.hpp"
#include "stall.hpp"
#include "trigger.hpp"

namespace kshmem {

constexpr u32 kInboxCells = 1U << 15;
constexpr u32 kInboxRound = 512;  // the most entries that are carried out side by side

constexpr u64 kServedByHelper = u64{1} << 32;

// The host clears ring cells after use, so their mark is always set. Inbox cells stay, so theirs flips on each lap.
KSHMEM_SHARED u64 inbox_mark(u32 index) { return (index & kInboxCells) != 0 ? 0 : Cell::kMark; }

// The host offers work to a kernel, which may find no room on the GPU. Each block says when it has started, and the
// host then tells whether it still wants the work done.
struct Offer {
  static constexpr u32 kMostBlocks = 32;
  alignas(128) u64 started[kMostBlocks];  // the serial number of the latest offer in which that block has
  alignas(128) u64 verdict;  // twice the latest serial number that is decided, and 1 more if the offer stands
};

struct Pinned {
  // Written by the host.
  alignas(128) u64 space_bytes[kSpaces];
  alignas(128) Cell inbox[kInboxCells];
  char names[128 << 10];  // of the calls made on streams, with room for all that there are
  // Written by the GPU.
  alignas(128) u64 helper_marks[3];  // how far the queues of the inbox's copier have come
  u64 prompt_helpers;                // that have run in the application's context
  alignas(128) u64 inbox_done;       // a count that wraps at 32 bits, and who served the last
  alignas(128) Mailbox mailbox;
  alignas(128) StallReport stalls[StallReport::kPlaces];
  alignas(128) ArmRequest arm_requests[kArmRequests];
  alignas(128) Doorbells doorbells[kTriggerSlots];  // and by the trigger backends
  alignas(128) u64 inbox_results[kInboxCells];
  Offer offer;  // and by the host
};

}  // namespace kshmem
