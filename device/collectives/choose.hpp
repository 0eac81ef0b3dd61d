// Checks a collective call, and runs the algorithm that the table has for it.
#pragma once

#include "../abi/fault.hpp"
#include "arithmetic.hpp"
#include "by_tree.hpp"
#include "distribute.hpp"
#include "ll.hpp"
#include "one_shot.hpp"
#include "pipeline.hpp"
#include "reduce.hpp"

namespace kshmem {

template <Pattern P>
struct PatternTag {
  static constexpr Pattern kPattern = P;
};

// The tree and the bulk algorithms, which need no symmetric scratch memory and so serve active sets too.
#define KSHMEM_ALGORITHM(pattern, by_tree, call)                                                                    \
  template <class CollContext, class Op>                                                                            \
  KSHMEM_DEVICE void run_large(PatternTag<Pattern::pattern>, const CollContext& coll, Op op, const Collective& c) { \
    (void)op;                                                                                                       \
    if (!goes_by_tree(Pattern::pattern, coll.team, c.bytes)) return call;                                           \
    by_tree;                                                                                                        \
  }
#define KSHMEM_COMBINING(pattern, call)                                                                                \
  KSHMEM_ALGORITHM(pattern,                                                                                            \
                   reduce_by_tree<Pattern::pattern>(set_apart(coll), op, c.dest, c.source, static_cast<u32>(c.bytes)), \
                   call)
KSHMEM_ALGORITHM(sync, , coll.sync())
KSHMEM_ALGORITHM(barrier, , coll.barrier())
KSHMEM_ALGORITHM(broadcast, broadcast_by_tree(set_apart(coll), c.dest, c.source, c.bytes, c.root),
                 broadcast_large(coll, c.dest, c.source, c.bytes, c.root, true))
KSHMEM_ALGORITHM(collect, collect_by_tree(set_apart(coll), c.dest, c.source, c.bytes),
                 collect(coll, c.dest, c.source, c.bytes))
KSHMEM_ALGORITHM(fcollect, fcollect_by_tree(set_apart(coll), c.dest, c.source, c.bytes),
                 fcollect(coll, c.dest, c.source, c.bytes))
KSHMEM_ALGORITHM(alltoall, , alltoall(coll, c.dest, c.source, c.bytes))
KSHMEM_ALGORITHM(alltoalls, , alltoalls(coll, c.dest, c.source, c.strides))
KSHMEM_COMBINING(reduce, reduce_large(coll, op, c.dest, c.source, c.bytes))
KSHMEM_COMBINING(reduce_scatter, reduce_scatter(coll, op, c.dest, c.source, c.bytes))
KSHMEM_COMBINING(inscan, scan(coll, op, c.dest, c.source, c.bytes, true))
KSHMEM_COMBINING(exscan, scan(coll, op, c.dest, c.source, c.bytes, false))
#undef KSHMEM_COMBINING
#undef KSHMEM_ALGORITHM

KSHMEM_SHARED u64 times(u64 count, u64 size) {
  // Saturates, so that an overflow fails the bounds check. Small factors cannot overflow, and need no division.
  return (count >> 40 | size >> 24) != 0 && size != 0 && count > ~u64{0} / size ? ~u64{0} : count * size;
}

// In the larger algorithms of these, members read each other's sources.
KSHMEM_SHARED bool shares_source(Pattern pattern) {
  return pattern == Pattern::broadcast || pattern == Pattern::reduce || is_scan(pattern);
}
KSHMEM_SHARED bool takes_private_source(Pattern pattern) {
  return shares_source(pattern) || pattern == Pattern::fcollect || pattern == Pattern::alltoall;
}

// Returns whether there is anything to do.
template <class Agent>
KSHMEM_DEVICE bool check_collective(const Agent& agent, Pattern pattern, const Team& team, const Collective& c) {
  if (is_sync(pattern)) return true;
  const auto members = static_cast<u64>(team.size);
  if (pattern == Pattern::broadcast && static_cast<u32>(c.root) >= members) {
    agent.fail(Fault::bad_root, static_cast<u64>(c.root), members);
  }
  if (c.bytes == 0) return pattern == Pattern::collect;  // there, others may have something to give
  if (pattern == Pattern::alltoalls) {
    Strides all = c.strides;
    all.blocks = times(all.blocks, members);
    agent.check(c.dest, all.extent(all.dest));
    return true;
  }
  const bool all_in = pattern == Pattern::fcollect || pattern == Pattern::alltoall;
  const bool all_out = pattern == Pattern::reduce_scatter || pattern == Pattern::alltoall;
  agent.check(c.dest, all_in ? times(c.bytes, members) : c.bytes);
  if (!takes_private_source(pattern) || !agent.is_private(c.source))
    agent.check(c.source, all_out ? times(c.bytes, members) : c.bytes);
  return true;
}

// Copies a private source to where a call in place would have it, and returns that place.
template <class Agent>
KSHMEM_SLOW const char* move_source_in_place(Agent agent, Pattern pattern, const Team& team, const Collective& c) {
  char* place = c.dest + (pattern == Pattern::fcollect ? c.bytes * static_cast<u64>(team.rank) : 0);
  if (pattern == Pattern::broadcast && team.rank != c.root) return place;
  move(agent, Direction::put, place, c.source, c.bytes * (pattern == Pattern::alltoall ? team.size : 1),
       team.pe(team.rank), Completion::blocking);
  agent.quiet();
  return place;
}

template <Pattern P, class Agent, class Op>
KSHMEM_DEVICE void run_checked(PatternTag<P> tag, const TeamContext<Agent>& coll, Op op, const Collective& c,
                               CollSignature signature) {
  const Algorithm algorithm = choose_algorithm(P, coll.team, c, Agent::kOnHost);
  if (algorithm == Algorithm::barrier)
    return synchronize(coll.agent, coll.team, &coll.area->signals, signature, P == Pattern::barrier);
  if (algorithm == Algorithm::ll) return run_ll(P, coll, op, c, signature);
  if (algorithm == Algorithm::one_shot) return run_one_shot(P, coll, op, c, signature);
  coll.state(signature);
  Collective call = c;
  if (shares_source(P) && coll.agent.is_private(c.source))
    call.source = move_source_in_place(coll.agent, P, coll.team, call);
  if (algorithm != Algorithm::pipeline) return run_large(tag, coll, op, call);
  meet_for_pipeline(P, coll, call);
  run_parts(P, set_apart(coll), op, call, 0, 1);
}

// From a pattern's code to its tag.
template <class Visitor>
KSHMEM_DEVICE void visit(Pattern pattern, Visitor visitor) {
  switch (pattern) {
    case Pattern::sync: return visitor(PatternTag<Pattern::sync>{});
    case Pattern::barrier: return visitor(PatternTag<Pattern::barrier>{});
    case Pattern::broadcast: return visitor(PatternTag<Pattern::broadcast>{});
    case Pattern::collect: return visitor(PatternTag<Pattern::collect>{});
    case Pattern::fcollect: return visitor(PatternTag<Pattern::fcollect>{});
    case Pattern::alltoall: return visitor(PatternTag<Pattern::alltoall>{});
    case Pattern::alltoalls: return visitor(PatternTag<Pattern::alltoalls>{});
    case Pattern::reduce: return visitor(PatternTag<Pattern::reduce>{});
    case Pattern::reduce_scatter: return visitor(PatternTag<Pattern::reduce_scatter>{});
    case Pattern::inscan: return visitor(PatternTag<Pattern::inscan>{});
    case Pattern::exscan: return visitor(PatternTag<Pattern::exscan>{});
  }
}

}  // namespace kshmem
