// How a host thread passes the time between two looks: it spins, then yields its core, then sleeps.
#pragma once

#include <sched.h>

#include <algorithm>
#include <chrono>
#include <thread>

namespace kshmem {

using Clock = std::chrono::steady_clock;

class Backoff {
 public:
  void reset() { looks_ = 0; }

  void pause() {
    using std::chrono::microseconds;
    if (++looks_ < kFreeLooks) return spin();
    const Clock::time_point now = Clock::now();
    if (looks_ == kFreeLooks) since_ = now;
    const Clock::duration waited = now - since_;
    if (waited < microseconds(2)) return spin();
    if (waited < microseconds(5000)) return static_cast<void>(sched_yield());
    // A sleep in proportion to the wait so far lengthens that wait by a few percent at most.
    std::this_thread::sleep_for(std::min<Clock::duration>(waited / 128, microseconds(1000)));
  }

 private:
  static constexpr unsigned long long kFreeLooks = 4;  // before the clock is worth reading

  static void spin() {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    asm volatile("yield");
#endif
  }

  unsigned long long looks_ = 0;
  Clock::time_point since_;
};

}  // namespace kshmem
