// Compares this PE's long waits with those of the PEs around it, to tell whom they are for and whether they can end.
#pragma once

#include <future>

#include "src/gpu/gpu.hpp"
#include "src/teams/table.hpp"
#include "status_exchange.hpp"
#include "wait.hpp"

namespace kshmem {

// What the watchdog sees of a job that has started.
struct WatchdogContext {
  const Node& node;
  const Spaces& spaces;
  const TeamTable& teams;
  Channels& channels;
  bool one_thread;
  // Both are null until a GPU is connected.
  std::function<Pinned*()> pinned;
  std::function<Gpu*()> gpu;
  // Set before the barrier of the last finalize.
  const std::array<u32, kLargeSlots>& kernel_steps;
};

class HangAnalyzer {
 public:
  struct Finding {
    std::string place, cause;
  };

  explicit HangAnalyzer(const WatchdogContext& context)
      : context_(context), statuses_(context.spaces, context.channels[0]) {}

  // To be called at each of the watchdog's looks. Returns why the job must end, if it must.
  std::optional<Finding> examine(const std::vector<Wait>& waits);
  // What a wait is for, with all that is known of the other PEs.
  std::string explain(const Wait& wait);
  // The wait of another PE that this one is likely to follow from. It asks the PEs, so the first calls may find none.
  struct Root {
    int pe;
    PeerStatus::Root wait;
  };
  std::optional<Root> root_of(const Wait& wait);

 private:
  struct Suspicion {
    Finding finding;
    u64 identity;
    bool certain;
  };

  PeerStatus compose(const std::vector<Wait>& waits);
  PeerStatus::Wait entry_for(const Wait& wait) const;
  Team team_of(const PeerStatus::Wait& wait) const;
  bool has_operations_under_way() const;
  bool gpu_is_idle(u64 identity);
  std::optional<Suspicion> dispute(const Wait& wait, int pe, const PeerStatus& theirs) const;
  std::optional<Suspicion> desertion(const Wait& wait, int leaver);
  std::optional<Suspicion> survey(const std::vector<Wait>& waits);

  const WatchdogContext& context_;
  StatusExchange statuses_;
  PeerStatus own_{};
  int leaver_ = 0;
  u64 looks_ = 0, turned_at_ = 0;  // the latter is the look of the last round of reading
  struct {
    u64 identity = 0, first = 0, last = 0;  // looks
  } suspected_;
  std::future<void> gpu_probe_;
  u64 probed_for_ = 0;
};

}  // namespace kshmem
