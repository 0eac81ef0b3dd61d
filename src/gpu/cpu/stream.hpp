// A stream of the CPU platform: an OS thread that does its work in order, with helpers for the blocks of a kernel.
#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

#include "multiprocessor.hpp"

namespace kshmem::cpu {

class Stream {
 public:
  explicit Stream(int multiprocessors) : multiprocessors_(static_cast<u64>(multiprocessors)) {}
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  ~Stream();

  void enqueue(std::function<void()> work);
  // `discard` is called with the kernel's closure when it is done.
  void enqueue(const Kernel& kernel, void (*discard)(void*));
  void synchronize();
  bool idle();

 private:
  void serve();
  void help();
  void run(const Kernel& kernel);
  void take_blocks(Multiprocessor& multiprocessor, const Kernel& kernel);

  u64 multiprocessors_;
  std::mutex mutex_;
  std::condition_variable work_added_, work_done_, kernel_started_, helper_done_;
  std::deque<std::function<void()>> work_;  // the first is running
  bool closing_ = false;

  const Kernel* kernel_ = nullptr;
  std::atomic<u64> next_block_ = 0;
  u64 helpers_wanted_ = 0, helpers_busy_ = 0;
  Multiprocessor own_;
  std::vector<std::thread> helpers_;
  std::jthread thread_;
};

}  // namespace kshmem::cpu
