// The small collectives of a team that spans nodes, as passes over its tree. Partial results are combined in an order
// that the tree fixes, and each result is computed by one member, so all get the same bits in every run.
#pragma once

#include "algorithm.hpp"
#include "reduce.hpp"
#include "tree.hpp"

namespace kshmem {

template <class CollContext>
KSHMEM_APART void broadcast_by_tree(const CollContext& coll, char* dest, const char* source, u64 bytes, int root) {
  Tree tree;
  find_place(tree, coll.team, static_cast<u32>(root));
  begin_pass(coll);
  await_children(coll, tree);
  ask_parent(coll, tree);
  answer_children(coll, tree, dest, tree.is_top() ? source : dest, bytes);
  if (tree.is_top()) copy_here(coll, dest, source, bytes);
}

// Each member has its own part in `dest`, and all have come to the call. `subtree` is the part of this one's subtree.
template <class CollContext>
KSHMEM_DEVICE void share_parts(const CollContext& coll, const Tree& tree, char* dest, Range subtree, u64 total) {
  begin_pass(coll);
  await_children(coll, tree);
  ask_parent(coll, tree, dest + subtree.begin, dest + subtree.begin, subtree.bytes);
  answer_children(coll, tree, dest, dest, total);
}

template <class CollContext>
KSHMEM_APART void fcollect_by_tree(const CollContext& coll, char* dest, const char* source, u64 bytes) {
  const Team& team = coll.team;
  Tree tree;
  find_place(tree, team, 0);
  char* mine = dest + bytes * tree.own.first;
  copy_here(coll, mine, source, bytes);  // before anybody overwrites it
  begin_pass(coll);
  await_children(coll, tree);
  ask_parent(coll, tree);
  answer_children(coll, tree);
  share_parts(coll, tree, dest, {bytes * tree.own.first, bytes * tree.own.size}, bytes * static_cast<u64>(team.size));
}

// Sizes are summed on the way up. On the way down each member learns, in its notes, where its part goes and how much
// all give. Returns how much its subtree gives.
template <class CollContext>
KSHMEM_DEVICE u64 place_parts(const CollContext& coll, const Tree& tree, u64 bytes) {
  using Group = typename CollContext::Group;
  const PeerArray slots = begin_pass(coll);
  const auto words = [&](u32 slot) { return reinterpret_cast<u64*>(slots.at(static_cast<int>(slot))); };
  u64* notes = coll.notes();
  fill_child_slots(coll, tree, slots, reinterpret_cast<char*>(notes), sizeof(u64));
  u64 subtree = bytes;
  KSHMEM_NO_UNROLL
  for (u32 child = 0; child < tree.children; ++child) subtree += *words(kFirstChildSlot + child);
  if (Group::rank() == 0) *words(kOwnSlot) = subtree;
  if (Group::rank() == 0 && tree.is_top()) {
    notes[0] = 0;
    notes[1] = subtree;
  }
  fill_slot_of_parent(coll, tree, slots, reinterpret_cast<char*>(notes), slots.at(kOwnSlot), sizeof(u64));
  Group::sync();
  u64 offset = notes[0] + subtree;
  KSHMEM_NO_UNROLL
  for (u32 child = tree.children; child-- > 0;) {
    offset -= *words(kFirstChildSlot + child);
    if (Group::rank() == 0) {
      words(kOwnSlot)[0] = offset;
      words(kOwnSlot)[1] = notes[1];
    }
    signal_with(coll, TreeSignal::released, tree.below[child], reinterpret_cast<char*>(tree.below[child].theirs(notes)),
                slots.at(kOwnSlot), 2 * sizeof(u64));
  }
  return subtree;
}

template <class CollContext>
KSHMEM_APART void collect_by_tree(const CollContext& coll, char* dest, const char* source, u64 bytes) {
  const Team& team = coll.team;
  Tree tree;
  find_place(tree, team, 0);
  const u64 subtree = place_parts(coll, tree, bytes), offset = coll.notes()[0], total = coll.notes()[1];
  if (total > u64{kTreePartBytes} * static_cast<u64>(team.size)) {
    hand_out(coll, team, 0, dest + offset, source, bytes);
    return coll.barrier();
  }
  copy_here(coll, dest + offset, source, bytes);
  share_parts(coll, tree, dest, {offset, subtree}, total);
}

// What one pass of a reduction or a scan works on. The steps take it by reference, which keeps it out of registers.
struct TreePiece {
  Tree tree;
  PeerArray slots;
  char* dest;
  const char* source;
  u32 at, bytes, total;  // in the source
};

// The way up is three steps, each out of line so that their registers do not add up. They leave own data
// and the children's totals in their slots, and the top's total in its kParentSlot.
template <class CollContext>
KSHMEM_APART void fill_slots(const CollContext& coll, TreePiece& piece) {
  piece.bytes = smaller(slot_bytes(coll.team), piece.total - piece.at);
  piece.slots = begin_pass(coll);
  fetch(coll, piece.slots.at(kOwnSlot), piece.source + piece.at, piece.bytes, coll.team.pe(coll.team.rank));
  fill_child_slots(coll, piece.tree, piece.slots, piece.dest + piece.at, piece.bytes);
}

// Slots hold whole vectors. This takes fewer registers than combine(), which keeps several loads in flight.
template <class Group, class Op>
KSHMEM_APART void combine_slots(Op op, const TreePiece& piece) {
  const auto vectors = [&](u32 slot) { return reinterpret_cast<Vector*>(piece.slots.at(static_cast<int>(slot))); };
  KSHMEM_NO_UNROLL
  for (u32 at = Group::rank(); 16 * at < piece.bytes; at += Group::size()) {
    Vector total = vectors(kOwnSlot)[at];
    KSHMEM_NO_UNROLL
    for (u32 child = 0; child < piece.tree.children; ++child) total = op(total, vectors(kFirstChildSlot + child)[at]);
    vectors(kParentSlot)[at] = total;
  }
}

template <class CollContext>
KSHMEM_APART void pass_total_up(const CollContext& coll, const TreePiece& piece) {
  fill_slot_of_parent(coll, piece.tree, piece.slots, piece.dest + piece.at, piece.slots.at(kParentSlot), piece.bytes);
}

template <class CollContext>
KSHMEM_APART void reduce_down(const CollContext& coll, const TreePiece& piece) {
  char* dest = piece.dest + piece.at;
  if (piece.tree.is_top()) store_here(coll, dest, piece.slots.at(kParentSlot), piece.bytes);
  answer_children(coll, piece.tree, dest, dest, piece.bytes);
}

// Children get the slot `first`, and the slots that follow it at distances of `step`.
template <class CollContext>
KSHMEM_DEVICE void answer_from_slots(const CollContext& coll, const TreePiece& piece, u32 first, u32 step) {
  KSHMEM_NO_UNROLL
  for (u32 child = piece.tree.children; child-- > 0;) {
    const Member to = piece.tree.below[child];
    signal_with(coll, TreeSignal::released, to, to.theirs(piece.slots.at(kParentSlot)),
                piece.slots.at(static_cast<int>(first + step * child)), piece.bytes);
  }
}

// All get the reduction of all blocks, and keep their own. In place, it lands on data that has been read.
template <class CollContext>
KSHMEM_APART void scatter_down(const CollContext& coll, const TreePiece& piece, u32 block) {
  answer_from_slots(coll, piece, kParentSlot, 0);
  const u32 mine = block * static_cast<u32>(coll.team.rank);
  const u32 begin = mine > piece.at ? mine : piece.at, end = smaller(mine + block, piece.at + piece.bytes);
  if (begin >= end) return;
  fetch(coll, piece.dest + (begin - mine), piece.slots.at(kParentSlot) + (begin - piece.at), end - begin,
        coll.team.pe(coll.team.rank));
}

// The parent sends the sum of all members before this one. Running sums then give the same for each child.
template <class CollContext, class Op>
KSHMEM_APART void scan_down(const CollContext& coll, Op op, const TreePiece& piece, bool inclusive) {
  using Group = typename CollContext::Group;
  const PeerArray before{piece.slots.first, piece.slots.pitch, 1};
  const PeerArray all{before.first, before.pitch, static_cast<int>(kFirstChildSlot + piece.tree.children)};
  Group::sync();
  if (piece.tree.is_top()) scan_in_place<Group>(op, before, piece.bytes, false);  // zeros
  scan_in_place<Group>(op, all, piece.bytes, true);
  answer_from_slots(coll, piece, kOwnSlot, 1);
  fetch(coll, piece.dest + piece.at, all.at(inclusive ? kOwnSlot : kParentSlot), piece.bytes,
        coll.team.pe(coll.team.rank));
}

// Reductions and scans differ only on the way down. Each pass deals with one slot's worth of the source.
template <Pattern P, class CollContext, class Op>
KSHMEM_DEVICE void reduce_by_tree(const CollContext& coll, Op op, char* dest, const char* source, u32 bytes) {
  TreePiece piece;
  piece.dest = dest;
  piece.source = source;
  piece.total = P == Pattern::reduce_scatter ? bytes * static_cast<u32>(coll.team.size) : bytes;
  find_place(piece.tree, coll.team, 0);
  KSHMEM_NO_UNROLL
  for (piece.at = 0; piece.at < piece.total; piece.at += piece.bytes) {
    fill_slots(coll, piece);
    combine_slots<typename CollContext::Group>(op, piece);
    pass_total_up(coll, piece);
    if (P == Pattern::reduce) {
      reduce_down(coll, piece);
    } else if (P == Pattern::reduce_scatter) {
      scatter_down(coll, piece, bytes);
    } else {
      scan_down(coll, op, piece, P == Pattern::inscan);
    }
  }
}

}  // namespace kshmem
