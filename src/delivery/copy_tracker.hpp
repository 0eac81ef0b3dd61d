// Copies through the copier, and tells when they are done. A ticket of 0 is always done.
#pragma once

#include <algorithm>
#include <atomic>

#include "src/gpu/gpu.hpp"

namespace kshmem {

// Acquires a word of pinned memory that the GPU writes.
template <class T>
T observe(T& word) {
  return std::atomic_ref(word).load(std::memory_order_acquire);
}

// The GPU's accesses leave lines shared, and x86 compilers make a prefetch for writing into one that only reads.
inline void prefetch_to_write(const void* line) {
#if defined(__x86_64__)
  asm("prefetchw %0" : : "m"(*static_cast<const char*>(line)));
#else
  __builtin_prefetch(line, 1);
#endif
}

class CopyTracker {
 public:
  void attach(GpuCopier& copier, Pinned& pinned) {
    gpu_copier_ = &copier;
    pinned_ = &pinned;
  }

  u64 write(void* gpu, const void* pinned, u64 bytes) {
    gpu_copier_->write(gpu, pinned, bytes);
    return started(GpuCopier::kInward);
  }
  u64 copy(void* gpu, const void* other_gpu, u64 bytes) {
    gpu_copier_->copy(gpu, other_gpu, bytes);
    return started(GpuCopier::kInward);
  }
  u64 read(void* pinned, const void* gpu, u64 bytes) {
    gpu_copier_->read(pinned, gpu, bytes);
    return started(GpuCopier::kOutward);
  }
  u64 serve_inbox(Control* control) {
    gpu_copier_->serve_inbox(control, pinned_);
    return started(GpuCopier::kHelper);
  }

  void admit_network_writes() { gpu_copier_->admit_network_writes(); }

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
        gpu_copier_->mark(static_cast<GpuCopier::Queue>(i), &pinned_->marks[i], ++queue.marked);
    }
  }

  // Returns whether anything has finished.
  bool poll() {
    bool outstanding = false, finished = false;
    for (u32 i = 0; i < GpuCopier::kQueues; ++i) {
      Queue& queue = queues_[i];
      if (queue.done == queue.marked) continue;
      const u64 before = std::exchange(queue.done, observe(pinned_->marks[i]));
      finished = finished || queue.done != before;
      outstanding = outstanding || i != GpuCopier::kHelper;  // a helper may outlast the need for it
    }
    if (outstanding) check();
    return finished;
  }

  void check() { gpu_copier_->poll(); }

 private:
  struct Queue {
    u64 marked = 0, done = 0;
    bool unmarked = false;
  };

  u64 started(GpuCopier::Queue queue) {
    queues_[queue].unmarked = true;
    return queues_[queue].marked + 1;
  }

  GpuCopier* gpu_copier_ = nullptr;
  Pinned* pinned_ = nullptr;
  Queue queues_[GpuCopier::kQueues];
};

}  // namespace kshmem
