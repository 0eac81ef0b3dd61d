#include "multiprocessor.hpp"

#include <execinfo.h>

#include <algorithm>
#include <bit>
#include <boost/context/protected_fixedsize_stack.hpp>
#include <cstdio>
#include <cstring>

#include "src/support/backoff.hpp"

// NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): it is there in a program built with ASan
extern "C" [[gnu::weak]] void __asan_unpoison_memory_region(const volatile void* start, std::size_t bytes);

namespace kshmem::cpu {
namespace {

constexpr std::size_t kStackBytes = 256 << 10;
thread_local Multiprocessor* active = nullptr;

// A fiber ends with frames on its stack, whose red zones ASan would hold against the next user of those addresses.
struct Stack : boost::context::protected_fixedsize_stack {
  Stack() : basic_protected_fixedsize_stack(kStackBytes) {}

  boost::context::stack_context allocate() {
    try {
      return basic_protected_fixedsize_stack::allocate();
    } catch (const std::bad_alloc&) {
      std::fputs("kshmem: error: there is no room for the stacks of a kernel's threads; raise ulimit -v\n", stderr);
      std::_Exit(1);
    }
  }

  void deallocate(boost::context::stack_context& stack) noexcept {
    if (__asan_unpoison_memory_region != nullptr)
      __asan_unpoison_memory_region(static_cast<char*>(stack.sp) - stack.size, stack.size);
    basic_protected_fixedsize_stack::deallocate(stack);
  }
};

dim3 position(u64 index, dim3 shape) {
  return {static_cast<unsigned>(index % shape.x), static_cast<unsigned>(index / shape.x % shape.y),
          static_cast<unsigned>(index / shape.x / shape.y)};
}

u64 hash_of_call_stack() {
  void* frames[64];
  u64 hash = 0;
  for (int i = backtrace(frames, std::size(frames)); i-- > 0;) hash = stir(hash + address_bits(frames[i]));
  return hash;
}

}  // namespace

Multiprocessor* Multiprocessor::current() { return active; }

Multiprocessor::~Multiprocessor() {
  closing_ = true;
  for (const auto& fiber : fibers_) fiber->context = std::move(fiber->context).resume();
}

Multiprocessor::Fiber* Multiprocessor::idle_fiber() {
  if (!idle_.empty()) {
    Fiber* fiber = idle_.back();
    idle_.pop_back();
    return fiber;
  }
  Fiber* fiber = fibers_.emplace_back(std::make_unique<Fiber>()).get();
  fiber->context = {std::allocator_arg, Stack(), [this, fiber](boost::context::fiber&& scheduler) {
                      fiber->scheduler = std::move(scheduler);
                      while (!closing_) run_threads(*fiber);
                      return std::move(fiber->scheduler);
                    }};
  return fiber;
}

// In lock step the warps take turns at starting a lane, so that their lanes' atomics interleave as much as they can.
unsigned Multiprocessor::next_rank() {
  if (!kernel_->in_lock_step) return started_++;
  ++started_;
  const auto warps = static_cast<unsigned>(warps_.size());
  for (;;) {
    const unsigned place = places_++, rank = place % warps * kernel_->warp_width + place / warps;
    if (rank < threads_) return rank;
  }
}

void Multiprocessor::run_threads(Fiber& fiber) {
  const unsigned width = kernel_->warp_width;
  while (started_ < threads_) {
    fiber.rank = next_rank();
    fiber.thread = {position(fiber.rank, kernel_->block),
                    block_index_,
                    kernel_->block,
                    kernel_->grid,
                    fiber.rank % width,
                    width,
                    shared_.data(),
                    kernel_->in_lock_step,
                    static_cast<unsigned>(kernel_->shared_bytes)};
    kernel_->run(kernel_->closure);

    // Those that wait no longer wait for this thread.
    ++finished_;
    advanced_ = true;
    Warp& warp = warps_[fiber.rank / width];
    warp.alive &= ~(u64{1} << fiber.thread.lane);
    for (u64 left = warp.waiting; left != 0; left = (left & (left - 1)) & warp.waiting) {
      release_lanes(warp, warp.fibers[std::countr_zero(left)]->awaited_lanes);
    }
    release_block();
  }
  idle_.push_back(&fiber);
  suspend();
}

void Multiprocessor::run_block(const Kernel& kernel, u64 index) {
  kernel_ = &kernel;
  block_index_ = position(index, kernel.grid);
  shared_.resize((kernel.shared_bytes + sizeof(Vector) - 1) / sizeof(Vector));
  threads_ = kernel.block.x * kernel.block.y * kernel.block.z;
  started_ = finished_ = places_ = 0;
  warps_.resize((threads_ + kernel.warp_width - 1) / kernel.warp_width);
  for (unsigned i = 0; i < warps_.size(); ++i) {
    warps_[i].alive = ~u64{0} >> (kMaxLanes - std::min(kernel.warp_width, threads_ - i * kernel.warp_width));
  }

  active = this;
  Backoff backoff;
  for (std::size_t spins = 0; finished_ < threads_;) {
    if (started_ < threads_) ready_.push_front(idle_fiber());
    if (ready_.empty()) {
      std::fprintf(stderr,
                   "kshmem: error: the threads of block %llu wait for each other in different __syncthreads, "
                   "__syncwarp or shuffle calls\n",
                   index);
      std::abort();
    }
    running_ = ready_.front();
    ready_.pop_front();
    running_->context = std::move(running_->context).resume();
    // Once every fiber has had a look in vain, what they wait for is up to another OS thread.
    if (std::exchange(advanced_, false)) {
      spins = 0;
      backoff.reset();
    } else if (started_ == threads_ && ++spins >= ready_.size()) {
      spins = 0;
      backoff.pause();
    }
  }
  active = nullptr;
}

void Multiprocessor::suspend() {
  Fiber* fiber = running_;
  fiber->scheduler = std::move(fiber->scheduler).resume();
}

void Multiprocessor::yield() {
  ready_.push_back(running_);
  suspend();
}

void Multiprocessor::release_block() {
  if (at_barrier_.empty() || at_barrier_.size() + finished_ < threads_) return;
  result_ = std::exchange(votes_, 0);
  ready_.insert(ready_.end(), at_barrier_.begin(), at_barrier_.end());
  at_barrier_.clear();
}

unsigned Multiprocessor::sync_block(bool vote) {
  advanced_ = true;
  votes_ += vote ? 1 : 0;
  at_barrier_.push_back(running_);
  release_block();
  suspend();
  return result_;
}

void Multiprocessor::release_lanes(Warp& warp, u64 lanes) {
  const u64 needed = lanes & warp.alive;
  if ((needed & ~warp.waiting) != 0) return;
  for (u64 left = needed; left != 0; left &= left - 1) {
    if ((warp.fibers[std::countr_zero(left)]->awaited_lanes & warp.alive) != needed) return;
  }
  for (unsigned lane = 0; lane < kernel_->warp_width; ++lane) {
    if ((warp.alive >> lane & 1) == 0) warp.values[lane] = 0;
  }
  for (u64 left = needed; left != 0; left &= left - 1) {
    Fiber* fiber = warp.fibers[std::countr_zero(left)];
    std::memcpy(fiber->values, warp.values, kernel_->warp_width * sizeof(u64));
    ready_.push_back(fiber);
  }
  warp.waiting &= ~needed;
}

const u64* Multiprocessor::meet(u64 lanes, u64 value) {
  Fiber& fiber = *running_;
  const unsigned lane = fiber.thread.lane;
  const u64 own = u64{1} << lane;
  fiber.values[lane] = value;
  if ((lanes & ~own) == 0) return fiber.values;
  advanced_ = true;
  Warp& warp = warps_[fiber.rank / kernel_->warp_width];
  fiber.awaited_lanes = lanes | own;
  warp.values[lane] = value;
  warp.fibers[lane] = &fiber;
  warp.waiting |= own;
  release_lanes(warp, fiber.awaited_lanes);
  suspend();
  return fiber.values;
}

u64 Multiprocessor::converge() {
  Fiber& fiber = *running_;
  Warp& warp = warps_[fiber.rank / kernel_->warp_width];
  const u64 own = u64{1} << fiber.thread.lane;
  if (warp.alive == own) return own;
  fiber.place = hash_of_call_stack();
  warp.fibers[fiber.thread.lane] = &fiber;
  warp.converging |= own;
  yield();
  if ((warp.converging & own) == 0) return fiber.company;

  // The first to come back gathers the others.
  u64 lanes = 0;
  for (u64 left = warp.converging; left != 0; left &= left - 1) {
    if (warp.fibers[std::countr_zero(left)]->place == fiber.place) lanes |= left & -left;
  }
  for (u64 left = lanes; left != 0; left &= left - 1) warp.fibers[std::countr_zero(left)]->company = lanes;
  warp.converging &= ~lanes;
  return lanes;
}

}  // namespace kshmem::cpu
