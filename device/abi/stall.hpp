// What a wait that has gone on for long is waiting for. Kernels and host code report it alike, and the host puts it
// into words.
#pragma once

#include "types.hpp"

namespace kshmem {

struct Stall {
  // Each names what it keeps in `detail`, `subject`, `wanted` and `seen`.
  enum Kind : u32 {
    none,
    word,        // Watch::shape, the address, the value compared with, the value there
    words,       // Watch::shape, the first address, nothing, how many
    lock,        // whether the holder's ticket may be stale, the address, the caller's ticket, the holder's
    round,       // nothing, the plan, the round
    warps,       // the other warps of a group
    collective,  // the team's step, its TeamSignals, and the two halves of the CollSignature
    // Only on the host.
    active_set,       // whether a member's signature differ, the set, and the two halves of the CollSignature
    team_rendezvous,  // nothing, the id, how many PEs, how many have come
    operations,       // of this PE, to complete
    kernels,          // of this PE, to end
    bootstrap,        // the other PEs, to come to the same point
    driver,           // the GPU's, to set this PE up
  };
  static constexpr u32 kDetailBits = 24;

  u32 head;
  u64 subject, wanted, seen;

  KSHMEM_SHARED static Stall of(Kind kind, u32 detail = 0, u64 subject = 0, u64 wanted = 0, u64 seen = 0) {
    return {detail << (32 - kDetailBits) | kind, subject, wanted, seen};
  }
  KSHMEM_SHARED Kind kind() const { return static_cast<Kind>(head & ~0U >> kDetailBits); }
  KSHMEM_SHARED u32 detail() const { return head >> (32 - kDetailBits); }
};

// A kernel's wait is reported once it is this old, and one in each of the places below is then reported this often.
constexpr u32 kLongWaitMs = 500, kReportEveryMs = 200;

// Where a kernel leaves a stall for the host. The check tells whether it is whole.
struct StallReport {
  static constexpr u32 kOfCollectives = 0, kOfOthers = 1, kPlaces = 2;
  static constexpr u32 kNameWords = 12;

  u64 head_and_age;  // milliseconds, in the upper half
  u64 subject, wanted, seen;
  u64 call[kNameWords];  // text, which ends in a zero
  u64 check;

  KSHMEM_SHARED static u64 checked(u64 check, u64 word) { return stir(check + word + 1); }
};

}  // namespace kshmem
