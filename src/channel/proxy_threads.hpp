// The proxy thread. It drives the channel, so that progress never depends on the program calling the library, and it
// reads the kernels' mailbox.
#pragma once

#include <functional>
#include <thread>

#include "channel.hpp"

namespace kshmem {

class ProxyThread {
 public:
  struct Handlers {
    std::function<void(const char* call, Fault fault, u64 first, u64 second)> kernel_fault;
    std::function<void(const char* cause)> failure;
    // May be null. It is told of each stretch of work.
    std::function<void(Clock::time_point from, Clock::time_point to)> worked;
  };

  ProxyThread(Channel& channel, Handlers handlers);
  void watch(Mailbox& mailbox) { mailbox_ = &mailbox; }

 private:
  void run(const std::stop_token& stop);
  bool serve_and_tell();

  Channel& channel_;
  Handlers handlers_;
  std::atomic<Mailbox*> mailbox_ = nullptr;
  Clock::time_point work_from_, work_to_;  // alike between two stretches
  std::jthread thread_;
};

}  // namespace kshmem
