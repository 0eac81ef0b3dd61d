// Decides whether an acknowledgement should wait to travel with a request. In an exchange, sending it alone would
// hold up the answer. Anywhere else, waiting would hold up the sender's quiet, so it waits only while nearly all
// batches have been answered at once.
#pragma once

#include "src/support/backoff.hpp"

namespace kshmem::am {

class AckPiggyback {
 public:
  void owe(Clock::time_point now) {
    settle(false);
    unanswered_ = true;
    since_ = now;
  }

  bool is_owed() const { return unanswered_; }
  void request_left(Clock::time_point now) { settle(now - since_ < kWindow); }

  bool is_expected(Clock::time_point now) {
    if (now - since_ >= kWindow) settle(false);
    return unanswered_ && credit_ > kMiss;
  }

 private:
  static constexpr std::chrono::microseconds kWindow{20};
  // A wait in vain costs about as much as so many acknowledgements. One alone, as from an interrupt, changes nothing.
  static constexpr int kMiss = 7, kMostCredit = 2 * kMiss + 2;

  void settle(bool in_time) {
    if (std::exchange(unanswered_, false)) credit_ = std::clamp(credit_ + (in_time ? 1 : -kMiss), 0, kMostCredit);
  }

  Clock::time_point since_;
  int credit_ = 0;
  bool unanswered_ = false;
};

}  // namespace kshmem::am
