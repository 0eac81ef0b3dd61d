// Has the GPU do a part of a host call, in the application's context. The program's own grid may fill the GPU and wait
// for that very call, so the kernel does its work only if all its blocks start in time.
#pragma once

#include <algorithm>
#include <mutex>
#include <span>

#include "device/abi/pinned.hpp"
#include "gpu.hpp"
#include "src/support/atomics.hpp"

namespace kshmem {

class OfferedWork {
 public:
  OfferedWork(Gpu& gpu, Offer& offer) : gpu_(gpu), offer_(offer), stream_(gpu.open_stream()) {}

  // Returns false if nothing has been done, and nothing will be.
  bool run(StreamOp op, Clock::duration patience) {
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock || (withdrawn_ && !stream_->idle())) return false;
    op.round = ++serial_;
    gpu_.launch(op, stream_->handle());
    const Clock::time_point deadline = Clock::now() + patience;
    Backoff backoff(true);
    const auto all_started = [&] {
      return std::ranges::all_of(std::span(offer_.started, op.blocks),
                                 [&](u64& word) { return observe(word) == serial_; });
    };
    while (!all_started() && Clock::now() < deadline) backoff.pause();
    withdrawn_ = !all_started();
    announce(offer_.verdict, 2 * serial_ + (withdrawn_ ? 0 : 1));
    if (withdrawn_) return false;
    while (!stream_->idle()) backoff.pause();
    ++done_;
    return true;
  }

  u64 count() const { return serial_; }
  u64 done() const { return done_; }

 private:
  Gpu& gpu_;
  Offer& offer_;
  std::unique_ptr<WorkStream> stream_;
  std::mutex mutex_;
  u64 serial_ = 0, done_ = 0;
  bool withdrawn_ = false;
};

}  // namespace kshmem
