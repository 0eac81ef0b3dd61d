// The host's waits that have gone on for a while, listed where the watchdog finds them.
#pragma once

#include <chrono>
#include <list>
#include <mutex>
#include <utility>
#include <vector>

#include "device/abi/stall.hpp"

namespace kshmem {

class WaitList {
 public:
  struct Entry {
    const char* call;
    Stall stall;
    std::chrono::steady_clock::time_point since;
    u64 serial;
  };

  // The oldest first.
  std::vector<Entry> all() const {
    const std::lock_guard lock(mutex_);
    return {entries_.begin(), entries_.end()};
  }

 private:
  friend class WaitScope;
  mutable std::mutex mutex_;
  std::list<Entry> entries_;
  u64 serial_ = 0;
};

// Tells the layers below the API which call this thread is in.
class Caller {
 public:
  Caller(const char* call, WaitList& long_waits)
      : call_(call), long_waits_(long_waits), outer_(std::exchange(innermost, this)) {}
  Caller(const Caller&) = delete;
  Caller& operator=(const Caller&) = delete;
  ~Caller() { innermost = outer_; }

 private:
  friend class WaitScope;
  static inline thread_local const Caller* innermost = nullptr;
  const char* call_;
  WaitList& long_waits_;
  const Caller* outer_;
};

// One wait. It costs nothing until it is first noted, and is listed from then to its end. The runtime's own threads are
// in no call, so theirs never are.
class WaitScope {
 public:
  WaitScope() = default;
  explicit WaitScope(Stall::Kind kind) { note(Stall::of(kind)); }
  WaitScope(const WaitScope&) = delete;
  WaitScope& operator=(const WaitScope&) = delete;
  ~WaitScope() {
    if (long_waits_ != nullptr) end();
  }

  // To be asked after each look.
  bool due() { return ++looks_ % 64 == 0; }
  void note(const Stall& stall);
  // Since it was first noted.
  std::chrono::steady_clock::duration age() const {
    return long_waits_ != nullptr ? std::chrono::steady_clock::now() - entry_->since : std::chrono::seconds(0);
  }

 private:
  void end();

  unsigned looks_ = 0;
  WaitList* long_waits_ = nullptr;
  std::list<WaitList::Entry>::iterator entry_;
};

}  // namespace kshmem
