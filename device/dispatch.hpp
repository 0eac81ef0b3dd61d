// The one place that chooses a path for a kernel's put, get or atomic, and that orders operations across the paths.
#pragma once

#include "backend/direct.hpp"
#include "backend/gda.hpp"
#include "backend/gda_word.hpp"
#include "backend/proxy.hpp"
#include "backend/tma.hpp"
#include "backend/triggered.hpp"

namespace kshmem {
namespace device {

// A pointer into a peer's mapped heap, or else a symmetric address for the NIC or the proxy.
struct Route {
  static constexpr u64 kProxied = u64{1} << 63;
  // The PE's GPU heap is direct, and a later store there would overtake the ring. So the operation is completed at
  // once.
  static constexpr u64 kBesideDirect = u64{1} << 62;
  // Kernels have a queue pair to the PE, so the gda path chooses between that and the proxy, and counts the call. For
  // a word it has chosen the queue pair, and the rest is a gda::Word.
  static constexpr u64 kHasQueue = u64{1} << 61;
  u64 bits;

  KSHMEM_DEVICE bool direct() const { return (bits & kProxied) == 0; }
  KSHMEM_DEVICE bool beside_direct() const { return (bits & kBesideDirect) != 0; }
  KSHMEM_DEVICE bool has_queue() const { return (bits & kHasQueue) != 0; }
  KSHMEM_DEVICE char* pointer() const { return reinterpret_cast<char*>(bits); }
  KSHMEM_DEVICE Address address() const { return bits & ~(kProxied | kBesideDirect | kHasQueue); }
};

// The route that needs no call and no load from memory.
KSHMEM_DEVICE bool has_inline_route(int pe) { return is_among_mapped(pe, platform::state().inline_count); }
KSHMEM_DEVICE bool has_inline_route(const void* pointer, u64 bytes, int pe) {
  const bool inside = fits(offset_in(kGpuHeap, pointer), bytes, platform::state().spaces[kGpuHeap].known);
  return has_inline_route(pe) && inside;
}

// Heaps grow by whole pages, so an aligned word that begins inside also ends inside.
KSHMEM_DEVICE bool word_has_inline_route(const void* word, u32 size, int pe) {
  const bool inside = offset_in(kGpuHeap, word) < platform::state().spaces[kGpuHeap].known;
  const bool aligned = (address_bits(word) & (size - 1)) == 0;
  return has_inline_route(pe) && inside && aligned;
}

// Any other. The leader of a group counts its call.
KSHMEM_APART u64 find_route(const char* call, const void* pointer, u64 bytes, int pe, bool leader) {
  const State& state = platform::state();
  if (pe == state.my_pe && stands_in_for_symmetric(pointer)) return address_bits(pointer);
  const Address address = symmetric_address(call, pointer, bytes);
  if (pe < 0 || pe >= state.n_pes) fail(call, Fault::bad_pe, static_cast<u64>(pe), static_cast<u64>(state.n_pes));
  const long long distance = state.route(pe);
  if (distance == kByProxy && gda::reaches(pe)) return Route::kProxied | Route::kHasQueue | address;
  if (leader) count(distance != kByProxy && space_of(address) == kGpuHeap ? kDirect : kProxy, bytes);
  if (distance == kByProxy) return Route::kProxied | address;
  if (space_of(address) == kGpuHeap) return address_bits(pointer) + static_cast<u64>(distance);
  return Route::kProxied | Route::kBesideDirect | address;
}

// Atomics leave a direct route if the NIC is to carry them out, or if the link cannot.
template <bool HasGda>
KSHMEM_APART u64 find_word_route(const char* call, const void* word, Command command, int pe) {
  const State& state = platform::state();
  u64 route = find_route(call, word, command.size(), pe, false);
  if ((address_bits(word) & (command.size() - 1)) != 0)
    fail(call, Fault::misaligned, address_bits(word), command.size());
  const u64 offset = offset_in(kGpuHeap, word);
  if (Route{route}.direct() && (gda::may_be_hinted(offset) || (state.lacks_atomics != nullptr &&
                                                               !is_access(command.op()) && state.lacks_atomics[pe])))
    route = Route::kProxied | Route::kBesideDirect | make_address(kGpuHeap, offset) |
            (gda::may_be_hinted(offset) && gda::reaches(pe) ? Route::kHasQueue : 0);
  if (Route{route}.has_queue()) {
    const u64 word = gda::prepare<HasGda>(command, Route{route}.address(), pe).bits;
    return word != 0 ? route | word : route & ~Route::kHasQueue;
  }
  count(Route{route}.direct() ? kDirect : kProxy, command.size());
  return route;
}

template <bool HasGda>
KSHMEM_DEVICE u64 amo_remotely(Command command, Route route, u64 operand, u64 expected, int pe) {
  if (route.beside_direct()) command.bits |= Command::kAwaited;
  if (HasGda && route.has_queue()) return gda::amo(command, {route.bits}, operand, expected, pe);
  return proxy::post(command, pe, route.address(), operand, expected);
}

// When the remote side is mapped and only the local buffer is in a host space, the two change roles: the proxy serves
// this PE's own host memory, and the threads touch the peer's heap.
template <class Group, bool HasGda>
KSHMEM_APART void transfer_remotely(const char* call, Command command, Route route, char* local, u64 bytes, int pe) {
  if (local == nullptr) fail(call, Fault::null_buffer, bytes, 0);
  if (route.has_queue() && gda::transfer<Group, HasGda>(command, route.address(), local, bytes, pe)) return;
  if (route.direct()) {
    char* mapped = route.pointer();
    route.bits = Route::kProxied | Route::kBesideDirect | symmetric_address(call, local, bytes);
    local = mapped;
    pe = platform::state().my_pe;
    command = Command::of(command.request() == Request::put ? Request::get : Request::put).on(command.channel());
  }
  const bool flushes = route.beside_direct() && command.request() == Request::put;
  if (route.beside_direct()) command.bits = (command.bits & ~Command::kAwaited) | (flushes ? 0 : Command::kAwaited);
  proxy::transfer<Group>(call, command, route.address(), local, bytes, pe, flushes);
}

// Orders a signal behind its data, whichever path each takes.
template <bool HasProxy, bool HasGda>
KSHMEM_APART void signal_slowly(const char* call, Command command, const void* word, u64 value, int pe,
                                bool data_direct) {
  if (HasGda && !data_direct && (command.bits & Command::kAwaitedAtSignal) == 0 &&
      gda::try_store(command, word, value, pe))
    return;
  const Route route{find_word_route<HasGda>(call, word, command, pe)};
  if (HasProxy && route.direct() && !data_direct) proxy::quiet(1U << command.channel());
  if (route.direct() || data_direct) platform::fence_system();  // pairs with the waiter's acquire
  if (route.direct()) {
    apply<false>(command.op() == Atomic::add ? Atomic::add : Atomic::store, 8, route.pointer(), value, 0);
  } else if (HasProxy) {
    amo_remotely<HasGda>(command, route, value, 0, pe);
  } else {
    fail(call, Fault::proxy_left_out, static_cast<u64>(pe), 0);
  }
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

// The default context's channel costs a kernel no register.
struct DefaultChannel {
  KSHMEM_DEVICE static u32 channel() { return 0; }
};
struct AnyChannel {
  u32 index;
  KSHMEM_DEVICE u32 channel() const { return index; }
};

// Beside the KSHMEM_PATH_ bits, it keeps gda_word.hpp out of the inlined code. signal_slowly() still uses it.
constexpr u32 kWithoutGdaWords = 1U << 31;

// `Paths` is a mask of KSHMEM_PATH_ bits. All of the group call these, but for amo().
template <class G, u32 Paths, class Channel>
struct Dispatch : Channel {
  static constexpr bool kHasProxy = (Paths & KSHMEM_PATH_PROXY) != 0;
  static constexpr bool kHasTriggered = kHasProxy && (Paths & KSHMEM_PATH_TRIGGERED) != 0;
  static constexpr bool kHasGda = kHasProxy && (Paths & KSHMEM_PATH_GDA) != 0;
  static constexpr bool kHasGdaWords = kHasGda && (Paths & kWithoutGdaWords) == 0;
  static constexpr bool kHasTma = (Paths & KSHMEM_PATH_TMA) != 0;
  const char* call;

  // NOLINTNEXTLINE(*-explicit-*): agents are written as {call}
  KSHMEM_DEVICE Dispatch(const char* name, Channel on = {}) : Channel(on), call(name) {}

  KSHMEM_DEVICE void transfer(Direction direction, void* to, const void* from, u64 bytes, int pe,
                              Completion completion) const {
    keep_in_call(to, from, pe);
    G::sync();
    if (!has_inline_route(pe) &&
        (try_triggered(direction, to, from, bytes, {}, pe, completion) || try_word(direction, to, from, bytes, pe)))
      return;
    move(direction, static_cast<char*>(to), static_cast<const char*>(from), bytes, pe, completion);
    G::sync();
  }

  KSHMEM_DEVICE void put_signal(void* to, const void* from, u64 bytes, Signal signal, int pe,
                                Completion completion) const {
    keep_in_call(to, from, pe);
    KSHMEM_OPAQUE_POINTER(signal.word);
    G::sync();
    if (signal.word != nullptr && try_triggered(Direction::put, to, from, bytes, signal, pe, completion)) return;
    const bool direct = move(Direction::put, static_cast<char*>(to), static_cast<const char*>(from), bytes, pe,
                             completion == Completion::blocking ? Completion::at_signal : completion, true);
    G::sync();
    if (G::rank() == 0) send_signal(signal, bytes, pe, direct, completion);
    G::sync();
  }

  KSHMEM_DEVICE void strided(Direction direction, void* to, const void* from, Strides strides, int pe) const;

  KSHMEM_DEVICE u64 amo(Command command, const void* word, u64 operand, u64 expected, int pe) const {
    const u32 size = command.size();
    char* target = peer_pointer(word, pe);
    if (!word_has_inline_route(word, size, pe)) {
      KSHMEM_OPAQUE_POINTER(word);
      KSHMEM_OPAQUE_INT(pe);
      if (kHasTriggered && triggered::amo(command, this->channel(), word, operand, pe)) return 0;
      if (kHasGdaWords && gda::try_store(command.on(this->channel()), word, operand, pe)) return 0;
      const Route route{find_word_route<kHasGda>(call, word, command.on(this->channel()), pe)};
      if (!route.direct() && !kHasProxy) fail(call, Fault::proxy_left_out, static_cast<u64>(pe), 0);
      if (!route.direct()) return amo_remotely<kHasGda>(command.on(this->channel()), route, operand, expected, pe);
      target = route.pointer();
    }
    return command.fetches() ? apply<true>(command.op(), size, target, operand, expected)
                             : apply<false>(command.op(), size, target, operand, expected);
  }

  // It does not acquire, so that a thread's loads can be in flight together. It still passes every cache, so a loop
  // that polls with it ends.
  KSHMEM_DEVICE u64 get_word(const void* word, u32 size, int pe) const {
    if (!word_has_inline_route(word, size, pe)) return amo(Command::get_scalar(size), word, 0, 0, pe);
    return load_word(peer_pointer(word, pe), size);
  }

  KSHMEM_DEVICE void fence() const {
    G::sync();
    if (G::rank() == 0 && (fence_and_look<false>(gda::kForFence) >> this->channel() & 1) != 0)
      proxy::fence(this->channel());
    G::sync();
  }

  // On the default context it completes all channels.
  template <bool OrdersLoads = true>
  KSHMEM_DEVICE void quiet() const {
    G::sync();
    if (G::rank() == 0) {
      if (const u32 busy = fence_and_look<OrdersLoads>(gda::kAllPes)) proxy::quiet(busy);
    }
    G::sync();
  }
  // A barrier's own signals order the loads that follow it.
  KSHMEM_DEVICE void quiet_for_barrier() const { quiet<false>(); }

  // Returns once the sources of earlier puts may be reused. Without proxy routes, only TMA may still be reading one.
  KSHMEM_DEVICE void flush() const {
    if (platform::state().proxied) return quiet();
    tma::complete();
    G::sync();
  }

  // Completes only what is addressed to that PE.
  KSHMEM_DEVICE void quiet(int pe) const {
    G::sync();
    if (G::rank() == 0) {
      KSHMEM_NO_UNROLL
      for (u32 busy = fence_and_look<true>(pe), channel = 0; busy >> channel != 0; ++channel) {
        if ((busy >> channel & 1) != 0) proxy::flush(channel, pe);
      }
    }
    G::sync();
  }

  // The parts of the above, which synchronize nothing.
  KSHMEM_DEVICE Route route(const void* pointer, u64 bytes, int pe) const {
    if (has_inline_route(pointer, bytes, pe)) return {address_bits(peer_pointer(pointer, pe)) & ~Route::kProxied};
    return {find_route(call, pointer, bytes, pe, G::rank() == 0)};
  }

  // Returns whether it was a plain copy. If it is `signalled`, such a one is not left on its way.
  KSHMEM_DEVICE bool move(Direction direction, char* to, const char* from, u64 bytes, int pe, Completion completion,
                          bool signalled = false) const {
    if (bytes == 0) return true;
    const bool put = direction == Direction::put;
    char* local = put ? const_cast<char*>(from) : to;
    const Route way = route(put ? to : from, bytes, pe);
    const bool addressable = !on_host(local);
    if (!way.direct() || !addressable || local == nullptr) {
      move_remotely<G>(direction, way, local, bytes, pe, completion);
      return way.direct();
    }
    if (put) to = way.pointer();
    if (!put) from = way.pointer();
    if (!kHasTma || !tma::try_copy(G{}, to, from, bytes, completion == Completion::deferred && !signalled))
      copy_directly<G>(to, from, bytes);
    return true;
  }

  template <class Group>
  KSHMEM_DEVICE void move_remotely(Direction direction, Route way, char* local, u64 bytes, int pe,
                                   Completion completion) const {
    if (!kHasProxy)
      fail(call, local == nullptr ? Fault::null_buffer : Fault::proxy_left_out, local == nullptr ? bytes : pe, 0);
    const Command command = Command::of(direction == Direction::put ? Request::put : Request::get,
                                        (completion != Completion::deferred ? Command::kAwaited : 0) |
                                            (completion == Completion::at_signal ? Command::kAwaitedAtSignal : 0));
    transfer_remotely<Group, kHasGda>(call, command.on(this->channel()), way, local, bytes, pe);
  }

 private:
  KSHMEM_DEVICE static void keep_in_call(void*& to, const void*& from, int& pe) {
    KSHMEM_OPAQUE_POINTER(to);
    KSHMEM_OPAQUE_POINTER(from);
    KSHMEM_OPAQUE_INT(pe);
  }

  // Returns whether the triggered path has taken it.
  KSHMEM_DEVICE bool try_triggered(Direction direction, const void* to, const void* from, u64 bytes, Signal signal,
                                   int pe, Completion completion) const {
    return kHasTriggered && !has_inline_route(pe) &&
           triggered::transfer<G>(this->channel(), direction, to, from, bytes, signal, pe, completion);
  }

  // Or the gda path, as one word.
  KSHMEM_DEVICE bool try_word(Direction direction, const void* to, const void* from, u64 bytes, int pe) const {
    return kHasGdaWords && direction == Direction::put && gda::try_put(G{}, this->channel(), to, from, bytes, pe);
  }

  KSHMEM_DEVICE void send_signal(Signal signal, u64 bytes, int pe, bool data_direct, Completion completion) const {
    if (!data_direct || !has_inline_route(signal.word, 8, pe) || address_bits(signal.word) % 8 != 0) {
      const u32 awaited = completion == Completion::blocking && bytes > kGdaPiece ? Command::kAwaitedAtSignal : 0;
      const Command command{Command::signal(signal.op, bytes).bits | awaited};
      return signal_slowly<kHasProxy, kHasGda>(call, command.on(this->channel()), signal.word, signal.value, pe,
                                               data_direct);
    }
    platform::fence_system();  // pairs with the waiter's acquire
    apply<false>(signal.op == Atomic::add ? Atomic::add : Atomic::store, 8, peer_pointer(signal.word, pe), signal.value,
                 0);
  }

  // Completes all but the rings, and returns a bit for each that a quiet must wait for. Looking adds a quarter to the
  // time of the fence, so a job without proxy routes does not: there, every operation in a ring is awaited. Rounds and
  // the NIC's queues are awaited whatever the mask, since a kernel of another module may have used them.
  template <bool OrdersLoads>
  KSHMEM_DEVICE u32 fence_and_look(int pe) const {
    require_heap(call);
    tma::complete();
    const u32 channel = this->channel();
    u32 tail = 0, completed = 0, others = 0;
    if (platform::state().proxied) {
      if (!kHasProxy) fail(call, Fault::proxy_left_out, ~u64{0}, 0);
      if (platform::state().triggered) triggered::quiet();
      if (platform::state().gda.peers != 0) gda::complete(channel, pe);
      tail = platform::load_relaxed(&proxy::ring(channel).tail);
      completed = platform::load_relaxed(&proxy::ring(channel).cursors.completed);
      if (channel == 0) others = platform::load_relaxed(&platform::state().control()->rings_used);
    }
    // It releases direct stores, and acquires what the completed operations brought.
    OrdersLoads ? platform::fence_sequentially() : platform::fence_system();
    return others | (tail != completed ? 1U << channel : 0);
  }
};

template <class G, u32 Paths, class Channel>
using DispatchWithoutTma = Dispatch<G, Paths & ~KSHMEM_PATH_TMA, Channel>;

// Short runs go one to a thread, and long ones to the whole group in turn. From afar, a get asks for all before it
// waits. It ends in its own sync: ptxas 13.0 drops the second of two warp syncs that have only a call between them.
template <class G, u32 Paths, class Channel>
KSHMEM_SLOW void move_strided(Dispatch<G, Paths, Channel> dispatch, Direction direction, char* to, const char* from,
                              Strides strides, int pe) {
  const bool put = direction == Direction::put;
  const u64 extent = strides.extent(put ? strides.dest : strides.source);
  if (extent == 0) return;
  const Route way = dispatch.route(put ? to : from, extent, pe);
  char* local = put ? const_cast<char*>(from) : to;
  const bool addressable = !on_host(local) && local != nullptr;
  const bool remote = dispatch.kHasProxy && addressable && !way.direct() && !way.beside_direct();
  const Completion completion = remote && !put ? Completion::deferred : Completion::blocking;
  if (strides.bytes >= 256) {
    KSHMEM_NO_UNROLL
    for (u64 i = 0; i < strides.blocks; ++i)
      dispatch.move(direction, to + i * strides.dest, from + i * strides.source, strides.bytes, pe, completion);
  } else if (way.direct() && addressable) {
    copy_runs<G>(put ? way.pointer() : to, put ? from : way.pointer(), strides);
  } else if (remote && put && strides.dest == strides.bytes && !way.has_queue()) {
    proxy::put_gathered<G>(dispatch.channel(), way.address(), from, strides, pe);
  } else {
    KSHMEM_NO_UNROLL
    for (u64 i = G::rank(); i < strides.blocks; i += G::size()) {
      const Route run{way.bits + i * (put ? strides.dest : strides.source)};
      char* here = local + i * (put ? strides.source : strides.dest);
      dispatch.template move_remotely<Thread>(direction, run, here, strides.bytes, pe, completion);
    }
  }
  G::sync();
  if (completion == Completion::blocking) return;
  if (G::rank() == 0) {
    if (way.has_queue()) gda::complete(dispatch.channel(), pe);
    way.has_queue() && !proxy::is_busy(dispatch.channel()) ? platform::fence_device()
                                                           : proxy::flush(dispatch.channel(), pe);
  }
  G::sync();
}

#ifdef KSHMEM_LEAN
// Defined in lean.hpp.
template <class Group>
KSHMEM_DEVICE void move_strided_leanly(const char* call, u32 channel, Direction direction, char* to, const char* from,
                                       Strides strides, int pe);
#endif

template <class G, u32 Paths, class Channel>
KSHMEM_DEVICE void Dispatch<G, Paths, Channel>::strided(Direction direction, void* to, const void* from,
                                                        Strides strides, int pe) const {
  G::sync();
#ifdef KSHMEM_LEAN
  move_strided_leanly<G>(call, this->channel(), direction, static_cast<char*>(to), static_cast<const char*>(from),
                         strides, pe);
#else
  move_strided(DispatchWithoutTma<G, Paths, Channel>{call, *this}, direction, static_cast<char*>(to),
               static_cast<const char*>(from), strides, pe);
#endif
}

}  // namespace device
}  // namespace kshmem
