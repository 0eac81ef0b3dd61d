// The producer's side of the ring that carries operations from kernels to the proxy.
#pragma once

#include "../wait.hpp"

namespace kshmem {
namespace device {
namespace ring {

KSHMEM_DEVICE Cursors& cursors() { return platform::state().control()->cursors; }
KSHMEM_DEVICE Cell* cell_at(u32 ticket) { return &platform::state().pinned->ring[ticket % kRingCells]; }

// The acquire pairs with the release in serve().
KSHMEM_DEVICE void await(const u32* cursor, u32 goal) {
  wait(true, [=] {
    if (reached(platform::load_acquire(cursor), goal)) return true;
    u32* wanted = &platform::state().control()->cursors_wanted;
    if (platform::load_relaxed(wanted) == 0) platform::store_relaxed(wanted, 1U);
    return false;
  });
}

// The acquire keeps ring_used behind the tail, so a host that clears the one and then reads the other misses nothing.
KSHMEM_DEVICE u32 take(u32 cells) {
  const u32 ticket = platform::atomic_add<true>(&platform::state().control()->ring_tail, cells);
  platform::store_relaxed(&platform::state().pinned->ring_used, 1U);
  return ticket;
}

// A full ring makes the producer wait here.
KSHMEM_DEVICE void await_room(u32 end) { await(&cursors().reclaimed, end - kRingCells); }

// One cell for each calling thread, with one atomic for each warp.
KSHMEM_APART u32 reserve_cell() {
  const Lanes lanes;
  const u32 reclaimed = platform::load_relaxed(&cursors().reclaimed);  // in flight during the atomic, which acquires
  const u32 ticket = lanes.from_leader(lanes.rank() == 0 ? take(lanes.size()) : 0) + lanes.rank();
  if (!reached(reclaimed, ticket + 1 - kRingCells)) await_room(ticket + 1);
  return ticket;
}

// Lanes in lock step publish only once all have room. If other warps' messages came between theirs, the last could wait
// for the first to be dealt with.
KSHMEM_DEVICE u32 take_as_one(u32 cells) {
  static_assert(64 * (1 + kMaxInline / sizeof(Cell)) <= kRingCells, "a whole wavefront's messages must fit");
  const Lanes lanes;
  u32 before = 0, total = 0;
  lanes.visit_all(cells, [&](u64 theirs, u32 rank) {
    if (rank == lanes.rank()) before = total;
    total += static_cast<u32>(theirs);
  });
  return lanes.from_leader(lanes.rank() == 0 ? take(total) : 0) + before;
}

// One message for the whole subgroup.
template <class Subgroup>
KSHMEM_DEVICE u32 reserve_message(u32 bytes) {
  u32 ticket = 0;
  if (Subgroup::rank() == 0) {
    ticket = platform::in_lock_step() ? take_as_one(cells_for(bytes)) : take(cells_for(bytes));
    await_room(ticket + cells_for(bytes));
  }
  Subgroup::sync();
  return Subgroup::from_leader(ticket);
}

KSHMEM_DEVICE void publish(u32 ticket, Command command, int pe, Address address, u64 a, u64 b) {
  const Cell cell = Cell::make(Cell::kMark, command, pe, address, a, b);
  auto* halves = reinterpret_cast<Vector*>(cell_at(ticket));
  platform::store_relaxed(halves, Vector{cell.word[0], cell.word[1]});
  platform::store_relaxed(halves + 1, Vector{cell.word[2], cell.word[3]});
}

// Returns the cursor value at which the message has been dealt with.
KSHMEM_DEVICE u32 post(Command command, int pe, Address address, u64 a, u64 b) {
  const u32 ticket = reserve_cell();
  publish(ticket, command, pe, address, a, b);
  return ticket + 1;
}

}  // namespace ring
}  // namespace device
}  // namespace kshmem
