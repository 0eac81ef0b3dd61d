// A thread that launches the copier's kernels in the application's context. Without MPS they then run beside the
// application's own, where those of the private context would wait for a time slice. A launch there can block for as
// long as a kernel of the application runs, so this thread does nothing else, and nobody waits for it.
#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <vector>

#include "driver.hpp"
#include "src/support/backoff.hpp"
#include "src/support/thread.hpp"

namespace kshmem::cuda {

class Launcher {
 public:
  explicit Launcher(CUcontext application)
      : thread_(start_thread("kshmem-launch", [this, application](const std::stop_token& stop) {
          const Within within(application);
          run(stop);
        })) {}

  // `launch` must keep to the driver's API, since the runtime's locks are shared with the proxy threads.
  void add(std::function<void()> launch) {
    {
      const std::lock_guard lock(mutex_);
      waiting_.push_back(std::move(launch));
      has_work_ = true;
    }
    wake_.notify_one();
  }

 private:
  void run(const std::stop_token& stop) {
    for (Backoff backoff; !stop.stop_requested(); backoff.pause()) {
      if (!has_work_ && !backoff.sleeps()) continue;
      std::unique_lock lock(mutex_);
      wake_.wait(lock, stop, [&] { return has_work_.load(); });
      const std::vector<std::function<void()>> launches = std::exchange(waiting_, {});
      has_work_ = false;
      lock.unlock();
      for (const auto& launch : launches) launch();
      backoff.reset();
    }
  }

  std::mutex mutex_;
  std::condition_variable_any wake_;
  std::vector<std::function<void()>> waiting_;
  std::atomic<bool> has_work_ = false;
  std::jthread thread_;
};

}  // namespace kshmem::cuda
