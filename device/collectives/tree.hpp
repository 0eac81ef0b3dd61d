// A tree over a team, and one pass up and down it. No member has more than kRadix children, however large the team.
//
// A pass is also a sync: the way down begins only when all have come. Members signal with the hash of their call, as in
// a barrier, so those that disagree stay in it.
#pragma once

#include "context.hpp"

namespace kshmem {

// A run of members, whose first is the parent of the runs that the others are cut into. So a subtree's data is
// contiguous, and combining own data with the children's takes the members in order.
struct Subtree {
  u32 first, size;

  // A run of several nodes is cut between nodes, and the rest of its first node is one more child.
  KSHMEM_DEVICE u32 unit(u32 node_size) const { return size > node_size ? node_size : 1; }
  KSHMEM_DEVICE u32 children(u32 node_size) const {
    return smaller<u32>(size / unit(node_size) - (unit(node_size) > 1 ? 0 : 1), kRadix);
  }
  // Where a child's run begins, which is where the one before it ends.
  KSHMEM_DEVICE u32 edge(u32 node_size, u32 child) const {
    if (child == 0) return first + 1;
    const u32 each = unit(node_size), local = each > 1 ? 1 : 0;
    return first + each * (1 + (size / each - 1) * (child - local) / (children(node_size) - local));
  }
};

// This member's place in the tree. Places are ranks, counted from the member at the top.
struct Tree {
  Subtree own;
  u32 index;  // among its parent's children
  u32 children;
  Member above, below[kRadix];

  KSHMEM_DEVICE bool is_top() const { return own.first == 0; }
};

// Nodes and the members within each are both counted round from `top`, so that a node's members stay together.
KSHMEM_DEVICE u32 rotate(const Team& team, u32 member, u32 top, bool back) {
  const auto width = static_cast<u32>(team.node_size), nodes = static_cast<u32>(team.size) / width;
  const u32 across = back ? nodes - top / width : top / width, within = back ? width - top % width : top % width;
  return (member / width + across) % nodes * width + (member + within) % width;
}

KSHMEM_APART void find_place(Tree& tree, const Team& team, u32 top) {
  const auto width = static_cast<u32>(team.node_size);
  const u32 place = rotate(team, static_cast<u32>(team.rank), top, true);
  Subtree run{0, static_cast<u32>(team.size)};
  u32 parent = 0;
  tree.index = 0;
  KSHMEM_NO_UNROLL
  while (run.first != place) {
    u32 child = 0, begin = run.first + 1, end = 0;
    KSHMEM_NO_UNROLL
    for (; (end = run.edge(width, child + 1)) <= place; ++child) begin = end;
    parent = run.first;
    tree.index = child;
    run = {begin, end - begin};
  }
  tree.own = run;
  tree.children = run.children(width);
  tree.above = team.at(static_cast<int>(rotate(team, parent, top, false)));
  KSHMEM_NO_UNROLL
  for (u32 child = 0; child < tree.children; ++child)
    tree.below[child] = team.at(static_cast<int>(rotate(team, run.edge(width, child), top, false)));
}

// A pass divides its buffer into slots: for what comes from the parent, for own data, and for each child's.
enum : u32 { kParentSlot, kOwnSlot, kFirstChildSlot, kTreeSlots = kFirstChildSlot + kRadix };
KSHMEM_SHARED u32 slot_bytes(const Team& team) { return buffer_bytes(team) / kTreeSlots / 16 * 16; }

template <class CollContext>
KSHMEM_DEVICE void signal_with(const CollContext& coll, TreeSignal signal, Member to, char* dest, const char* source,
                               u64 bytes) {
  put_and_signal(coll, coll.tree_word(signal), to, dest, source, bytes, Completion::blocking);
}

// The steps of a pass, in their order. The first returns the slots.
template <class CollContext>
KSHMEM_DEVICE PeerArray begin_pass(const CollContext& coll) {
  return {coll.begin_pass(), slot_bytes(coll.team), kTreeSlots};
}

template <class CollContext>
KSHMEM_DEVICE void await_children(const CollContext& coll, const Tree& tree) {
  coll.take(TreeSignal::arrived, tree.children);
}

// Returns once the parent has answered. The top has none.
template <class CollContext>
KSHMEM_DEVICE void ask_parent(const CollContext& coll, const Tree& tree, char* dest = nullptr,
                              const char* source = nullptr, u64 bytes = 0) {
  if (tree.is_top()) return;
  CollContext::Group::sync();
  if (CollContext::Group::rank() == 0) coll.agent.release();  // own accesses come before the answer overwrites them
  signal_with(coll, TreeSignal::arrived, tree.above, dest, source, bytes);
  coll.take(TreeSignal::released, 1);
}

// The last children come first, since they are on other nodes.
template <class CollContext>
KSHMEM_DEVICE void answer_children(const CollContext& coll, const Tree& tree, char* dest = nullptr,
                                   const char* source = nullptr, u64 bytes = 0) {
  KSHMEM_NO_UNROLL
  for (u32 child = tree.children; child-- > 0;)
    signal_with(coll, TreeSignal::released, tree.below[child], dest, source, bytes);
}

// To a symmetric object of this PE, which the caller may be unable to address.
template <class CollContext>
KSHMEM_DEVICE void store_here(const CollContext& coll, char* dest, const char* source, u64 bytes) {
  send(coll, dest, source, bytes, coll.team.pe(coll.team.rank));
  coll.agent.quiet();
}

// The same steps with data for the slots. Where scratch memory is not symmetric, a child leaves its data in `spare`,
// which is, and the parent fetches it.
template <class CollContext>
KSHMEM_DEVICE void fill_child_slots(const CollContext& coll, const Tree& tree, const PeerArray& slots, char* spare,
                                    u64 bytes) {
  await_children(coll, tree);
  if (coll.has_symmetric_scratch()) return;
  KSHMEM_NO_UNROLL
  for (u32 child = 0; child < tree.children; ++child) {
    fetch(coll, slots.at(static_cast<int>(kFirstChildSlot + child)), spare, bytes, tree.below[child].pe,
          Completion::deferred);
  }
  coll.agent.quiet();
}

template <class CollContext>
KSHMEM_DEVICE void fill_slot_of_parent(const CollContext& coll, const Tree& tree, const PeerArray& slots, char* spare,
                                       const char* source, u64 bytes) {
  if (coll.has_symmetric_scratch()) {
    char* slot = slots.at(static_cast<int>(kFirstChildSlot + tree.index));
    return ask_parent(coll, tree, tree.above.theirs(slot), source, bytes);
  }
  if (!tree.is_top()) store_here(coll, spare, source, bytes);
  ask_parent(coll, tree);
}

}  // namespace kshmem
