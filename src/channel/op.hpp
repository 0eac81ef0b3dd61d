// An operation as the host carries it out, whether it comes from a kernel, a host call or a plan.
#pragma once

#include <atomic>
#include <cstring>

#include "device/abi/cell.hpp"

namespace kshmem {

// Counts the parts of some operations that have yet to finish. Only the holder of the channel's lock changes it, and
// any thread may look. Whoever submits holds a count meanwhile, so that it does not reach 0 between two parts.
class CompletionCounter {
 public:
  CompletionCounter() = default;
  CompletionCounter(const CompletionCounter&) = delete;
  CompletionCounter& operator=(const CompletionCounter&) = delete;
  virtual ~CompletionCounter() = default;

  bool done() const { return count_.load(std::memory_order_acquire) == 0; }

  // Both take null, and add() returns its argument.
  static CompletionCounter* add(CompletionCounter* counter) {
    if (counter != nullptr)
      counter->count_.store(counter->count_.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
    return counter;
  }
  static void release(CompletionCounter* counter) {
    if (counter == nullptr) return;
    const u32 left = counter->count_.load(std::memory_order_relaxed) - 1;
    const bool calls_back = left == 0 && counter->calls_back_;
    counter->count_.store(left, std::memory_order_release);  // a thread that looks may now destroy one that does not
    if (calls_back) counter->completed();
  }

 protected:
  struct CallsBack {};
  explicit CompletionCounter(CallsBack /*tag*/) : calls_back_(true) {}
  // It may destroy the counter, and must submit nothing.
  virtual void completed() {}

 private:
  std::atomic<u32> count_ = 0;
  bool calls_back_ = false;
};

// A buffer of this PE's.
struct Local {
  char* data;
  bool on_gpu;
  Local operator+(u64 bytes) const { return {data + bytes, on_gpu}; }
};

struct Op {
  Command command;  // its request is amo, put, get, flush or lease
  int pe;
  Address remote = 0;
  Local local{};  // a put's source, or where a result goes
  u64 bytes = 0;  // that are left of a transfer; of the old value that an amo fetches
  u64 operand = 0, expected = 0;
  CompletionCounter* local_done = nullptr;   // the source has been read, or the result has arrived; may be null
  CompletionCounter* remote_done = nullptr;  // and it has taken effect
  u32 epoch = 0;                             // how many fences came before it
  bool follows = false;                      // it must see the earlier operations on the same bytes, fence or not
  bool transient = false;                    // its source is in host memory, and lasts only until submit() returns

  Request request() const { return command.request(); }
  // The bytes that it touches at the target.
  u64 length() const { return request() == Request::amo ? command.size() : bytes; }
  bool writes() const {
    return request() == Request::put || (request() == Request::amo && command.op() != Atomic::load);
  }
  bool overlaps(const Op& other) const {
    return remote < other.remote + other.length() && other.remote < remote + length();
  }

  // Moves a transfer on, past what has been issued.
  void advance(u64 issued) {
    remote += issued;
    local.data += issued;
    bytes -= issued;
  }
  // For whoever keeps it for later.
  void hold() const {
    CompletionCounter::add(local_done);
    CompletionCounter::add(remote_done);
  }
  void release() const {
    CompletionCounter::release(local_done);
    CompletionCounter::release(remote_done);
  }
};

// One kind of AMO on many words of one PE's GPU heap. It is issued, sent and answered as a whole.
struct WordRun {
  static constexpr u32 kLeast = 8, kMost = 256;
  struct Word {
    Address address;
    u64 operand, expected;
  };
  Command command;
  const char* numbers;  // for each word, as much of a Word as the command needs
  u32 count;

  static u32 numbers_for(Command command) {
    return command.op() == Atomic::load ? 1 : command.op() == Atomic::compare_swap ? 3 : 2;
  }
  u32 bytes() const { return count * numbers_for(command) * u32{sizeof(u64)}; }
  Word operator[](u32 index) const {
    const u32 each = numbers_for(command);
    const auto number = [&](u32 which) {
      u64 value = 0;
      if (which < each) std::memcpy(&value, numbers + (index * each + which) * sizeof(u64), sizeof(u64));
      return value;
    };
    return {number(0), number(1), number(2)};
  }
};

// Whatever takes a channel's operations: its send queue, or the shuffler around that. The caller holds the lock.
class OpSink {
 public:
  OpSink() = default;
  OpSink(const OpSink&) = delete;
  OpSink& operator=(const OpSink&) = delete;
  virtual ~OpSink() = default;

  // It never waits. Returns false, having taken nothing, if there is no room; the caller then comes again.
  virtual bool submit(Op& op) = 0;
  // `op` stands for all of the run, and fetches 8 bytes for each word. After false, they are submitted one by one.
  virtual bool submit_run(Op& /*op*/, const WordRun& /*run*/) { return false; }
  // Orders what follows behind what came before, for each PE.
  virtual void fence() = 0;
};

}  // namespace kshmem
