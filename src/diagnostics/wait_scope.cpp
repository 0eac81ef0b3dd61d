#include "wait_scope.hpp"

namespace kshmem {

void WaitScope::note(const Stall& stall) {
  const Caller* caller = Caller::innermost;
  if (caller == nullptr) return;
  WaitList& long_waits = caller->long_waits_;
  const std::lock_guard lock(long_waits.mutex_);
  if (std::exchange(long_waits_, &long_waits) == nullptr) {
    entry_ = long_waits.entries_.insert(long_waits.entries_.end(),
                                        {caller->call_, stall, std::chrono::steady_clock::now(), ++long_waits.serial_});
  }
  entry_->stall = stall;
}

void WaitScope::end() {
  const std::lock_guard lock(long_waits_->mutex_);
  long_waits_->entries_.erase(entry_);
}

}  // namespace kshmem
