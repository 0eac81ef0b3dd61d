// The agent of a host call: the counterpart of device/agent.hpp, for a group of one host thread.
#pragma once

#include <atomic>
#include <cstring>
#include <memory>

#include "device/calls/regions.hpp"
#include "device/collectives/choose.hpp"
#include "src/diagnostics/wait_scope.hpp"
#include "src/runtime/observers.hpp"
#include "src/support/backoff.hpp"

namespace kshmem {

class Runtime;

struct HostAgent {
  using Group = Thread;
  static constexpr bool kOnHost = true;
  const char* call;
  bool drowsy = false;  // its waits leave the core and the channel to other threads
  u32 channel = 0;
  bool by_nvshmem_name = false;

  // Fails before init and after finalize.
  Runtime& runtime() const;
  HostAgent alone() const { return *this; }
  HostAgent on_channel(u32 number) const { return {call, drowsy, number, by_nvshmem_name}; }
  [[noreturn]] void fail(Fault fault, u64 first, u64 second) const;

  static Region& region() {
    static thread_local Region region{};
    return region;
  }
  static u64 region_key() { return address_bits(&region()); }

  Span span(int pe = -1, u64 bytes = 0) const;

  Team world() const { return team(kWorldSlot); }
  Team team(u64 slot) const;
  TeamContext<HostAgent> coll(const Team& team, u32 slot) const;
  const Hierarchy& hierarchy(u32 slot) const;

  // Returns whether it was a plain copy.
  bool transfer(Direction direction, void* to, const void* from, u64 bytes, int pe, Completion completion) const;
  void put_signal(void* to, const void* from, u64 bytes, Signal signal, int pe, Completion completion) const;
  void strided(Direction direction, void* to, const void* from, Strides strides, int pe) const;
  u64 amo(Command command, const void* word, u64 operand, u64 expected, int pe) const;
  u64 get_word(const void* word, u32 size, int pe) const { return amo(Command::get_scalar(size), word, 0, 0, pe); }
  void amo_into(void* result, Command command, const void* word, u64 operand, u64 expected, int pe) const;
  static void copy(char* to, const char* from, u64 bytes) { std::memcpy(to, from, bytes); }
  void fence() const;
  void quiet() const;
  void quiet_for_barrier() const { quiet(); }
  static bool job_lacks_atomics() { return false; }
  void quiet(int pe) const;
  void flush() const { quiet(); }
  bool await_round(u64 plan, u64 round, Completion completion) const;
  static void release() { std::atomic_thread_fence(std::memory_order_release); }

  template <Pattern P, class Op>
  void collective(PatternTag<P> /*tag*/, Op /*op*/, const Team& team, const Collective& c) const {
    collective(P, Op::reduction(), team, c);
  }
  void collective(Pattern pattern, Reduction reduction, const Team& team, const Collective& c) const;

  // A barrier, or with `complete` false a sync.
  void sync_team(u32 slot, CollSignature signature, bool complete = true) const;

  template <class Done, class Describe>
  void wait(Done done, Describe describe) const {
    if (done()) return;
    const Span shown = span();
    WaitScope scope;
    const Waiting counted = waiting();
    for (Backoff backoff = patience(); !done(); pause(backoff)) {
      if (scope.due()) note(scope, describe());
    }
  }
  template <class Acquire>
  static void locking(const long* /*lock*/, Acquire acquire) {
    acquire();
  }
  void idle() const;

  Address check(const void* pointer, u64 bytes) const;
  // Checks the PE, and for a word its alignment too.
  Address check(const void* pointer, u64 bytes, int pe) const;
  Address check_word(const void* word, u32 size, int pe) const;
  // Fails if the range is symmetric, and not all of it may be written.
  void check_writable(const void* pointer, u64 bytes) const;
  bool symmetric(const void* pointer) const;
  bool is_private(const void* pointer) const;
  bool addressable(const void* pointer) const;
  void* pointer(const void* object, int pe) const;
  PeerArray peer_array(const Team& team, const void* object) const;

 private:
  // It counts the thread among those that serve the channels while they wait.
  struct Leave {
    void operator()(std::atomic<u32>* waiters) const { waiters->fetch_sub(1, std::memory_order_relaxed); }
  };
  using Waiting = std::unique_ptr<std::atomic<u32>, Leave>;
  Waiting waiting() const;

  Backoff patience() const;
  void pause(Backoff& backoff) const;
  void note(WaitScope& scope, const Stall& stall) const;
};

// See device/calls/atomics.hpp.
bool is_on_every_pe(const HostAgent& agent, const void* object);

}  // namespace kshmem
