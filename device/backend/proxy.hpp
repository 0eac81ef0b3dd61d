// The proxy path: each operation becomes messages in the ring of its channel, and the host does the rest.
#pragma once

#include "../address.hpp"
#include "../wait.hpp"
#include "direct.hpp"

namespace kshmem {
namespace device {
namespace proxy {

KSHMEM_DEVICE GpuRing& ring(u32 channel) { return platform::state().gpu_rings[channel]; }
KSHMEM_DEVICE Cell* cell_at(u32 channel, u32 ticket) {
  return &platform::state().host_rings[channel].cells[ticket % kRingCells];
}

// Sets a channel's bit. It is mostly set already.
KSHMEM_DEVICE void raise(u32* bits, u32 channel) {
  if ((platform::load_relaxed(bits) >> channel & 1) == 0) platform::atomic_or<false>(bits, 1U << channel);
}

// If not, it asks for a new copy. The acquire pairs with the fence in copy_cursors().
KSHMEM_DEVICE bool has_reached(u32 channel, const u32* cursor, u32 goal) {
  if (reached(platform::load_acquire(cursor), goal)) return true;
  raise(&platform::state().control()->cursors_wanted, channel);
  return false;
}

// The acquire keeps `used` behind the tail, so a host that clears the one and then reads the other misses nothing.
KSHMEM_DEVICE u32 take(u32 channel, u32 cells) {
  if (channel != 0) raise(&platform::state().control()->rings_used, channel);
  const u32 ticket = platform::atomic_add<true>(&ring(channel).tail, cells);
  platform::store_relaxed(&platform::state().host_rings[channel].used, 1U);
  return ticket;
}

// A full ring makes the producer wait here.
KSHMEM_DEVICE void await_room(u32 channel, u32 end) {
  wait(true, [=] { return has_reached(channel, &ring(channel).cursors.reclaimed, end - kRingCells); });
}

// Lanes in lock step publish only once all have room. If other warps' messages came between theirs, the last could wait
// for the first to be dealt with. So the first lane on each channel takes the cells of all that are on it.
KSHMEM_DEVICE u32 take_as_one(u32 channel, u32 cells) {
  static_assert(64 * (1 + kMaxInline / sizeof(Cell)) <= kRingCells, "a whole wavefront's messages must fit");
  const Lanes lanes;
  u32 before = 0, total = 0, leader = 0, start = 0;
  lanes.visit_all(u64{channel} << 32 | cells, [&](u64 theirs, u32 rank) {
    if (theirs >> 32 != channel) return;
    if (total == 0) leader = rank;
    if (rank == lanes.rank()) before = total;
    total += static_cast<u32>(theirs);
  });
  lanes.visit_all(leader == lanes.rank() ? take(channel, total) : 0, [&](u64 theirs, u32 rank) {
    if (rank == leader) start = static_cast<u32>(theirs);
  });
  return start + before;
}

// With one atomic for all the lanes of a warp that come together.
KSHMEM_DEVICE u32 take_one_of_default() {
  const Lanes lanes;
  return lanes.from_leader(lanes.rank() == 0 ? take(0, lanes.size()) : 0) + lanes.rank();
}

// One cell for each calling thread. On other channels lanes take theirs one by one, because a vote on the channel
// before the atomic leaves cells unwritten on Hopper when a warp has diverged. The job released/gups/nodes-of-1 shows
// that.
KSHMEM_APART u32 reserve_cell(u32 channel) {
  // It is in flight during the atomic, which acquires.
  const u32 reclaimed = platform::load_relaxed(&ring(channel).cursors.reclaimed);
  const u32 ticket = channel == 0               ? take_one_of_default()
                     : platform::in_lock_step() ? take_as_one(channel, 1)
                                                : take(channel, 1);
  if (!reached(reclaimed, ticket + 1 - kRingCells)) await_room(channel, ticket + 1);
  return ticket;
}

// One message for the whole subgroup.
template <class Subgroup>
KSHMEM_DEVICE u32 reserve_message(u32 channel, u32 bytes) {
  u32 ticket = 0;
  if (Subgroup::rank() == 0) {
    ticket = platform::in_lock_step() ? take_as_one(channel, cells_for(bytes)) : take(channel, cells_for(bytes));
    await_room(channel, ticket + cells_for(bytes));
  }
  Subgroup::sync();
  return Subgroup::from_leader(ticket);
}

KSHMEM_DEVICE void publish(u32 ticket, Command command, int pe, Address address, u64 a, u64 b) {
  const Cell cell = Cell::make(Cell::kMark, command, pe, address, a, b);
  auto* halves = reinterpret_cast<Vector*>(cell_at(command.channel(), ticket));
  platform::store_relaxed(halves, Vector{cell.word[0], cell.word[1]});
  platform::store_relaxed(halves + 1, Vector{cell.word[2], cell.word[3]});
}

// Each message has an answer of its own, so it waits for no other. The acquire pairs with the host's release.
KSHMEM_DEVICE u64 await_answer(u32 channel, u32 ticket) {
  u64 result = 0;
  wait(true, [&] {
    if (!has_reached(channel, &ring(channel).cursors.answered, ticket + 1)) return false;
    const Vector answer = platform::load_acquire(reinterpret_cast<const Vector*>(cell_at(channel, ticket)) + 1);
    result = answer.high << 32 | answer.low;
    return ((answer.low | answer.high) & Cell::kMark) == 0;
  });
  return result;
}

// The host keeps a message's cells until its first mark is cleared.
KSHMEM_APART u64 take_answer(u32 channel, u32 ticket) {
  const u64 result = await_answer(channel, ticket);
  platform::store_relaxed(&cell_at(channel, ticket)->word[0], u64{0});
  return result;
}

// A message of one cell. Returns what it fetches.
KSHMEM_DEVICE u64 post(Command command, int pe, Address address, u64 a, u64 b) {
  const u32 ticket = reserve_cell(command.channel());
  publish(ticket, command, pe, address, a, b);
  return command.awaited() ? take_answer(command.channel(), ticket) : 0;
}

// Waits for everything that any thread has put into the ring so far.
KSHMEM_DEVICE void await_tail(u32 channel) {
  const u32 tail = platform::load_relaxed(&ring(channel).tail);
  wait(true, [=] { return has_reached(channel, &ring(channel).cursors.completed, tail); });
}

// `channels` has a bit for each ring.
KSHMEM_APART void quiet(u32 channels) {
  KSHMEM_NO_UNROLL
  for (u32 channel = 0; channels >> channel != 0; ++channel) {
    if ((channels >> channel & 1) != 0) await_tail(channel);
  }
}

// The same for one channel's operations on one PE.
KSHMEM_APART void flush(u32 channel, int pe) {
  post(Command::of(Request::flush, Command::kAwaited).on(channel), pe, 0, 0, 0);
}

KSHMEM_APART void fence(u32 channel) {
  post(Command::of(Request::fence).on(channel), 0, 0, 0, 0);
  if (platform::state().triggered || platform::state().gda.peers != 0)
    platform::atomic_add<false>(&ring(channel).fences, 1U);
}

// It does not acquire, so a fence must come before whatever counts on the answer.
KSHMEM_DEVICE bool is_busy(u32 channel) {
  return platform::load_relaxed(&ring(channel).tail) != platform::load_relaxed(&ring(channel).cursors.completed);
}

// The same, but quicker. It overlooks only what is not ordered before the call, and may take an idle ring for busy.
KSHMEM_DEVICE bool may_be_busy(u32 channel) {
  return platform::load_cached(&ring(channel).tail) != platform::load_cached(&ring(channel).cursors.completed);
}

// An operation on another path must not overtake what a fence has put before it in the ring, nor an earlier call on its
// word.
KSHMEM_DEVICE void follow(u32 channel, bool has_word) {
  const u32 fences = platform::load_relaxed(&ring(channel).fences);
  if (!has_word && fences == platform::load_relaxed(&ring(channel).fences_kept)) return;
  await_tail(channel);
  platform::store_relaxed(&ring(channel).fences_kept, fences);
}

// Moves on to the subgroup's first or next piece, and returns whether there is one. An index would cost two registers.
template <class Pointer>
KSHMEM_DEVICE bool skip_pieces(u32 pieces, Address& remote, Pointer& local, u64& bytes) {
  const u32 skipped = pieces * kMaxInline;
  if (bytes <= skipped) return false;
  remote += skipped;
  local += skipped;
  bytes -= skipped;
  return true;
}

// Once the subgroup has written the data.
template <class Subgroup>
KSHMEM_DEVICE void publish_inline(u32 channel, u32 ticket, Address to, u32 bytes, int pe) {
  Subgroup::sync();
  if (Subgroup::rank() != 0) return;
  platform::fence_system();  // pairs with the host's acquire of the cell
  publish(ticket, Command::of(Request::put_inline).on(channel), pe, to, 0, bytes);
}

template <class Group>
KSHMEM_DEVICE void put_inline(u32 channel, Address to, const char* from, u64 bytes, int pe) {
  using Subgroup = typename Group::Subgroup;
  KSHMEM_NO_UNROLL
  for (u32 pieces = Group::subgroup_index(); skip_pieces(pieces, to, from, bytes); pieces = Group::subgroups()) {
    const u32 piece = static_cast<u32>(smaller<u64>(bytes, kMaxInline));
    const u32 ticket = reserve_message<Subgroup>(channel, piece);
    copy_plainly<Subgroup>(reinterpret_cast<char*>(cell_at(channel, ticket) + 1), from, piece);
    publish_inline<Subgroup>(channel, ticket, to, piece, pe);
  }
}

// Packs `count` units from runs of `run` each, which are `stride` bytes apart. Several loads are in flight at once.
template <class Subgroup, class Unit>
KSHMEM_DEVICE void gather(Cell* to, const char* from, u32 count, u32 run, u64 stride) {
  constexpr u32 kDepth = 4;
  KSHMEM_NO_UNROLL
  for (u32 first = Subgroup::rank(); first < count; first += kDepth * Subgroup::size()) {
    Unit values[kDepth] = {};
    KSHMEM_UNROLL
    for (u32 i = 0; i < kDepth; ++i) {
      const u32 at = first + i * Subgroup::size();
      if (at < count) values[i] = reinterpret_cast<const Unit*>(from + at / run * stride)[at % run];
    }
    KSHMEM_UNROLL
    for (u32 i = 0; i < kDepth; ++i) {
      const u32 at = first + i * Subgroup::size();
      if (at < count) reinterpret_cast<Unit*>(to)[at] = values[i];
    }
  }
}

// A strided put of short runs whose destination has no gaps travels as one array.
template <class Group>
KSHMEM_APART void put_gathered(u32 channel, Address to, const char* from, Strides strides, int pe) {
  using Subgroup = typename Group::Subgroup;
  const auto run = static_cast<u32>(strides.bytes);
  const u32 most = kMaxInline / run;
  KSHMEM_NO_UNROLL
  for (u64 first = u64{most} * Group::subgroup_index(); first < strides.blocks;
       first += u64{most} * Group::subgroups()) {
    const u32 bytes = run * static_cast<u32>(smaller<u64>(most, strides.blocks - first));
    const u32 ticket = reserve_message<Subgroup>(channel, bytes);
    const char* runs = from + first * strides.source;
    if ((address_bits(runs) | strides.source | run) % 4 == 0) {
      gather<Subgroup, AliasedWord>(cell_at(channel, ticket) + 1, runs, bytes / 4, run / 4, strides.source);
    } else {
      gather<Subgroup, char>(cell_at(channel, ticket) + 1, runs, bytes, run, strides.source);
    }
    publish_inline<Subgroup>(channel, ticket, to + first * run, bytes, pe);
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
KSHMEM_DEVICE void get_inline(u32 channel, char* to, Address from, u64 bytes, int pe) {
  using Subgroup = typename Group::Subgroup;
  KSHMEM_NO_UNROLL
  for (u32 pieces = Group::subgroup_index(); skip_pieces(pieces, from, to, bytes); pieces = Group::subgroups()) {
    const u32 piece = static_cast<u32>(smaller<u64>(bytes, kMaxInline));
    const u32 ticket = reserve_message<Subgroup>(channel, piece);
    if (Subgroup::rank() == 0) {
      publish(ticket, Command::of(Request::get_inline, Command::kAwaited).on(channel), pe, from, 0, piece);
      await_answer(channel, ticket);
    }
    Subgroup::sync();
    copy_reply<Subgroup>(to, reinterpret_cast<const Vector*>(cell_at(channel, ticket) + 1), piece);
    Subgroup::sync();
    if (Subgroup::rank() != 0) continue;
    platform::fence_system();  // the loads above come before the host reuses the cells
    platform::store_relaxed(&cell_at(channel, ticket)->word[0], u64{0});
  }
}

// Whether the host is told where the local buffer is. Else the data goes through the ring, which for a little is
// quicker than having the host fetch it. A blocking put takes the ring for more, since it need not then wait. Threads
// read the ring one bus round trip at a time, so a get takes it only for very little.
template <class Group>
KSHMEM_DEVICE bool goes_by_reference(Command command, const void* local, u64 bytes) {
  const u64 most_inline = command.request() == Request::put
                              ? (command.awaited() ? smaller(2048 + 128 * Group::size(), 32768U) : 2048)
                              : (command.awaited() ? 64 * Group::Subgroup::size() : 0);
  return on_host(local) || (bytes > most_inline && platform::state().proxied && lies_in(kGpuHeap, local));
}

// A put of one word, or a transfer by reference.
KSHMEM_DEVICE void post_transfer(const char* call, Command command, Address remote, const char* local, u64 bytes,
                                 int pe, bool by_reference) {
  u64 operand = 0;
  if (by_reference) {
    operand = symmetric_address(call, local, bytes);
    platform::fence_system();  // the group's accesses to the local buffer come before the host's
  } else {
    KSHMEM_NO_UNROLL
    for (u32 i = 0; i < bytes; ++i) operand |= u64{static_cast<u8>(local[i])} << (8 * i);
    command = Command::put_scalar(static_cast<u32>(bytes)).on(command.channel());
  }
  post(command, pe, remote, operand, bytes);
}

// A put or a get, which is blocking if it is awaited. With `flushes`, a put is complete when it returns.
template <class Group>
KSHMEM_DEVICE void transfer(const char* call, Command command, Address remote, char* local, u64 bytes, int pe,
                            bool flushes) {
  const bool by_reference = goes_by_reference<Group>(command, local, bytes);
  if (!by_reference && command.request() == Request::get)
    return get_inline<Group>(command.channel(), local, remote, bytes, pe);
  if (!by_reference && !is_word(remote, bytes)) {
    put_inline<Group>(command.channel(), remote, local, bytes, pe);
  } else if (Group::rank() == 0) {
    post_transfer(call, command, remote, local, bytes, pe, by_reference);
  }
  if (!flushes) return;
  Group::sync();
  if (Group::rank() == 0) flush(command.channel(), pe);
}

}  // namespace proxy
}  // namespace device
}  // namespace kshmem
