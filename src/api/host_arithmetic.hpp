// A reduction's arithmetic behind function pointers, so that the host holds each algorithm once.
#pragma once

#include "device/collectives/arithmetic.hpp"
#include "device/collectives/combine.hpp"

namespace kshmem {

struct HostArithmetic {
  Vector (*pair)(Vector left, Vector right);
  void (*arrays)(PeerArray from, PeerArray to, u64 bytes);
  Reduction reduction;

  static HostArithmetic of(Reduction reduction);
  Vector operator()(Vector left, Vector right) const { return pair(left, right); }
};

inline void combine(Thread /*group*/, HostArithmetic op, PeerArray from, PeerArray to, u64 bytes) {
  op.arrays(from, to, bytes);
}

struct HostAgent;
struct ReduceStep;
// Has the GPU take a step whose arrays are all in mapped GPU heaps. It is in host_collectives.cpp.
bool offload(const HostAgent& agent, HostArithmetic op, Pattern pattern, const ReduceStep& step);

}  // namespace kshmem
