#include "stream.hpp"

#include "src/support/thread.hpp"

#include <algorithm>

namespace kshmem::cpu {
namespace {

u64 blocks_of(const Kernel& kernel) { return u64{kernel.grid.x} * kernel.grid.y * kernel.grid.z; }

}  // namespace

Stream::~Stream() {
  synchronize();
  {
    const std::lock_guard lock(mutex_);
    closing_ = true;
  }
  work_added_.notify_all();
  kernel_started_.notify_all();
  if (thread_.joinable()) thread_.join();
  for (std::thread& helper : helpers_) helper.join();
}

void Stream::enqueue(std::function<void()> work) {
  {
    const std::lock_guard lock(mutex_);
    work_.push_back(std::move(work));
    if (!thread_.joinable()) thread_ = start_thread("kshmem-stream", [this] { serve(); });
  }
  work_added_.notify_one();
}

void Stream::enqueue(const Kernel& kernel, void (*discard)(void*)) {
  enqueue([this, kernel, discard] {
    run(kernel);
    discard(kernel.closure);
  });
}

void Stream::synchronize() {
  std::unique_lock lock(mutex_);
  work_done_.wait(lock, [&] { return work_.empty(); });
}

bool Stream::idle() {
  const std::lock_guard lock(mutex_);
  return work_.empty();
}

void Stream::serve() {
  std::unique_lock lock(mutex_);
  for (;;) {
    work_added_.wait(lock, [&] { return closing_ || !work_.empty(); });
    if (closing_) return;
    const std::function<void()> work = std::move(work_.front());
    lock.unlock();
    work();
    lock.lock();
    work_.pop_front();
    if (work_.empty()) work_done_.notify_all();
  }
}

void Stream::take_blocks(Multiprocessor& multiprocessor, const Kernel& kernel) {
  for (u64 block = next_block_++; block < blocks_of(kernel); block = next_block_++)
    multiprocessor.run_block(kernel, block);
}

void Stream::run(const Kernel& kernel) {
  std::unique_lock lock(mutex_);
  kernel_ = &kernel;
  next_block_ = 0;
  helpers_wanted_ = std::min(blocks_of(kernel), multiprocessors_) - 1;
  while (helpers_.size() < helpers_wanted_) helpers_.emplace_back([this] { help(); });
  if (helpers_wanted_ != 0) kernel_started_.notify_all();
  lock.unlock();
  take_blocks(own_, kernel);
  lock.lock();
  helpers_wanted_ = 0;
  helper_done_.wait(lock, [&] { return helpers_busy_ == 0; });
}

void Stream::help() {
  Multiprocessor multiprocessor;
  std::unique_lock lock(mutex_);
  for (;;) {
    kernel_started_.wait(lock, [&] { return closing_ || helpers_wanted_ != 0; });
    if (closing_) return;
    --helpers_wanted_;
    ++helpers_busy_;
    const Kernel& kernel = *kernel_;
    lock.unlock();
    take_blocks(multiprocessor, kernel);
    lock.lock();
    if (--helpers_busy_ == 0) helper_done_.notify_one();
  }
}

}  // namespace kshmem::cpu
