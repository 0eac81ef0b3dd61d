// Tells a GPU buffer from host memory while the runtime itself has no GPU. A program can only have such a buffer once
// it has loaded a GPU's driver, and until then nothing of a GPU is loaded here either.
#pragma once

#include <link.h>

#include <atomic>
#include <memory>

#include "gpu.hpp"

namespace kshmem {

class LoadedDrivers {
 public:
  // Until this is called, none() is false.
  void start_watching();
  void stop_watching() { next_library_ = &kSome; }

  // Quick, and true only if no driver has been loaded.
  bool none() const {
    return __atomic_load_n(next_library_.load(std::memory_order_relaxed), __ATOMIC_RELAXED) == nullptr;
  }
  bool is_device_memory(const void* pointer);

 private:
  struct Close {
    void operator()(void* library) const;
  };
  using Classifier = decltype(&kshmem_is_device_memory);

  static inline link_map some_library_{};
  static constexpr link_map* kSome = &some_library_;

  std::unique_ptr<void, Close> last_library_;            // when the watch began; this keeps it loaded
  std::atomic<link_map* const*> next_library_ = &kSome;  // the loader's link from that to the next
  std::atomic<unsigned long long> loads_seen_ = 0;
  std::atomic<Classifier> classifier_ = nullptr;
};

}  // namespace kshmem
