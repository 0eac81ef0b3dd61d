// Decides whether an acknowledgement should wait to travel with a request. In an exchange, sending it alone would
// hold up the answer. Anywhere else, waiting would hold up the sender's quiet, so it waits only after a run of answers.
#pragma once

#include "src/support/backoff.hpp"

namespace kshmem::am {

class AckPiggyback {
 public:
  void owe() {
    if (unanswered_) streak_ = 0;
    unanswered_ = true;
    since_ = Clock::now();
  }

  void request_left() {
    if (!unanswered_) return;
    unanswered_ = false;
    streak_ = Clock::now() - since_ < kWindow ? streak_ + 1 : 0;
    if (streak_ > needed_) needed_ = std::max(kLeastStreak, needed_ - 1);
  }

  bool is_expected() {
    if (!unanswered_ || streak_ < needed_) return false;
    if (Clock::now() - since_ < kWindow) return true;
    streak_ = 0;
    needed_ = std::min(4 * needed_, 1024U);
    return false;
  }

 private:
  static constexpr std::chrono::microseconds kWindow{20};
  static constexpr unsigned kLeastStreak = 4;

  Clock::time_point since_;
  unsigned streak_ = 0, needed_ = kLeastStreak;
  bool unanswered_ = false;
};

}  // namespace kshmem::am
