// The host's view of the kernels' queues. It completes them for a host quiet, and ends the job when a request fails.
#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "device/abi/gda.hpp"
#include "src/diagnostics/wait_scope.hpp"
#include "src/support/backoff.hpp"

namespace kshmem {

class GdaCompletions {
 public:
  // Copies from GPU memory, on any thread.
  using Read = std::function<void(void* to, const void* gpu, u64 bytes)>;

  GdaCompletions(const GdaState& state, int n_pes, Read read) : state_(state), n_pes_(n_pes), read_(std::move(read)) {}

  // These wait for what kernels have posted so far, and throw if any of it has failed.
  void quiet(u32 channel);
  void quiet(u32 channel, int pe);
  // The same on all queues, and it also throws once the time is up.
  void await_trial(Clock::duration patience) const;

  // A kernel that finds a request failed goes on waiting, and most never look. So a thread does, a few times a second.
  void start_watching(WaitList& long_waits, std::function<void(const char* cause)> failure);
  void stop_watching() { watcher_ = {}; }

 private:
  using Interrupt = std::function<bool(u32 queue)>;  // whether to give up

  void settle(u32 first, u32 end, u32 step, const Interrupt& interrupt);
  bool await(u32 first, u32 end, u32 step, const Interrupt& interrupt) const;
  bool is_complete(u32 queue, u32 end) const;
  void throw_any_failure(u32 queue) const;

  const GdaState state_;
  const int n_pes_;
  const Read read_;
  std::mutex mutex_;
  // How often kernels have been seen to use the queues, and how many of those times are known to be complete.
  u64 uses_ = 0, settled_ = 0;
  std::jthread watcher_;
};

}  // namespace kshmem
