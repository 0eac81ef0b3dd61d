#include "queues.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <deque>
#include <functional>
#include <mutex>

#include "src/memory/host_backing.hpp"
#include "src/support/backoff.hpp"
#include "src/support/thread.hpp"

namespace kshmem::cpu {
namespace {

constexpr u32 kQueues = 8, kHardwareQueues = 6;

class CpuQueues final : public Queues {
 public:
  u32 count() const override { return kQueues; }

  void wait(u32 queue, const void* word, u64 value) override {
    add(queue, [=] {
      return static_cast<std::int64_t>(__atomic_load_n(static_cast<const u64*>(word), __ATOMIC_ACQUIRE) - value) >= 0;
    });
  }

  void copy(u32 queue, void* to, const void* from, u64 bytes) override {
    add(queue, [=] { return std::memmove(to, from, bytes) != nullptr; });
  }

  void write(u32 queue, const std::vector<Write>& writes) override {
    for (const Write& write : writes) {
      add(queue, [=] {
        if (write.size == 8) __atomic_store_n(static_cast<u64*>(write.word), write.value, __ATOMIC_RELEASE);
        if (write.size == 4)
          __atomic_store_n(static_cast<u32*>(write.word), static_cast<u32>(write.value), __ATOMIC_RELEASE);
        return true;
      });
    }
  }

  bool is_empty(u32 queue) override {
    const std::lock_guard lock(mutex_);
    return std::ranges::count(hardware_[queue % kHardwareQueues], queue, &Command::queue) == 0;
  }

  char* reserve(u64 bytes) override { return memory_.reserve(bytes); }
  void release(char* range, u64 bytes) noexcept override { memory_.release(range, bytes); }
  void unmap(char* at, u64 bytes) noexcept override { memory_.detach(at, bytes); }

  // Moving none of a shared mapping makes a second one.
  void mirror(char* at, char* piece, u64 bytes) override {
    if (mremap(piece, 0, bytes, MREMAP_MAYMOVE | MREMAP_FIXED, at) == MAP_FAILED)
      throw_system_error("cannot map ", size_text(bytes), " a second time");
  }

 private:
  struct Command {
    u32 queue;
    std::function<bool()> attempt;
  };

  void add(u32 queue, std::function<bool()> attempt) {
    const std::lock_guard lock(mutex_);
    hardware_[queue % kHardwareQueues].push_back({queue, std::move(attempt)});
  }

  void run(const std::stop_token& stop) {
    for (Backoff backoff; !stop.stop_requested(); backoff.pause()) {
      const std::lock_guard lock(mutex_);
      for (auto& commands : hardware_) {
        for (; !commands.empty() && commands.front().attempt(); commands.pop_front()) backoff.reset();
      }
    }
  }

  HostBacking memory_{1};
  std::mutex mutex_;
  std::deque<Command> hardware_[kHardwareQueues];
  std::jthread thread_ = start_thread("kshmem-queues", [this](const std::stop_token& stop) { run(stop); });
};

}  // namespace

std::unique_ptr<Queues> make_queues() { return std::make_unique<CpuQueues>(); }

}  // namespace kshmem::cpu
