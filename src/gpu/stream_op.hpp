// One launch of the runtime's own kernels, which carry out the calls made on a stream.
#pragma once

#include "device/abi/cell.hpp"
#include "device/abi/watch.hpp"

namespace kshmem {

constexpr u32 kOpThreads = 512;  // the most in a block
// So many blocks of that size fill a link to another GPU. More would only take room from the program's kernels.
constexpr u32 kBlocksForLink = 32;

// A block for each round of its loads.
constexpr u32 blocks_for(u64 bytes, u32 most) {
  const u64 rounds = bytes / (16 << 10);
  return rounds == 0 ? 1 : rounds < most ? static_cast<u32>(rounds) : most;
}

struct StreamOp {
  enum class Kind : u8 {
    transfer,  // each block takes a share; a signal needs a single block
    copy,      // the same between two places that the GPU addresses
    strided,
    amo,  // with `ordered`, behind all that came before
    quiet,
    wait,
    fire,        // the plan in `plan`
    await_plan,  // and its `round`
    gda_trial,   // a thread for each queue
    offered,     // reduces or scans `operands` into `results`, if offer number `round` stands
    collective,  // by one block, or by a few of which the first and the last synchronize the team
    // A larger one is up to three launches: one of the above that synchronizes, the share of many blocks, and
    // unless it is pipelined a barrier.
    collective_offset,
    collective_share,
  };

  const char* call;  // its name, where the GPU can read it
  Kind kind;
  Direction direction;
  Pattern pattern;
  Reduction reduction;
  bool ordered;
  u32 blocks, threads;
  int pe;
  Command command;
  Signal signal;  // for `amo` too; its word is null if there is none
  Team team;
  Collective data;  // the buffers of a transfer too
  CollSignature signature;
  Watch watch;
  u64 plan, round;
  PeerArray operands, results;
  bool may_follow_quiet;  // one for which nothing was launched
  // Its stores cross a link, so other kernels' fences should not wait for them. It then ends with a fence of its own.
  bool in_remote_domain;
};

}  // namespace kshmem
