// The agent of a call on a stream. It checks the arguments at once, and leaves the work to the runtime's kernels.
#pragma once

#include "device/abi/watch.hpp"
#include "host_agent.hpp"

namespace kshmem {

struct StreamOp;

struct StreamAgent {
  HostAgent host;
  void* stream;

  [[noreturn]] void fail(Fault fault, u64 first, u64 second) const { host.fail(fault, first, second); }
  Team world() const { return host.world(); }
  Team team(u64 slot) const { return host.team(slot); }
  void check(const void* pointer, u64 bytes) const { host.check(pointer, bytes); }
  bool is_private(const void* pointer) const { return host.is_private(pointer); }

  void transfer(Direction direction, void* to, const void* from, u64 bytes, int pe, Completion completion) const;
  void put_signal(void* to, const void* from, u64 bytes, Signal signal, int pe, Completion completion) const;
  void strided(Direction direction, void* to, const void* from, Strides strides, int pe) const;
  u64 amo(Command command, const void* word, u64 operand, u64 expected, int pe) const;
  u64 get_word(const void* word, u32 size, int pe) const { return amo(Command::get_scalar(size), word, 0, 0, pe); }
  void quiet() const;
  // A transfer on a stream is done with its buffers before the stream goes on.
  void flush() const { host.runtime(); }
  void fire(u64 plan) const;
  void await_round(u64 plan, u64 round, Completion completion) const;

  template <Pattern P, class Op>
  void collective(PatternTag<P> /*tag*/, Op /*op*/, const Team& team, const Collective& c) const {
    collective(P, Op::reduction(), team, c);
  }
  void collective(Pattern pattern, Reduction reduction, const Team& team, Collective c) const;

  void launch(StreamOp op) const;
};

// Takes the place of the loop in device/calls/waits.hpp.
void await_all(const StreamAgent& agent, const Watch& watch);

}  // namespace kshmem
