// Tells the host of a wait that has gone on for long.
#pragma once

#include "platform/select.hpp"

namespace kshmem {
namespace device {

KSHMEM_DEVICE u64 store_checked(u64* to, u64 word, u64 check) {
  platform::store_relaxed(to, word);
  return StallReport::checked(check, word);
}

// Of all who wait, the first to find a report due makes it.
KSHMEM_APART void report_stall(const char* call, u32 head, u64 subject, u64 wanted, u64 seen, u32 age) {
  const u32 place =
      Stall{head, 0, 0, 0}.kind() == Stall::collective ? StallReport::kOfCollectives : StallReport::kOfOthers;
  u32* reported = &platform::state().control()->stall_reported[place];
  const u32 last = platform::load_relaxed(reported), now = platform::milliseconds();
  if (now - last < kReportEveryMs || platform::atomic_compare_swap(reported, last, now) != last) return;
  StallReport& report = platform::state().pinned->stalls[place];
  u64 check = store_checked(&report.head_and_age, u64{age} << 32 | head, 0);
  check = store_checked(&report.subject, subject, check);
  check = store_checked(&report.wanted, wanted, check);
  check = store_checked(&report.seen, seen, check);
  u64 letters = 0;
  KSHMEM_NO_UNROLL
  for (u32 i = 0; i < sizeof(report.call); ++i) {
    letters = letters >> 8 | u64{static_cast<u8>(*call)} << 56;
    if (*call != 0) ++call;
    if (i % 8 == 7) check = store_checked(&report.call[i / 8], letters, check);
  }
  platform::store_relaxed(&report.check, check);
}

// Takes and returns the time at which the wait was first seen, which is 0 before that. Its low byte is always 0.
template <class Describe>
KSHMEM_DEVICE u32 mind_the_time(u32 since, const char* call, Describe describe) {
  const u32 now = (platform::milliseconds() >> 3 | 1) << 8;
  if (since == 0) return now;
  const u32 age = (now - since) >> 5;
  if (age >= kLongWaitMs) {
    const Stall stall = describe();
    report_stall(call, stall.head, stall.subject, stall.wanted, stall.seen, age);
  }
  return since;
}

}  // namespace device
}  // namespace kshmem
