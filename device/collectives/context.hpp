// One PE's context in a collective call: an agent, its team, and the means to synchronize and to stage data.
// The algorithms for larger data are templates over it, so that active sets and grids can bring their own.
#pragma once

#include "barrier.hpp"

namespace kshmem {

struct Range {
  u64 begin, bytes;
};

// Cuts `bytes` into `parts` ranges that begin at multiples of `unit`. Later ones may be empty.
KSHMEM_DEVICE Range cut(u64 bytes, u32 parts, u32 index, u64 unit) {
  const u64 each = ((bytes + unit - 1) / unit + parts - 1) / parts * unit;
  const u64 begin = smaller(bytes, each * index);
  return {begin, smaller(each, bytes - begin)};
}

// For the algorithms between nodes, which are out of line and take a context by reference. Given the caller's own, they
// would keep that in memory for the algorithms within a node too. Without -rdc it is there anyway.
template <class CollContext>
KSHMEM_DEVICE KSHMEM_COPY_IF_RDC(CollContext) set_apart(const CollContext& coll) {
  return coll;  // NOLINT(*-return-const-ref-from-parameter): it is used within the expression
}

// Tells each member how many bytes those before it give. It synchronizes the team once.
template <class CollContext>
KSHMEM_DEVICE u64 sum_before(const CollContext& coll, u64* notes, u64 bytes) {
  using Group = typename CollContext::Group;
  Group::sync();
  if (Group::rank() == 0) platform::store_relaxed(&notes[0], bytes);
  coll.sync();
  if (Group::rank() == 0) {
    u64 sum = 0;
    KSHMEM_NO_UNROLL
    for (int member = 0; member < coll.team.rank; ++member) {
      const Member other = coll.team.at(member);
      sum += coll.agent.amo(Command::get_scalar(8), other.theirs(notes), 0, 0, other.pe);
    }
    platform::store_relaxed(&notes[1], sum);
  }
  Group::sync();
  return platform::load_relaxed(&notes[1]);
}

// A barrier within a call whose signature has been stated.
template <class CollContext>
KSHMEM_SLOW void sync_apart(const CollContext& coll, bool complete) {
  using Group = typename CollContext::Group;
  TeamSignals* signals = &coll.area->signals;
  Group::sync();
  if (Group::rank() == 0)
    sync_members(coll.agent.alone(), coll.team, signals, CollSignature{platform::load_relaxed(&signals->signature)},
                 complete);
  Group::sync();
}

// Waits for `count` signals, and clears their word. Their senders send no more until this PE has signalled in turn.
template <class CollContext>
KSHMEM_SLOW void take_signals(const CollContext& coll, u64* word, u32 count) {
  using Group = typename CollContext::Group;
  if (Group::rank() == 0 && count != 0) {
    const u64 goal = coll.hash() * count;
    // The acquire pairs with the release of the senders' put_signal.
    coll.agent.wait([=] { return platform::load_acquire(word) == goal; },
                    [&] { return stall_in(&coll.area->signals, 0); });
    platform::store_relaxed(word, u64{0});
    coll.agent.release();  // the word is clear before anybody can learn that it may be added to
  }
  Group::sync();
}

// A put whose signal such a wait takes.
template <class CollContext>
KSHMEM_SLOW void put_and_signal(const CollContext& coll, u64* word, Member to, char* dest, const char* source,
                                u64 bytes, Completion completion) {
  coll.agent.put_signal(dest, source, bytes, {to.theirs(word), coll.hash(), Atomic::add}, to.pe, completion);
}

// Two buffers follow the room for LL reductions, and peers may fill one before its owner has come to the call. Beyond
// these sizes, emptying it costs more than the steps that it saves: within a node, and over a network.
KSHMEM_SHARED u32 buffer_bytes(const Team& team) {
  static_assert(kLlRoom + 2 * (64U << 10) <= kLargeScratch, "both must fit");
  if (team.scratch_bytes == kLargeScratch) return 64U << 10;
  return team.scratch_bytes > kLargeScratch ? kOneShotBytes : (kSmallScratch - kLlRoom) / 2;
}

template <class Agent>
struct TeamContext {
  using Group = typename Agent::Group;
  Agent agent;
  Team team;
  TeamArea* area;
  char* room;  // the scratch memory

  // Comes first in a call. The leader reads it back, and others only after a sync of the group.
  KSHMEM_DEVICE void state(CollSignature signature) const {
    if (Group::rank() == 0) platform::store_relaxed(&area->signals.signature, signature.bits);
  }
  KSHMEM_DEVICE void sync() const { sync_apart(*this, false); }
  KSHMEM_DEVICE void barrier() const { sync_apart(*this, true); }
  KSHMEM_DEVICE u64 sync_with_offset(u64 bytes) const { return sum_before(*this, notes(), bytes); }
  KSHMEM_DEVICE char* scratch() const { return room; }
  KSHMEM_DEVICE static bool has_symmetric_scratch() { return true; }
  // The part of a copy of `bytes` that falls to the caller's group.
  KSHMEM_DEVICE static Range share(u64 bytes) { return {0, bytes}; }
  KSHMEM_DEVICE u64* notes() const { return area->signals.notes; }

  // Barriers and passes take turns between the buffers. Before one is filled again, its owner has entered the barrier
  // or pass in between.
  KSHMEM_DEVICE char* next_buffer() const {
    const u64 turn = platform::load_relaxed(&area->signals.sum) + platform::load_relaxed(&area->signals.passes);
    return scratch() + kLlRoom + buffer_bytes(team) * (turn % 2);
  }

  // For passes, over the tree or in one shot. The first counts one, and returns its buffer.
  KSHMEM_DEVICE char* begin_pass() const {
    TeamSignals* signals = &area->signals;
    Group::sync();
    char* buffer = next_buffer();
    Group::sync();
    if (Group::rank() == 0) {
      platform::store_relaxed(&signals->passes, platform::load_relaxed(&signals->passes) + 1);
      platform::store_relaxed(&signals->exchanges, platform::load_relaxed(&signals->exchanges) + 1);
    }
    return buffer;
  }
  KSHMEM_DEVICE u64 hash() const { return CollSignature{platform::load_relaxed(&area->signals.signature)}.hash(); }
  KSHMEM_DEVICE u64* tree_word(TreeSignal signal) const { return &area->signals.tree[static_cast<u8>(signal)]; }
  KSHMEM_DEVICE void take(TreeSignal signal, u32 count) const { take_signals(*this, tree_word(signal), count); }
};

// Out of line, so that a collective holds one copy loop however often it moves data.
template <class Agent>
KSHMEM_SLOW void move(Agent agent, Direction direction, char* to, const char* from, u64 bytes, int pe,
                      Completion completion) {
  agent.transfer(direction, to, from, bytes, pe, completion);
}

// Completed by the next barrier.
template <class CollContext>
KSHMEM_DEVICE void send(const CollContext& coll, char* to, const char* from, u64 bytes, int pe) {
  const Range share = coll.share(bytes);
  move(coll.agent, Direction::put, to + share.begin, from + share.begin, share.bytes, pe, Completion::deferred);
}

template <class CollContext>
KSHMEM_DEVICE void fetch(const CollContext& coll, char* to, const char* from, u64 bytes, int pe,
                         Completion completion = Completion::blocking) {
  const Range share = coll.share(bytes);
  move(coll.agent, Direction::get, to + share.begin, from + share.begin, share.bytes, pe, completion);
}

// Within this PE, where the caller may be unable to address either side.
template <class CollContext>
KSHMEM_DEVICE void copy_here(const CollContext& coll, char* to, const char* from, u64 bytes) {
  if (to != from) fetch(coll, to, from, bytes, coll.team.pe(coll.team.rank));
}

// Members start with their successor, so that they do not all turn to the same PE at once.
KSHMEM_DEVICE int member_after(const Team& team, int steps) {
  const int member = team.rank + steps;
  return member < team.size ? member : member - team.size;
}

// Sends to every member, or from step 1 to every other.
template <class CollContext>
KSHMEM_DEVICE void hand_out(const CollContext& coll, const Team& team, int first_step, char* dest, const char* result,
                            u64 bytes) {
  KSHMEM_NO_UNROLL
  for (int step = first_step; step < team.size; ++step)
    send(coll, dest, result, bytes, team.pe(member_after(team, step)));
}

}  // namespace kshmem
