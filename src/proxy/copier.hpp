// Copies through the aperture, and tells when they are done. A ticket of 0 is always done.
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

class Copier {
 public:
  void attach(Aperture& aperture, Pinned& pinned) {
    aperture_ = &aperture;
    pinned_ = &pinned;
  }

  u64 write(void* gpu, const void* pinned, u64 bytes) {
    aperture_->write(gpu, pinned, bytes);
    return started(Aperture::kInward);
  }
  u64 copy(void* gpu, const void* other_gpu, u64 bytes) {
    aperture_->copy(gpu, other_gpu, bytes);
    return started(Aperture::kInward);
  }
  u64 read(void* pinned, const void* gpu, u64 bytes) {
    aperture_->read(pinned, gpu, bytes);
    return started(Aperture::kOutward);
  }
  u64 serve_inbox(Control* control) {
    aperture_->serve_inbox(control, pinned_);
    return started(Aperture::kHelper);
  }

  void admit_network_writes() { aperture_->admit_network_writes(); }

  bool written(u64 ticket) const { return queues_[Aperture::kInward].done >= ticket; }
  bool was_read(u64 ticket) const { return queues_[Aperture::kOutward].done >= ticket; }
  bool served(u64 ticket) const { return queues_[Aperture::kHelper].done >= ticket; }

  bool idle() const {
    return std::ranges::all_of(queues_,
                               [](const Queue& queue) { return queue.done == queue.marked && !queue.unmarked; });
  }

  // One mark covers all that was started since the last.
  void flush() {
    for (u32 i = 0; i < Aperture::kQueues; ++i) {
      Queue& queue = queues_[i];
      if (std::exchange(queue.unmarked, false))
        aperture_->mark(static_cast<Aperture::Queue>(i), &pinned_->marks[i], ++queue.marked);
    }
  }

  // Returns whether anything has finished.
  bool poll() {
    bool outstanding = false, finished = false;
    for (u32 i = 0; i < Aperture::kQueues; ++i) {
      Queue& queue = queues_[i];
      if (queue.done == queue.marked) continue;
      const u64 before = std::exchange(queue.done, observe(pinned_->marks[i]));
      finished = finished || queue.done != before;
      outstanding = outstanding || i != Aperture::kHelper;  // a helper may outlast the need for it
    }
    if (outstanding) check();
    return finished;
  }

  void check() { aperture_->poll(); }

 private:
  struct Queue {
    u64 marked = 0, done = 0;
    bool unmarked = false;
  };

  u64 started(Aperture::Queue queue) {
    queues_[queue].unmarked = true;
    return queues_[queue].marked + 1;
  }

  Aperture* aperture_ = nullptr;
  Pinned* pinned_ = nullptr;
  Queue queues_[Aperture::kQueues];
};

}  // namespace kshmem
