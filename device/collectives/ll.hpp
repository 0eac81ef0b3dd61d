// Reductions of up to kLlBytes. Each word of data travels under its own flag, so there is no fence and no barrier.
#pragma once

#include "combine.hpp"
#include "context.hpp"

namespace kshmem {

// One thread's sixteen bytes of one reduction. They are taken only from a member whose signature has the same hash.
template <class Agent>
struct LlPacket {
  Agent agent;
  TeamSignals* signals;
  u32 flag, hash, first, bytes;

  KSHMEM_DEVICE void send(PacketRow* mine, Vector value, Member to) const {
    PacketRow* row = to.theirs(mine);
    if (first == 0) agent.amo(Command::put_scalar(8), &row->hash, u64{flag} << 32 | hash, 0, to.pe);
    KSHMEM_NO_UNROLL
    for (u32 i = 0; 4 * i < bytes; ++i)
      agent.amo(Command::put_scalar(8), &row->packet[first + i], u64{flag} << 32 | word_of(value, i), 0, to.pe);
  }

  KSHMEM_DEVICE bool arrived(Packet packet, u32 i) const { return 4 * i >= bytes || packet >> 32 == flag; }

  KSHMEM_DEVICE Vector receive(const PacketRow* row) const {
    const auto* halves = reinterpret_cast<const Vector*>(&row->packet[first]);
    Vector front{0, 0}, back{0, 0};
    agent.wait(
        [&] {
          const Packet theirs = platform::load_relaxed(&row->hash);
          back = platform::load_relaxed(halves + 1);
          // Programs take the result as proof that the peers' earlier quiets are done, and go on to read what those
          // put.
          front = platform::load_acquire(halves);
          return theirs == (u64{flag} << 32 | hash) && arrived(front.low, 0) && arrived(front.high, 1) &&
                 arrived(back.low, 2) && arrived(back.high, 3);
        },
        [&] { return stall_in(signals, 1); });
    return {static_cast<u32>(front.low) | front.high << 32, static_cast<u32>(back.low) | back.high << 32};
  }
};

// Combines the values of the first lanes in their order, for all of the subgroup.
template <class Subgroup, class Op>
KSHMEM_DEVICE Vector fold_lanes(Op op, Vector mine, int lanes) {
  Subgroup::sync();
  Vector total{0, 0};
  KSHMEM_NO_UNROLL
  for (int lane = 0; lane < lanes; ++lane) {
    const Vector next{Subgroup::from_lane(mine.low, lane), Subgroup::from_lane(mine.high, lane)};
    total = lane == 0 ? next : op(total, next);
  }
  return total;
}

// Everybody sends to everybody. Nobody can be more than one exchange ahead, so two sets of rows are enough.
// If it is `spread`, the whole subgroup has the same bytes, and each lane deals with one member.
template <class Subgroup, class Agent, class Op>
KSHMEM_DEVICE Vector exchange(const LlPacket<Agent>& ll, const Team& team, Op op, Vector mine, bool spread) {
  PacketRow* rows = ll.signals->from_peer[ll.flag & 1];
  const int first = spread ? static_cast<int>(Subgroup::rank()) : 0;
  const int end = spread ? smaller(first + 1, team.size) : team.size;
  KSHMEM_NO_UNROLL
  for (int step = first == 0 ? 1 : first; step < end; ++step)
    ll.send(&rows[team.rank], mine, team.at(member_after(team, step)));
  Vector total{0, 0};
  KSHMEM_NO_UNROLL
  for (int member = first; member < end; ++member) {
    const Vector next = member == team.rank ? mine : ll.receive(&rows[member]);
    total = member == first ? next : op(total, next);
  }
  return spread ? fold_lanes<Subgroup>(op, total, team.size) : total;
}

// Child `index` in a tree within each node, joined by a tree over the nodes' first members. Its PE is -1 if it is
// missing.
KSHMEM_DEVICE Member child_in_tree(const Team& team, int index) {
  if (index >= kRadix && team.row().rank != 0) return {-1, 0};
  const Team level = index < kRadix ? team.row() : team.column();
  const long long member = static_cast<long long>(level.rank) * kRadix + 1 + index % kRadix;
  return member < level.size ? level.at(static_cast<int>(member)) : Member{-1, 0};
}

// The index to look at after a child that is missing. A level's children have no gaps.
KSHMEM_DEVICE int next_level(int index) { return (index / kRadix + 1) * kRadix; }

// Up that tree and down again. A row is written again only after its reader has answered, so one set is enough.
template <class Agent, class Op>
KSHMEM_DEVICE Vector climb(const LlPacket<Agent>& ll, const Team& team, Op op, Vector total) {
  TeamSignals* signals = ll.signals;
  KSHMEM_NO_UNROLL
  for (int i = 0; i < 2 * kRadix;) {
    const bool exists = child_in_tree(team, i).pe >= 0;
    if (exists) total = op(total, ll.receive(&signals->from_child[i]));
    i = exists ? i + 1 : next_level(i);
  }
  if (team.rank != 0) {
    const bool leads_node = team.row().rank == 0;
    const Team level = leads_node ? team.column() : team.row();
    const int place = level.rank - 1;
    ll.send(&signals->from_child[(leads_node ? kRadix : 0) + place % kRadix], total, level.at(place / kRadix));
    total = ll.receive(&signals->from_parent);
  }
  KSHMEM_NO_UNROLL
  for (int i = 0; i < 2 * kRadix;) {
    const Member child = child_in_tree(team, i ^ kRadix);  // other nodes first
    if (child.pe >= 0) ll.send(&signals->from_parent, total, child);
    i = child.pe >= 0 ? i + 1 : next_level(i);
  }
  return total;
}

// A null source stands for zeros.
template <class Agent, class Op>
KSHMEM_DEVICE void reduce_ll(const TeamContext<Agent>& coll, Op op, char* dest, const char* source, u32 bytes,
                             CollSignature signature) {
  using Group = typename Agent::Group;
  using Subgroup = typename Group::Subgroup;
  const Agent& agent = coll.agent;
  const Team& team = coll.team;
  TeamSignals* signals = &coll.area->signals;
  if (source != nullptr && !agent.addressable(source)) {
    fetch(coll, coll.scratch(), source, bytes, team.pe(team.rank));
    source = coll.scratch();
  }

  coll.state(signature);
  Group::sync();
  u64 turn = 0;
  // One thread would wait for memory once for each member.
  const bool spread = bytes <= 16 && team.size > 2 && team.size <= smaller<int>(kRadix, Subgroup::size());
  KSHMEM_NO_UNROLL
  for (u32 at = 16 * (spread ? Group::subgroup_index() : Group::rank()); at < bytes; at += 16 * Group::size()) {
    turn = platform::load_relaxed(&signals->exchanges) + 1;
    const u32 part = part_bytes(bytes - at);
    const Vector mine = source != nullptr ? load_part(source + at, part) : Vector{0, 0};
    // The top bit keeps the flag apart from fresh memory.
    const LlPacket<decltype(agent.alone())> ll{
        agent.alone(), signals, static_cast<u32>(turn) | 1U << 31, static_cast<u32>(signature.hash() >> 32),
        at / 4,        part};
    const Vector total =
        team.size <= kRadix ? exchange<Subgroup>(ll, team, op, mine, spread) : climb(decltype(ll)(ll), team, op, mine);
    if (!spread || Subgroup::rank() == 0)
      store_part((agent.addressable(dest) ? dest : coll.scratch()) + at, total, part);
  }
  Group::sync();
  if (Group::rank() == 0) platform::store_relaxed(&signals->exchanges, turn);

  if (agent.addressable(dest)) return;
  send(coll, dest, coll.scratch(), bytes, team.pe(team.rank));
  agent.quiet();
}

template <class Agent, class Op>
KSHMEM_DEVICE void run_ll(Pattern pattern, const TeamContext<Agent>& coll, Op op, const Collective& c,
                          CollSignature signature) {
  const bool gives = pattern == Pattern::reduce || coll.team.rank == c.root;
  reduce_ll(coll, op, c.dest, gives ? c.source : nullptr, static_cast<u32>(c.bytes), signature);
}

}  // namespace kshmem
