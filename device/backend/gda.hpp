// The gda path: each operation becomes requests that the kernel hands to the NIC. What the NIC cannot do goes to the
// proxy, and each of the two waits for what the other must have done before.
#pragma once

#include "gda_queue.hpp"
#include "proxy.hpp"

namespace kshmem {
namespace device {
namespace gda {

KSHMEM_DEVICE u32 peer_of(int pe) { return platform::state().gda.peer(pe, platform::state().n_pes); }
KSHMEM_DEVICE bool reaches(int pe) { return peer_of(pe) < platform::state().gda.peers; }
KSHMEM_DEVICE u32 queue_for(u32 channel, int pe) { return platform::state().gda.first_queue(channel) + peer_of(pe); }

// The heap's table grows while kernels run, so it is read past any cache. Any other address is beyond it.
KSHMEM_DEVICE GdaGranule granule_at(u64 offset) {
  const u64 index = offset >> GdaGranule::kShift;
  return {index < GdaTables::kGranules ? platform::load_relaxed(&platform::state().gda.tables->granules[index].bits)
                                       : 0};
}

// Its place among the remote keys.
KSHMEM_DEVICE u32 key_for(u32 chunk, int pe) { return chunk * platform::state().gda.peers + peer_of(pe); }

KSHMEM_DEVICE bool may_be_hinted(u64 offset) {
  return offset - platform::state().hinted_offset < platform::state().hinted_bytes;
}

KSHMEM_DEVICE bool is_hinted(u64 offset) {
  KSHMEM_NO_UNROLL
  for (u32 i = 0; i < GdaTables::kHinted && may_be_hinted(offset); ++i) {
    const u64 hint = platform::load_relaxed(&platform::state().gda.tables->hinted[i]);
    if (hint == 0 || GdaTables::holds(hint, offset)) return hint != 0;
  }
  return false;
}

// What a request is, packed so that a kernel holds it in one register.
struct Kind {
  static constexpr u32 kAwaited = 1U << 5;
  static constexpr u32 kFenced = 1U << 6;
  static constexpr u32 kHasKey = 1U << 7;   // the local side is registered memory
  static constexpr u32 kIsValue = 1U << 8;  // or it is a value and not a place
  u32 bits;

  KSHMEM_DEVICE static Kind of(u32 opcode, u32 flags, u32 number) { return {opcode | flags | number << 16}; }
  KSHMEM_DEVICE bool has(u32 flag) const { return (bits & flag) != 0; }
  KSHMEM_DEVICE u32 opcode() const { return bits & 31; }
  KSHMEM_DEVICE bool is_atomic() const { return opcode() > wqe::kRead; }
  KSHMEM_DEVICE bool uses_result() const { return has(kAwaited) && !has(kHasKey) && opcode() != wqe::kWrite; }
  KSHMEM_DEVICE u32 queue() const { return bits >> 16; }
};

// Writes all of a request but its first two segments, and returns how many it has. `extent` is an atomic's comparand,
// or else the length, with any key above it.
KSHMEM_DEVICE u32 write_data(Kind kind, u32 index, u64 local, u64 extent) {
  GdaQueue& mine = queue(kind.queue());
  wqe::Request& request = mine.requests[index % kGdaDepth];
  const u32 bytes = kind.is_atomic() ? 8 : static_cast<u32>(extent);
  if (kind.has(Kind::kHasKey)) {
    platform::store_relaxed(&request.segments[2], wqe::data(local, static_cast<u32>(extent >> 32), bytes));
    return 3;
  }
  if (kind.opcode() == wqe::kWrite) {
    platform::store_relaxed(&request.segments[2], wqe::inline_data(bytes, local));
    if (!kind.has(Kind::kIsValue)) copy_plainly<Thread>(request.inline_bytes(), reinterpret_cast<char*>(local), bytes);
    return wqe::segments_of_inline(bytes);
  }
  if (kind.is_atomic()) platform::store_relaxed(&request.segments[2], wqe::operands(local, extent));
  const u64 result = address_bits(kind.uses_result() ? take_result(kind.queue(), index).words : &mine.discarded);
  platform::store_relaxed(&request.segments[kind.is_atomic() ? 3 : 2],
                          wqe::data(result, platform::state().gda.own_key, bytes));
  return kind.is_atomic() ? 4 : 3;
}

KSHMEM_DEVICE u64 read_result(Kind kind, u32 index, u64 local, u32 bytes) {
  GdaResult& result = queue(kind.queue()).results[index % kGdaDepth];
  const u64 value = platform::load_relaxed(result.words);
  if (!kind.has(Kind::kIsValue))
    copy_plainly<Thread>(reinterpret_cast<char*>(local), reinterpret_cast<char*>(result.words), bytes);
  give_back(result);
  if (kind.is_atomic()) return platform::state().gda.swaps_results ? wqe::swapped(value) : value;
  return bytes >= 8 ? value : value & ((u64{1} << 8 * bytes) - 1);
}

// One request for each calling thread. Lanes that name the same queue share one reservation and one doorbell. Returns
// what it fetches.
KSHMEM_APART u64 post(Kind kind, u64 offset, u32 key, u64 local, u64 extent) {
  u64 fetched = 0;
  Lanes().with_equals(kind.queue(), [&](Lanes lanes) {
    const u32 number = kind.queue();
    // These loads are in flight together with the reservation.
    key = platform::load_relaxed(&platform::state().gda.remote_keys[key]);
    const u64 heap = queue(number).link.remote_heap;
    const u32 queue_pair = queue(number).link.queue_pair, index = reserve(lanes, number);
    Vector* segments = queue(number).requests[index % kGdaDepth].segments;
    platform::store_relaxed(segments + 1, wqe::remote(heap + offset, key));
    const u64 header = wqe::header(index, kind.opcode(), queue_pair, write_data(kind, index, local, extent));
    platform::store_relaxed(segments, wqe::control(header, kind.has(Kind::kFenced)));
    publish(lanes, number, index, header, kind.is_atomic() && !kind.has(Kind::kAwaited));
    if (kind.has(Kind::kAwaited)) await(number, index + 1);
    if (platform::in_lock_step()) lanes.sync();  // as a GPU would by itself
    if (kind.uses_result()) fetched = read_result(kind, index, local, static_cast<u32>(extent));
  });
  return fetched;
}

// The proxy's operations do not wait for the NIC's.
KSHMEM_DEVICE void make_way_for_proxy(u32 channel, int pe) { await_all(queue_for(channel, pe)); }

// 0 if the NIC is not to do it. Its atomics are atomic with no others, so it makes only those on hinted blocks.
KSHMEM_DEVICE u32 opcode_for(Command command, u64 offset) {
  if (is_access(command.op())) return command.op() == Atomic::load ? wqe::kRead : wqe::kWrite;
  if (command.size() != 8 || (command.op() != Atomic::add && command.op() != Atomic::compare_swap)) return 0;
  return !is_hinted(offset) ? 0 : command.op() == Atomic::add ? wqe::kFetchAdd : wqe::kCompareSwap;
}

// A word of the heap, with the chunk that holds it and the request that is to be made of it.
struct Word {
  static constexpr u32 kChunkShift = 40, kOpcodeShift = 52;
  u64 bits;

  KSHMEM_DEVICE u64 offset() const { return bits % (u64{1} << kChunkShift); }
  KSHMEM_DEVICE u32 chunk() const { return static_cast<u32>(bits >> kChunkShift) % GdaTables::kChunks; }
  KSHMEM_DEVICE u32 opcode() const { return static_cast<u32>(bits >> kOpcodeShift) % 32; }
};

// For a PE that has a queue. Returns 0 if the operation is left to the proxy. Either way it may then go ahead. Without
// `Posts`, this only keeps the order.
template <bool Posts>
KSHMEM_DEVICE Word prepare(Command command, Address address, int pe) {
  const GdaGranule granule = Posts ? granule_at(address) : GdaGranule{0};
  const bool behind_ring = Posts && proxy::is_busy(command.channel());
  const u64 opcode = granule.bits != 0 ? opcode_for(command, address) : 0;
  count(opcode != 0 ? kGda : kProxy, command.size());
  if (opcode == 0) {
    make_way_for_proxy(command.channel(), pe);
    return {0};
  }
  const Word word{address | u64{granule.chunk()} << Word::kChunkShift | opcode << Word::kOpcodeShift};
  if (behind_ring) proxy::await_tail(command.channel());  // calls on one word keep their order
  return word;
}

KSHMEM_APART u64 amo(Command command, Word word, u64 operand, u64 expected, int pe) {
  const bool awaited = command.awaited() || (command.bits & Command::kAwaitedAtSignal) != 0;
  // The NIC may let a write or an atomic pass an atomic on the same word. Sums come to the same in any order.
  const bool commutes = word.opcode() == wqe::kRead || (word.opcode() == wqe::kFetchAdd && !command.fetches());
  const bool fenced = !commutes && may_be_hinted(word.offset());
  const u32 flags = Kind::kIsValue | (awaited ? Kind::kAwaited : 0) | (fenced ? Kind::kFenced : 0);
  return post(Kind::of(word.opcode(), flags, queue_for(command.channel(), pe)), word.offset(),
              key_for(word.chunk(), pe), operand, is_access(command.op()) ? command.size() : expected);
}

// Chunks get their keys in order, and before any allocation in them returns. So all of a group find the same.
KSHMEM_DEVICE bool has_keys(u64 offset, u64 bytes) {
  return granule_at(offset).bits != 0 && granule_at(offset + bytes - 1).bits != 0;
}

// A local buffer with no key travels in pieces that the threads copy, if those are few. So does a put of one piece,
// which then need not be waited for.
template <class Group>
KSHMEM_DEVICE bool goes_in_pieces(Command command, Address remote, const char* local, u64 bytes) {
  const u32 pieces = !lies_in(kGpuHeap, local)           ? smaller(4 * Group::size(), 128U)
                     : command.request() == Request::put ? 1
                                                         : 0;
  if (bytes > pieces * kGdaPiece || on_host(local)) return false;
  const GdaGranule granule = granule_at(remote);
  return granule.bits != 0 && bytes <= granule.room_after(remote);
}

template <class Group>
KSHMEM_DEVICE void post_pieces(Command command, Address remote, char* local, u32 bytes, int pe) {
  const u32 key = key_for(granule_at(remote).chunk(), pe);
  const Kind kind = Kind::of(command.request() == Request::put ? wqe::kWrite : wqe::kRead | Kind::kAwaited, 0,
                             queue_for(command.channel(), pe));
  KSHMEM_NO_UNROLL
  for (u32 pieces = Group::rank(); bytes > pieces * kGdaPiece; pieces = Group::size()) {
    remote += pieces * kGdaPiece;
    local += pieces * kGdaPiece;
    bytes -= pieces * kGdaPiece;
    post(kind, remote, key, address_bits(local), smaller(bytes, kGdaPiece));
  }
}

// One request, and a further one for each end of a chunk on either side. They complete in order.
KSHMEM_DEVICE void post_in_place(Command command, Address remote, u64 local, u64 bytes, int pe) {
  KSHMEM_NO_UNROLL
  while (bytes != 0) {
    const GdaGranule there = granule_at(remote), here = granule_at(local);
    const auto piece = static_cast<u32>(smaller<u64>(bytes, smaller(there.room_after(remote), here.room_after(local))));
    const bool awaited = piece == bytes && command.awaited() && (command.bits & Command::kAwaitedAtSignal) == 0;
    const Kind kind = Kind::of(command.request() == Request::put ? wqe::kWrite : wqe::kRead,
                               Kind::kHasKey | (awaited ? Kind::kAwaited : 0), queue_for(command.channel(), pe));
    remote += piece;
    local += piece;
    bytes -= piece;
    post(kind, remote - piece, key_for(there.chunk(), pe),
         address_bits(platform::state().spaces[kGpuHeap].base) + local - piece, u64{here.local_key()} << 32 | piece);
  }
}

// A put or a get for a PE that has a queue. Returns false, on all of the group, if it is left to the proxy.
template <class Group, bool Posts>
KSHMEM_DEVICE bool transfer(Command command, Address remote, char* local, u64 bytes, int pe) {
  const bool in_pieces = Posts && goes_in_pieces<Group>(command, remote, local, bytes);
  const bool taken = in_pieces || (Posts && lies_in(kGpuHeap, local) && has_keys(remote, bytes) &&
                                   has_keys(offset_in(kGpuHeap, local), bytes));
  if (Group::rank() == 0) {
    count(taken ? kGda : kProxy, bytes);
    if (!taken) make_way_for_proxy(command.channel(), pe);
    if (taken && proxy::is_busy(command.channel())) proxy::follow(command.channel(), false);
  }
  Group::sync();
  if (!taken) return false;
  if (in_pieces) {
    post_pieces<Group>(command, remote, local, static_cast<u32>(bytes), pe);
  } else if (Group::rank() == 0) {
    if (bytes <= kGdaPiece) command.bits &= ~Command::kAwaitedAtSignal;  // the signal of so little is not awaited
    post_in_place(command, remote, offset_in(kGpuHeap, local), bytes, pe);
  }
  return true;
}

// In place of a PE. A fence needs only the atomics, since a queue pair keeps writes in order but may let one pass
// those.
constexpr int kAllPes = -1, kForFence = -2;

// Waits for what any thread has posted so far on the queues that a channel's quiet covers.
KSHMEM_APART void complete(u32 channel, int pe) {
  const GdaState& state = platform::state().gda;
  if (pe == kForFence ? platform::state().hinted_bytes == 0 : pe != kAllPes && !reaches(pe)) return;
  const u32 end = state.end_of_quiet(channel);
  KSHMEM_NO_UNROLL
  for (u32 number = state.first_queue(channel) + (pe < 0 ? 0 : peer_of(pe)); number < end;
       number += pe < 0 ? 1 : state.peers) {
    if (pe < 0) number = skip_idle(number, end);
    const GdaCursors seen = look_at(number);
    const u32 goal = pe == kForFence ? seen.atomics : seen.reserved;
    if (seen.awaits(goal)) await(number, goal);
  }
}

}  // namespace gda
}  // namespace device
}  // namespace kshmem
