// Large collectives across nodes. The data is cut into parts, each with signals and scratch memory of its own, so that
// one part's step within a node overlaps another's between nodes. After one sync of the team, a member waits only for
// the signals that come with the data it needs.
//
// On a stream each block takes a part. A lone group takes each step for all parts in turn, and sends the same messages.
#pragma once

#include "algorithm.hpp"
#include "reduce.hpp"

namespace kshmem {

// Each gateway owns a slice of the data, and each part has a share of every slice. A reduction takes that in rounds, a
// piece at a time. The steps take this by reference, which keeps it out of registers.
struct Pipeline {
  Pattern pattern;
  Hierarchy levels;
  Collective call;
  u64 extent, slice, share, piece;  // bytes
  u32 parts;
  u32 buffers;  // of a piece each that a part has: one from each node, and with a row one for each node and one more
  // How far it has come: where the round begins in a share, the part, the member of the column, and that of the row.
  u64 at;
  u32 part;
  int turn, gathered;
  // What is to be reduced next, and where to.
  PeerArray operands;
  char* total;
  u64 bytes;

  // The current piece of the slice that a member of the column owns.
  KSHMEM_DEVICE Range piece_of(int member) const {
    const u64 first = slice * static_cast<u64>(levels.first_slice + member * levels.slice_step);
    const u64 end = smaller(extent, first + smaller(slice, share * part + smaller(share, at + piece)));
    const u64 begin = smaller(end, first + share * part + at);
    return {begin, end - begin};
  }
  KSHMEM_DEVICE Range own_piece() const { return piece_of(levels.column.rank); }
  KSHMEM_DEVICE u64 own_block(const Team& team) const { return slice * static_cast<u64>(team.rank); }
};

KSHMEM_SHARED u64 share_of(u64 bytes, u64 count) { return ((bytes + 127) / 128 + count - 1) / count * 128; }

// Only allreduce and broadcast may cut their data as they like. In the others a member's rank fixes its slice.
KSHMEM_SHARED void plan_pipeline(Pipeline& p, Pattern pattern, const Team& team, const Hierarchy& hierarchy,
                                 const Collective& c) {
  const bool any_slices = pattern == Pattern::reduce || pattern == Pattern::broadcast;
  const bool by_nodes = any_slices || (hierarchy.slices_are_ranks && !is_scan(pattern) && pattern != Pattern::alltoall);
  p.pattern = pattern;
  p.levels = by_nodes ? hierarchy : Hierarchy::flat(team);
  p.call = c;
  p.total = nullptr;
  const auto nodes = static_cast<u32>(p.levels.nodes);
  p.extent = any_slices || is_scan(pattern) ? c.bytes : c.bytes * static_cast<u64>(team.size);
  p.slice = pattern == Pattern::reduce || is_scan(pattern)
                ? share_of(c.bytes, u64{nodes} * static_cast<u32>(p.levels.gateways))
                : c.bytes;
  p.buffers = p.levels.is_flat() ? nodes : 2 * nodes + 1;

  // A part is worth its signals from about these sizes on: in all, for each slice, and for each piece.
  u64 parts = p.extent >> 17 < p.slice >> 13 ? p.extent >> 17 : p.slice >> 13;
  if (combines(pattern) && parts > team.scratch_bytes / p.buffers >> 16) parts = team.scratch_bytes / p.buffers >> 16;
  p.parts = parts == 0 ? 1 : parts < kMaxParts ? static_cast<u32>(parts) : kMaxParts;
  p.share = share_of(p.slice, p.parts);
  p.piece = combines(pattern) ? u64{team.scratch_bytes / p.parts / p.buffers / 128} * 128 : p.share;
}

template <class Agent>
KSHMEM_DEVICE u64* word_of(const TeamContext<Agent>& coll, const Pipeline& p, PartSignal signal) {
  return &coll.area->signals.parts[p.part][static_cast<u8>(signal)];
}

// The current part's buffers, of which the first are the operands from each node.
template <class Agent>
KSHMEM_DEVICE PeerArray buffers_of(const TeamContext<Agent>& coll, const Pipeline& p) {
  return {coll.scratch() + p.piece * p.buffers * p.part, static_cast<long long>(p.piece), p.levels.nodes};
}

// Finds the next arrays that go into this node's operand for a member of the column, and returns whether there are any.
// Where the row's sources are not mapped, the last buffer takes each in turn.
template <class Agent>
KSHMEM_APART bool gather_from_row(const TeamContext<Agent>& coll, Pipeline& p) {
  const Team &row = p.levels.row, &column = p.levels.column;
  const int member = member_after(column, p.turn);
  const Range piece = p.piece_of(member);
  if (row.size == 1 || piece.bytes == 0 || p.gathered == row.size) return false;
  p.total = buffers_of(coll, p).at(member == column.rank ? member : column.size + member);
  p.bytes = piece.bytes;
  p.operands = coll.agent.peer_array(row, p.call.source + piece.begin);
  if (p.operands.first != nullptr) {
    p.gathered = row.size;
    return true;
  }
  p.operands = {p.total, buffers_of(coll, p).at(2 * column.size) - p.total, 2};
  KSHMEM_NO_UNROLL
  do {
    fetch(coll, p.operands.at(p.gathered == 0 ? 0 : 1), p.call.source + piece.begin, p.bytes, row.pe(p.gathered));
  } while (++p.gathered == 1);
  return true;
}

// The member's results of the round before have told that its buffer is free, and that it has received what was sent
// from here.
template <class Agent>
KSHMEM_APART void send_operand(const TeamContext<Agent>& coll, const Pipeline& p) {
  const Team& column = p.levels.column;
  const int member = member_after(column, p.turn);
  const Range piece = p.piece_of(member);
  char* place = buffers_of(coll, p).at(column.rank);
  const char* operand = p.gathered != 0 ? p.total : p.call.source + piece.begin;
  if (member == column.rank) return copy_here(coll, place, operand, piece.bytes);
  const Member to = column.at(member);
  put_and_signal(coll, word_of(coll, p, PartSignal::operands), to, to.theirs(place), operand, piece.bytes,
                 Completion::deferred);
}

// In place, a reduce-scatter's result stays in its own block until nobody reads the first any more.
KSHMEM_DEVICE char* place_of_result(const Team& team, const Pipeline& p) {
  const bool at_front = p.pattern == Pattern::reduce_scatter && p.call.dest != p.call.source;
  return p.call.dest + p.own_piece().begin - (at_front ? p.own_block(team) : 0);
}

template <class Agent>
KSHMEM_APART void await_operands(const TeamContext<Agent>& coll, Pipeline& p) {
  p.operands = buffers_of(coll, p);
  p.bytes = p.own_piece().bytes;
  p.total = coll.agent.addressable(p.call.dest) ? place_of_result(coll.team, p) : p.operands.first;
  take_signals(coll, word_of(coll, p, PartSignal::operands), static_cast<u32>(p.levels.nodes - 1));
}

// What a member of the column gets of this one's piece.
template <class Agent>
KSHMEM_DEVICE const char* result_for(const TeamContext<Agent>& coll, const Pipeline& p, int member) {
  if (is_scan(p.pattern)) return p.operands.at(member);
  if (combines(p.pattern)) return member == p.levels.column.rank ? p.total : place_of_result(coll.team, p);
  const u64 block = p.pattern == Pattern::alltoall ? p.slice * static_cast<u64>(member) : 0;
  return p.call.source + block + (p.own_piece().begin - p.own_block(coll.team));
}

// A reduction's result is stored first, and sent from there. Other data is copied here while it travels to the others.
template <class Agent>
KSHMEM_APART void send_results(const TeamContext<Agent>& coll, Pipeline& p) {
  const Team& column = p.levels.column;
  KSHMEM_NO_UNROLL
  for (p.turn = 0; p.turn < column.size; ++p.turn) {
    const int member = member_after(column, combines(p.pattern) ? p.turn : p.turn + 1);
    char* to = place_of_result(coll.team, p);
    const char* from = result_for(coll, p, member);
    if (member == column.rank) {
      copy_here(coll, to, from, p.own_piece().bytes);
    } else {
      put_and_signal(coll, word_of(coll, p, PartSignal::results), column.at(member), to, from,
                     p.pattern == Pattern::reduce_scatter ? 0 : p.own_piece().bytes, Completion::deferred);
    }
  }
}

// Passes the column's results on to the others of this node.
template <class Agent>
KSHMEM_APART void take_results(const TeamContext<Agent>& coll, const Pipeline& p) {
  take_signals(coll, word_of(coll, p, PartSignal::results), static_cast<u32>(p.levels.nodes - 1));
  if (p.levels.row.size == 1 || p.pattern == Pattern::reduce_scatter) return;
  KSHMEM_NO_UNROLL
  for (int member = 0; member < p.levels.nodes; ++member) {
    const Range piece = p.piece_of(member);
    hand_out(coll, p.levels.row, 1, p.call.dest + piece.begin, p.call.dest + piece.begin, piece.bytes);
  }
}

// The columns share the parts out. A part goes from node to node along a chain, or among many down a binary tree, so
// the root's node sends each byte once or twice.
template <class Agent>
KSHMEM_APART void relay(const TeamContext<Agent>& coll, const Pipeline& p) {
  const Hierarchy& levels = p.levels;
  if (static_cast<int>(p.part) % levels.gateways != levels.row.rank) return;
  const int root = p.call.root, first = levels.is_flat() ? root : levels.node_of[root];
  const int place = (levels.column.rank - first + levels.nodes) % levels.nodes, fan = levels.nodes <= kRadix ? 1 : 2;
  const u64 begin = smaller(p.extent, p.share * p.part), bytes = smaller(p.share, p.extent - begin);
  char* dest = p.call.dest + begin;
  const char* from = coll.team.rank == root ? p.call.source + begin : dest;
  u64* word = word_of(coll, p, PartSignal::results);
  if (place == 0 && coll.team.rank != root) fetch(coll, dest, p.call.source + begin, bytes, coll.team.pe(root));
  if (place != 0) take_signals(coll, word, 1);
  KSHMEM_NO_UNROLL
  for (int next = place * fan + 1; next <= place * fan + fan && next < levels.nodes; ++next)
    put_and_signal(coll, word, levels.column.at((next + first) % levels.nodes), dest, from, bytes,
                   Completion::deferred);
  hand_out(coll, levels.row, 1, dest, from, bytes);
  copy_here(coll, dest, from, bytes);
}

// The members of a node have read each other's sources and written each other's results, so they leave together. A
// scan sends from its scratch memory, which a member that has left may fill, so there all leave together.
template <class Agent>
KSHMEM_APART void finish_parts(const TeamContext<Agent>& coll, Pipeline& p, u32 first, u32 step) {
  const Team& others = is_scan(p.pattern) ? p.levels.column : p.levels.row;
  coll.agent.quiet();
  KSHMEM_NO_UNROLL
  for (p.part = first; p.part < p.parts; p.part += step) {
    KSHMEM_NO_UNROLL
    for (int turn = 1; turn < others.size; ++turn) {
      put_and_signal(coll, word_of(coll, p, PartSignal::finished), others.at(member_after(others, turn)), nullptr,
                     nullptr, 0, Completion::blocking);
    }
  }
  KSHMEM_NO_UNROLL
  for (p.part = first; p.part < p.parts; p.part += step) {
    take_signals(coll, word_of(coll, p, PartSignal::finished), static_cast<u32>(others.size - 1));
    if (p.pattern != Pattern::reduce_scatter || p.call.dest != p.call.source) continue;
    const u64 begin = smaller(p.slice, p.share * p.part);
    copy_here(coll, p.call.dest + begin, p.call.dest + p.own_block(coll.team) + begin,
              smaller(p.share, p.slice - begin));
  }
}

// Carries out every `step`th part from `first` on. The team has met, and has agreed on the call.
template <class Agent, class Op>
KSHMEM_DEVICE void run_parts(Pattern pattern, const TeamContext<Agent>& coll, Op op, const Collective& c, u32 first,
                             u32 step) {
  using Group = typename Agent::Group;
  Pipeline p;
  plan_pipeline(p, pattern, coll.team, coll.agent.hierarchy(c.slot), c);
  KSHMEM_NO_UNROLL
  for (p.at = 0; p.at < p.share && p.levels.column.size != 0; p.at += p.piece) {
    KSHMEM_NO_UNROLL
    for (p.part = first; p.part < p.parts && combines(pattern); p.part += step) {
      KSHMEM_NO_UNROLL
      for (p.turn = 1; p.turn <= p.levels.nodes; ++p.turn) {
        KSHMEM_NO_UNROLL
        for (p.gathered = 0; gather_from_row(coll, p);) combine_apart<Group>(op, p.operands, p.total, p.bytes);
        send_operand(coll, p);
      }
    }
    KSHMEM_NO_UNROLL
    for (p.part = first; p.part < p.parts; p.part += step) {
      if (combines(pattern)) await_operands(coll, p);
      if (is_scan(pattern)) {
        scan_in_place<Group>(op, p.operands, p.bytes, pattern == Pattern::inscan);
      } else if (combines(pattern)) {
        combine_apart<Group>(op, p.operands, p.total, p.bytes);
      }
      pattern == Pattern::broadcast ? relay(coll, p) : send_results(coll, p);
    }
    KSHMEM_NO_UNROLL
    for (p.part = first; p.part < p.parts && pattern != Pattern::broadcast; p.part += step) take_results(coll, p);
  }
  finish_parts(coll, p, first, step);
}

// Whether an fcollect's source lies where peers will write, so that it must move to its own block before the team
// meets.
KSHMEM_SHARED bool source_is_in_the_way(Pattern pattern, const Team& team, const Collective& c) {
  return pattern == Pattern::fcollect && c.source != c.dest + c.bytes * static_cast<u64>(team.rank) &&
         address_bits(c.source) + c.bytes > address_bits(c.dest) &&
         address_bits(c.source) < address_bits(c.dest) + c.bytes * static_cast<u64>(team.size);
}

// For a lone group, whose call has been stated.
template <class Agent>
KSHMEM_DEVICE void meet_for_pipeline(Pattern pattern, const TeamContext<Agent>& coll, Collective& c) {
  if (source_is_in_the_way(pattern, coll.team, c)) {
    char* mine = c.dest + c.bytes * static_cast<u64>(coll.team.rank);
    copy_here(coll, mine, c.source, c.bytes);
    c.source = mine;
  }
  coll.sync();
}

}  // namespace kshmem
