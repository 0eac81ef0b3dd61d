// Starts one thread's copies to and from GPU memory, and tells when they are done. A ticket of 0 is always done.
#pragma once

#include <algorithm>
#include <deque>

#include "src/channel/op.hpp"
#include "src/gpu/gpu.hpp"
#include "src/support/atomics.hpp"

namespace kshmem {

class CopyTracker {
 public:
  // `marks` is a pinned word for each queue.
  void attach(std::unique_ptr<GpuCopier> copier, u64* marks) {
    copier_ = std::move(copier);
    marks_ = marks;
  }

  // These hold a count on `counter`, if it is not null, until the copy is done.
  u64 write(void* gpu, const void* pinned, u64 bytes, CompletionCounter* counter = nullptr) {
    copier_->write(gpu, pinned, bytes);
    return started(GpuCopier::kInward, counter);
  }
  u64 write_to_heap(void* gpu, const void* pinned, u64 bytes, CompletionCounter* counter) {
    copier_->write_to_heap(gpu, pinned, bytes);
    return started(GpuCopier::kInward, counter);
  }
  u64 copy(void* gpu, const void* other_gpu, u64 bytes, CompletionCounter* counter = nullptr) {
    copier_->copy(gpu, other_gpu, bytes);
    return started(GpuCopier::kInward, counter);
  }
  u64 read(void* pinned, const void* gpu, u64 bytes, CompletionCounter* counter = nullptr) {
    copier_->read(pinned, gpu, bytes);
    return started(GpuCopier::kOutward, counter);
  }
  u64 serve_inbox(Control* control, Pinned* pinned) {
    copier_->serve_inbox(control, pinned);
    return started(GpuCopier::kHelper, nullptr);
  }

  bool serve_inbox_promptly(Control* control, Pinned* pinned, u64* done, u64 value) {
    return copier_->serve_inbox_promptly(control, pinned, done, value);
  }

  void admit_network_writes() { copier_->admit_network_writes(); }

  bool written(u64 ticket) const { return queues_[GpuCopier::kInward].done >= ticket; }
  bool was_read(u64 ticket) const { return queues_[GpuCopier::kOutward].done >= ticket; }
  bool served(u64 ticket) const { return queues_[GpuCopier::kHelper].done >= ticket; }

  bool idle() const {
    return std::ranges::all_of(queues_,
                               [](const Queue& queue) { return queue.done == queue.marked && !queue.unmarked; });
  }

  // One mark covers all that was started since the last.
  void flush() {
    for (u32 i = 0; i < GpuCopier::kQueues; ++i) {
      Queue& queue = queues_[i];
      if (std::exchange(queue.unmarked, false))
        copier_->mark(static_cast<GpuCopier::Queue>(i), &marks_[i], ++queue.marked);
    }
  }

  // Returns whether anything has finished.
  bool poll() {
    bool outstanding = false, finished = false;
    for (u32 i = 0; i < GpuCopier::kQueues; ++i) {
      Queue& queue = queues_[i];
      if (queue.done == queue.marked) continue;
      outstanding = true;
      finished |= std::exchange(queue.done, observe(marks_[i])) != queue.done;
      for (; !queue.waiters.empty() && queue.waiters.front().first <= queue.done; queue.waiters.pop_front())
        CompletionCounter::release(queue.waiters.front().second);
    }
    if (outstanding) copier_->poll();
    return finished;
  }

 private:
  struct Queue {
    u64 marked = 0, done = 0;
    bool unmarked = false;
    std::deque<std::pair<u64, CompletionCounter*>> waiters;
  };

  u64 started(GpuCopier::Queue which, CompletionCounter* counter) {
    Queue& queue = queues_[which];
    queue.unmarked = true;
    if (counter != nullptr) queue.waiters.emplace_back(queue.marked + 1, CompletionCounter::add(counter));
    return queue.marked + 1;
  }

  std::unique_ptr<GpuCopier> copier_;
  u64* marks_ = nullptr;
  Queue queues_[GpuCopier::kQueues];
};

}  // namespace kshmem
