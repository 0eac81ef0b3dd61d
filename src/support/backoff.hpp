// How a host thread passes the time between two looks: it spins, then yields its core, then sleeps.
#pragma once

#include <sched.h>

#include <algorithm>
#include <chrono>
#include <thread>
#include <utility>

namespace kshmem {

using Clock = std::chrono::steady_clock;

class Backoff {
 public:
  // A thread with a core to itself yields only now and then, and so seldom misses a look for a system call. It does
  // yield, because Linux may have woken another thread on the same core.
  explicit Backoff(bool own_core = false) : spin_for_(own_core ? 500 : 2) {}

  void reset() {
    looks_ = 0;
    sleeps_ = false;
  }
  bool sleeps() const { return sleeps_; }
  // Whether a yield has lasted long since this was last asked.
  bool has_lost_core() { return std::exchange(lost_core_, false); }

  void pause() {
    using std::chrono::microseconds;
    if (++looks_ < kFreeLooks) return spin();
    const Clock::time_point now = Clock::now();
    if (looks_ == kFreeLooks) since_ = yielded_ = now;
    const Clock::duration waited = now - since_;
    if (waited < spin_for_ && now - yielded_ < microseconds(12)) return spin();
    yielded_ = now;
    if (waited < microseconds(5000)) {
      sched_yield();
      lost_core_ = lost_core_ || Clock::now() - now > microseconds(500);
      return;
    }
    sleeps_ = true;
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

  std::chrono::microseconds spin_for_;
  bool sleeps_ = false, lost_core_ = false;
  unsigned long long looks_ = 0;
  Clock::time_point since_, yielded_;
};

}  // namespace kshmem
