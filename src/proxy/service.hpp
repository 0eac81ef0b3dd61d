// The proxy thread. It drives the engine, so that progress never depends on the program calling the library, and it
// reads the kernels' mailbox.
#pragma once

#include <functional>
#include <thread>

#include "engine.hpp"

namespace kshmem {

class Service {
 public:
  struct Handlers {
    std::function<void(const char* call, Fault fault, u64 first, u64 second)> kernel_fault;
    std::function<void(const char* cause)> failure;
  };

  Service(Engine& engine, Handlers handlers);
  void watch(Mailbox& mailbox) { mailbox_ = &mailbox; }

 private:
  void run(const std::stop_token& stop);

  Engine& engine_;
  Handlers handlers_;
  std::atomic<Mailbox*> mailbox_ = nullptr;
  std::jthread thread_;
};

}  // namespace kshmem
