// Runs one block at a time on the calling OS thread, with the block's threads as fibers.
#pragma once

#include <boost/context/fiber.hpp>
#include <deque>
#include <memory>
#include <vector>

#include "device/abi/types.hpp"
#include "device/platform/cpu_runtime.hpp"

namespace kshmem::cpu {

struct Kernel {
  dim3 grid, block;
  std::size_t shared_bytes;
  unsigned warp_width;
  bool in_lock_step;
  void (*run)(void*);
  void* closure;
};

class Multiprocessor {
 public:
  // The one that the calling thread is running a block on, or null.
  static Multiprocessor* current();

  Multiprocessor() = default;
  Multiprocessor(const Multiprocessor&) = delete;
  Multiprocessor& operator=(const Multiprocessor&) = delete;
  ~Multiprocessor();

  void run_block(const Kernel& kernel, u64 index);

  // For the running fiber.
  const kshmem_cpu_thread* self() const { return &running_->thread; }
  void yield();
  void resume() { advanced_ = true; }
  unsigned sync_block(bool vote);
  const u64* meet(u64 lanes, u64 value);
  u64 converge();

 private:
  static constexpr unsigned kMaxLanes = 64;

  // A fiber takes one thread after another for as long as they finish without waiting.
  struct Fiber {
    kshmem_cpu_thread thread{};
    unsigned rank = 0;
    boost::context::fiber context, scheduler;
    u64 awaited_lanes = 0;
    u64 place = 0, company = 0;  // while it converges, and afterwards
    u64 values[kMaxLanes] = {};
  };

  struct Warp {
    u64 alive = 0, waiting = 0, converging = 0;
    u64 values[kMaxLanes] = {};
    Fiber* fibers[kMaxLanes] = {};
  };

  Fiber* idle_fiber();
  unsigned next_rank();
  void run_threads(Fiber& fiber);
  void suspend();
  void release_block();
  void release_lanes(Warp& warp, u64 lanes);

  const Kernel* kernel_ = nullptr;
  dim3 block_index_;
  std::vector<Vector> shared_;
  unsigned threads_ = 0, started_ = 0, finished_ = 0, places_ = 0;
  unsigned votes_ = 0, result_ = 0;
  bool advanced_ = false, closing_ = false;
  Fiber* running_ = nullptr;
  std::vector<std::unique_ptr<Fiber>> fibers_;
  std::vector<Fiber*> idle_, at_barrier_;
  std::deque<Fiber*> ready_;
  std::vector<Warp> warps_;
};

}  // namespace kshmem::cpu
