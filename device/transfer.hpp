// A kernel's puts, gets and word operations: each finds its route, and takes the direct, triggered or proxy path.
#pragma once

#include "backend/direct.hpp"
#include "backend/triggered.hpp"

namespace kshmem {
namespace device {

// Any route but that to a mapped peer.
KSHMEM_APART u64 route_word(const char* call, const void* word, u32 size, int pe) {
  const u64 route = route_slowly(call, word, size, pe, true);
  if ((address_bits(word) & (size - 1)) != 0) fail(call, Fault::misaligned, address_bits(word), size);
  return route;
}

template <bool Learns>
KSHMEM_DEVICE u64 amo(const char* call, Command command, const void* word, u64 operand, u64 expected, int pe) {
  const u32 size = command.size();
  // Heaps grow by whole pages, so an aligned word that begins inside also ends inside.
  const bool mapped = is_mapped_peer(pe) && offset_in(kGpuHeap, word) < platform::state().spaces[kGpuHeap].known &&
                      (address_bits(word) & (size - 1)) == 0;
  char* target = peer_pointer(word, pe);
  if (!mapped) {
    if (Learns && triggered::amo(command, word, operand, pe)) return 0;
    const Route route{route_word(call, word, size, pe)};
    if (!route.direct()) return proxy::amo(command, pe, route.address(), operand, expected);
    target = route.pointer();
  }
  return command.fetches() ? apply<true>(command.op(), size, target, operand, expected)
                           : apply<false>(command.op(), size, target, operand, expected);
}

// For transfers that are not a plain copy. When the remote side is mapped and only the local buffer is in a host space,
// the two change roles: the proxy serves this PE's own host memory, and the threads touch the peer's heap.
template <class Group>
KSHMEM_APART void transfer_by_proxy(const char* call, bool put, Route route, char* local, u64 bytes, int pe,
                                    Completion completion) {
  if (local == nullptr) fail(call, Fault::null_buffer, bytes, 0);
  Address remote = route.address();
  if (route.direct()) {
    remote = symmetric_address(call, local, bytes);
    local = route.pointer();
    pe = platform::state().my_pe;
    put = !put;
    completion = Completion::blocking;  // the caller takes it for a plain copy
  }
  if (put) {
    proxy::put<Group>(call, remote, local, bytes, pe, completion);
  } else {
    proxy::get<Group>(call, local, remote, bytes, pe, completion);
  }
  if (platform::state().proxied && !(route.direct() && put)) return;  // a put that stands in for a get must arrive
  Group::sync();
  if (Group::rank() == 0) proxy::quiet();
}

#ifdef KSHMEM_LEAN
// Defined in lean.hpp.
template <class Group>
KSHMEM_DEVICE void copy_directly(char* to, const char* from, u64 bytes);
#else
template <class Group>
KSHMEM_DEVICE void copy_directly(char* to, const char* from, u64 bytes) {
  copy<Group>(to, from, bytes);
}
#endif

// Returns whether it was a plain copy. The caller synchronizes the group before and after.
template <class Group>
KSHMEM_DEVICE bool transfer(const char* call, Direction direction, char* to, const char* from, u64 bytes, int pe,
                            Completion completion) {
  if (bytes == 0) return true;
  const bool put = direction == Direction::put;
  char* local = put ? const_cast<char*>(from) : to;
  const Route way = route<Group>(call, put ? to : from, bytes, pe);
  if (!way.direct() || on_host(local) || local == nullptr) {
    transfer_by_proxy<Group>(call, put, way, local, bytes, pe, completion);
    return way.direct();
  }
  copy_directly<Group>(put ? way.pointer() : to, put ? from : way.pointer(), bytes);
  return true;
}

// Completes all but the ring, and tells whether that holds anything. Looking adds a quarter to the time of the fence,
// which is why a job without proxy routes keeps its ring empty.
KSHMEM_DEVICE bool fence_and_look(const char* call) {
  require_heap(call);
  u32 tail = 0, completed = 0;
  if (platform::state().proxied) {
    if (platform::state().triggered) triggered::quiet();
    tail = platform::load_relaxed(&platform::state().control()->ring_tail);
    completed = platform::load_relaxed(&ring::cursors().completed);
  }
  platform::fence_system();  // releases direct stores, and acquires what the completed operations brought
  return tail != completed;
}

KSHMEM_DEVICE void quiet(const char* call) {
  if (fence_and_look(call)) proxy::quiet();
}

KSHMEM_DEVICE void fence(const char* call) {
  if (fence_and_look(call)) proxy::fence();
}

// Orders a signal behind its data, whichever path each takes.
KSHMEM_APART void signal_slowly(const char* call, const void* word, u64 value, Atomic op, int pe, bool data_direct) {
  const Route route{route_word(call, word, 8, pe)};
  if (route.direct() && !data_direct) proxy::quiet();
  if (route.direct() || data_direct) platform::fence_system();  // pairs with the waiter's acquire
  if (route.direct()) {
    apply<false>(op == Atomic::add ? Atomic::add : Atomic::store, 8, route.pointer(), value, 0);
  } else {
    proxy::amo(Command::amo(op, 8, Command::kOrdered), pe, route.address(), value, 0);
  }
}

KSHMEM_DEVICE void signal(const char* call, Signal signal, int pe, bool data_direct) {
  if (!data_direct || !is_mapped_range(signal.word, 8, pe) || address_bits(signal.word) % 8 != 0) {
    return signal_slowly(call, signal.word, signal.value, signal.op, pe, data_direct);
  }
  platform::fence_system();  // pairs with the waiter's acquire
  apply<false>(signal.op == Atomic::add ? Atomic::add : Atomic::store, 8, peer_pointer(signal.word, pe), signal.value,
               0);
}

// Small blocks go one to a thread, and large ones to the whole group in turn.
template <class Group>
KSHMEM_SLOW void strided(const char* call, Direction direction, char* to, const char* from, Strides strides, int pe) {
  const bool put = direction == Direction::put;
  const u64 extent = strides.extent(put ? strides.dest : strides.source);
  if (extent == 0) return;
  const Route way = route<Group>(call, put ? to : from, extent, pe);
  char* local = put ? const_cast<char*>(from) : to;
  if (strides.bytes >= 256) {
    KSHMEM_NO_UNROLL
    for (u64 i = 0; i < strides.blocks; ++i) {
      transfer<Group>(call, direction, to + i * strides.dest, from + i * strides.source, strides.bytes, pe,
                      Completion::blocking);
    }
    return;
  }
  const bool plain = way.direct() && !on_host(local) && local != nullptr;
  KSHMEM_NO_UNROLL
  for (u64 i = Group::rank(); i < strides.blocks; i += Group::size()) {
    const Route remote{way.bits + i * (put ? strides.dest : strides.source)};
    char* element = local + i * (put ? strides.source : strides.dest);
    if (plain) {
      copy_plainly<Thread>(put ? remote.pointer() : element, put ? element : remote.pointer(),
                           static_cast<u32>(strides.bytes));
    } else {
      transfer_by_proxy<Thread>(call, put, remote, element, strides.bytes, pe, Completion::blocking);
    }
  }
}

}  // namespace device
}  // namespace kshmem
