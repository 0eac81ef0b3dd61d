#include "kernel_waits.hpp"

#include <cstring>

#include "src/delivery/copy_tracker.hpp"

namespace kshmem {
namespace {

std::optional<StallReport> read_whole(StallReport& shared) {
  StallReport copy{};
  u64 check = 0;
  const auto take = [&](u64& to, u64& from) { check = StallReport::checked(check, to = observe(from)); };
  take(copy.head_and_age, shared.head_and_age);
  take(copy.subject, shared.subject);
  take(copy.wanted, shared.wanted);
  take(copy.seen, shared.seen);
  for (u32 i = 0; i < StallReport::kNameWords; ++i) take(copy.call[i], shared.call[i]);
  copy.check = observe(shared.check);
  return copy.check == check ? std::optional(copy) : std::nullopt;
}

Wait wait_in(const StallReport& report) {
  const auto* name = reinterpret_cast<const char*>(report.call);
  const Stall stall{static_cast<u32>(report.head_and_age), report.subject, report.wanted, report.seen};
  return {{name, strnlen(name, sizeof(report.call))},
          kInKernel,
          stall,
          std::chrono::milliseconds(report.head_and_age >> 32),
          stir(stir(stir(stall.head) + stall.subject) + stall.wanted)};
}

}  // namespace

void KernelWaits::look(Pinned& pinned, std::vector<Wait>& waits) {
  for (u32 index = 0; index < StallReport::kPlaces; ++index) {
    Place& place = places_[index];
    if (const auto report = read_whole(pinned.stalls[index]); report && report->check != place.check)
      place = {report->check, 0, wait_in(*report)};
    if (place.looks == kFreshLooks) continue;
    ++place.looks;
    waits.push_back(place.wait);
  }
}

}  // namespace kshmem
