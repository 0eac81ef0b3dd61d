// The thread that keeps a job from hanging without a word. It reports long waits, and ends the job when a PE has died,
// when a wait can never end, or when one has reached the timeout.
#pragma once

#include <condition_variable>
#include <set>
#include <thread>

#include "hang_analyzer.hpp"
#include "kernel_waits.hpp"
#include "link_watch.hpp"
#include "peer_liveness.hpp"
#include "src/diagnostics/settings.hpp"
#include "src/diagnostics/trace.hpp"
#include "src/diagnostics/wait_scope.hpp"

namespace kshmem {

class Watchdog {
 public:
  struct Handlers {
    std::function<int()> my_pe;  // negative while it is not known
    std::function<void(const std::string& place, const std::string& cause)> fail;
    std::function<void(int status)> follow;  // another PE has given the cause
    std::function<void()> flush_output;
    // Whether the process is in an exit that ends the job, and the way to end it without waiting for that.
    std::function<bool()> exits;
    std::function<void()> cut_exit_short;
    Trace& trace;
  };

  // Without a context, as during init and finalize, it knows only of the host's own waits. It watches links if it is
  // given a LinkWatch.
  Watchdog(const WaitList& long_waits, const Settings& settings, Handlers handlers, std::optional<LinkWatch> links = {},
           std::optional<WatchdogContext> context = {});

 private:
  // What a queue of work has been busy with since when. Its mark is 0 while it is idle.
  struct Standstill {
    u64 mark = 0;
    Clock::time_point since;
  };

  void run(const std::stop_token& stop);
  bool job_is_ending(const WatchdogContext& context, const PeerLiveness& liveness);
  std::vector<Wait> gather();
  std::optional<Wait> held_up(const WatchdogContext& context, Pinned* pinned, Clock::time_point now);
  void trace(const std::vector<Wait>& waits);
  void apply_timeout(const std::vector<Wait>& waits, HangAnalyzer* analyzer);
  void report(const std::vector<Wait>& waits, HangAnalyzer* analyzer);

  const WaitList& long_waits_;
  const Seconds patience_, timeout_;
  const Handlers handlers_;
  const std::optional<WatchdogContext> context_;
  std::optional<LinkWatch> links_;
  KernelWaits kernel_waits_;
  std::array<Standstill, kMaxRings> oldest_operations_;  // by channel
  std::array<Standstill, kLearntSlots> slots_;
  Clock::time_point traced_until_ = Clock::now();
  std::set<u64> reported_;
  int looks_since_ending_ = 0, looks_since_global_exit_ = 0;
  std::mutex mutex_;
  std::condition_variable_any stopping_;
  std::jthread thread_;
};

}  // namespace kshmem
