// The proxy path: each operation becomes messages in the ring, and the host does the rest.
#pragma once

#include "../route.hpp"
#include "direct.hpp"
#include "ring.hpp"

namespace kshmem {
namespace device {
namespace proxy {

// Waits for everything that any thread has put into the ring so far.
KSHMEM_APART void quiet() {
  ring::await(&ring::cursors().completed, platform::load_relaxed(&platform::state().control()->ring_tail));
}

KSHMEM_APART void fence() {
  // A later direct store would overtake whatever the ring still holds for the same PE.
  if (platform::load_relaxed(&platform::state().control()->mixed) != 0) return quiet();
  ring::post(Command::of(Request::fence), 0, 0, 0, 0);
  if (platform::state().triggered) platform::atomic_add<false>(&slots::table().fences, 1U);
}

// The host keeps a message's cells until its first mark is cleared. Clearing it with a value made from the result
// keeps that store behind the load without a fence.
KSHMEM_APART u64 await_result(u32 end) {
  ring::await(&ring::cursors().completed, end);
  Cell* cell = ring::cell_at(end - 1);
  const u64 result = platform::load_relaxed(&cell->word[2]);
  platform::store_relaxed(&cell->word[0], result >> 1);
  return result;
}

KSHMEM_DEVICE u64 amo(Command command, int pe, Address address, u64 operand, u64 expected) {
  const u32 end = ring::post(command, pe, address, operand, expected);
  if (command.fetches()) return await_result(end);
  if (!platform::state().proxied) quiet();
  return 0;
}

// Up to this size, going through the ring is quicker than having the host start a copy.
template <class Group>
KSHMEM_DEVICE u64 inline_limit() {
  return smaller(2048 + 128 * Group::size(), 32768U);
}

template <class Group>
KSHMEM_DEVICE void put_inline(Address to, const char* from, u64 bytes, int pe) {
  using Subgroup = typename Group::Subgroup;
  KSHMEM_NO_UNROLL
  for (u64 at = u64{Group::subgroup_index()} * kMaxInline; at < bytes; at += u64{Group::subgroups()} * kMaxInline) {
    const u32 piece = static_cast<u32>(smaller<u64>(bytes - at, kMaxInline));
    const u32 ticket = ring::reserve_message<Subgroup>(piece);
    copy_plainly<Subgroup>(reinterpret_cast<char*>(ring::cell_at(ticket) + 1), from + at, piece);
    Subgroup::sync();
    if (Subgroup::rank() != 0) continue;
    platform::fence_system();  // pairs with the host's acquire of the cell
    ring::publish(ticket, Command::of(Request::put_inline), pe, to + at, 0, piece);
  }
}

// Reads a reply out of pinned memory, past any cache.
template <class Subgroup>
KSHMEM_DEVICE void copy_reply(char* to, const Vector* reply, u32 bytes) {
  KSHMEM_NO_UNROLL
  for (u32 at = 16 * Subgroup::rank(); at < bytes; at += 16 * Subgroup::size()) {
    const Vector value = platform::load_relaxed(reply + at / 16);
    if (bytes - at >= 16 && address_bits(to) % 16 == 0) {
      *reinterpret_cast<Vector*>(to + at) = value;
      continue;
    }
    KSHMEM_NO_UNROLL
    for (u32 i = 0; i < smaller(bytes - at, 16U); ++i) {
      to[at + i] = static_cast<char>((i < 8 ? value.low : value.high) >> (8 * (i % 8)));
    }
  }
}

template <class Group>
KSHMEM_DEVICE void get_inline(char* to, Address from, u64 bytes, int pe) {
  using Subgroup = typename Group::Subgroup;
  KSHMEM_NO_UNROLL
  for (u64 at = u64{Group::subgroup_index()} * kMaxInline; at < bytes; at += u64{Group::subgroups()} * kMaxInline) {
    const u32 piece = static_cast<u32>(smaller<u64>(bytes - at, kMaxInline));
    const u32 ticket = ring::reserve_message<Subgroup>(piece);
    if (Subgroup::rank() == 0) {
      ring::publish(ticket, Command::of(Request::get_inline), pe, from + at, 0, piece);
      ring::await(&ring::cursors().completed, ticket + cells_for(piece));
    }
    Subgroup::sync();
    copy_reply<Subgroup>(to + at, reinterpret_cast<const Vector*>(ring::cell_at(ticket) + 1), piece);
    Subgroup::sync();
    if (Subgroup::rank() != 0) continue;
    platform::fence_system();  // the loads above come before the host reuses the cells
    platform::store_relaxed(&ring::cell_at(ticket)->word[0], u64{0});
  }
}

// Has the host move data between two symmetric objects.
KSHMEM_DEVICE void hand_over(Request request, Address remote, Address local, u64 bytes, int pe, Completion completion) {
  platform::fence_system();  // the group's accesses to the local buffer come before the host's
  const u32 end = ring::post(Command::of(request), pe, remote, local, bytes);
  if (completion == Completion::deferred) return;
  ring::await(request == Request::put_symmetric ? &ring::cursors().sent : &ring::cursors().completed, end);
}

KSHMEM_DEVICE bool host_can_reach(const void* buffer) { return platform::state().proxied && lies_in(kGpuHeap, buffer); }

template <class Group>
KSHMEM_SLOW void put(const char* call, Address to, const char* from, u64 bytes, int pe, Completion completion) {
  if (on_host(from) || (bytes > inline_limit<Group>() && host_can_reach(from))) {
    if (Group::rank() != 0) return;
    hand_over(Request::put_symmetric, to, symmetric_address(call, from, bytes), bytes, pe, completion);
  } else if (is_word(to, bytes)) {
    if (Group::rank() != 0) return;
    u64 value = 0;
    KSHMEM_NO_UNROLL
    for (u32 i = 0; i < bytes; ++i) value |= u64{static_cast<u8>(from[i])} << (8 * i);
    amo(Command::amo(Atomic::store, static_cast<u32>(bytes)), pe, to, value, 0);
  } else {
    put_inline<Group>(to, from, bytes, pe);
  }
}

template <class Group>
KSHMEM_SLOW void get(const char* call, char* to, Address from, u64 bytes, int pe, Completion completion) {
  // Threads read the ring one bus round trip at a time, so only a little is worth fetching that way.
  const bool little = completion == Completion::blocking && bytes <= 64 * Group::Subgroup::size();
  if (on_host(to) || (!little && host_can_reach(to))) {
    if (Group::rank() != 0) return;
    hand_over(Request::get_symmetric, from, symmetric_address(call, to, bytes), bytes, pe, completion);
  } else {
    get_inline<Group>(to, from, bytes, pe);
  }
}

}  // namespace proxy
}  // namespace device
}  // namespace kshmem
