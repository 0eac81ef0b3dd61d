// The proxy threads. They drive the channels, so that progress never depends on the program calling the library. The
// first serves the default channel and reads the kernels' mailbox. Any others share the rest out, and sleep while
// theirs are dormant.
#pragma once

#include <functional>
#include <thread>

#include "channels.hpp"

namespace kshmem {

class ProxyThreads {
 public:
  struct Handlers {
    std::function<void(const char* call, Fault fault, u64 first, u64 second)> kernel_fault;
    std::function<void(const char* cause)> failure;
    // May be null. It is told of each stretch of a thread's work.
    std::function<void(u32 thread, Clock::time_point from, Clock::time_point to)> worked;
  };

  // It starts no more threads than there are channels.
  ProxyThreads(Channels& channels, Handlers handlers, u32 most = 1);
  void watch(Mailbox& mailbox) { mailbox_ = &mailbox; }
  std::size_t count() const { return threads_.size(); }

 private:
  class Worker;

  Channels& channels_;
  Handlers handlers_;
  std::atomic<Mailbox*> mailbox_ = nullptr;
  std::vector<std::jthread> threads_;
};

}  // namespace kshmem
