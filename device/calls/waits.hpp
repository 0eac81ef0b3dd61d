// Waits and tests on this PE's own symmetric words, with the arguments of the public calls.
#pragma once

#include "../abi/stall.hpp"
#include "../abi/watch.hpp"
#include "../collectives/choose.hpp"
#include "../word.hpp"

namespace kshmem {
namespace calls {

constexpr size_t kNoIndex = ~size_t{0};

template <class T>
KSHMEM_DEVICE void compare_with(Watch& watch, T value) {
  watch.value = to_bits(value);
}
template <class T>
KSHMEM_DEVICE void compare_with(Watch& watch, T* values) {
  watch.values = reinterpret_cast<const char*>(values);
}

// `operand` is one value, or a pointer to one for each word.
template <class Agent, class T, class Operand>
KSHMEM_DEVICE Watch watch(const Agent& agent, const T* ivars, size_t nelems, const int* status, int cmp,
                          Operand operand) {
  if (cmp < 0 || cmp > static_cast<int>(Comparison::at_least))
    agent.fail(Fault::bad_comparison, static_cast<u64>(cmp), 0);
  if (nelems != 0) agent.check(ivars, times(nelems, sizeof(T)));
  if (address_bits(ivars) % sizeof(T) != 0) agent.fail(Fault::misaligned, address_bits(ivars), sizeof(T));
  Watch result{reinterpret_cast<const char*>(ivars),
               nelems,
               status,
               nullptr,
               0,
               static_cast<Comparison>(cmp),
               sizeof(T),
               static_cast<T>(-1) < T{1}};
  compare_with(result, operand);
  return result;
}

// The acquire pairs with the writer's fence, quiet or signal.
template <class Agent>
KSHMEM_DEVICE u64 look(const Agent& agent, const Watch& watch, u64 index) {
  char* word = const_cast<char*>(watch.words) + index * watch.size;
  if (agent.addressable(watch.words)) return apply<true>(Atomic::load, watch.size, word, 0, 0);
  return agent.amo(Command::amo(Atomic::load, watch.size, Command::kFetch), word, 0, 0, agent.world().rank);
}

template <class Agent>
KSHMEM_DEVICE bool satisfied(const Agent& agent, const Watch& watch, u64 index) {
  return watch.holds(look(agent, watch, index), index);
}

// Returns the value that ended the wait.
template <class Agent>
KSHMEM_DEVICE u64 await_one(const Agent& agent, const Watch& watch, u64 index) {
  u64 seen = 0;
  agent.wait([&] { return watch.holds(seen = look(agent, watch, index), index); },
             [&] {
               return Stall::of(Stall::word, watch.shape(), address_bits(watch.words) + index * watch.size,
                                watch.value_for(index), seen);
             });
  return seen;
}

template <class Agent>
KSHMEM_DEVICE void await_all(const Agent& agent, const Watch& watch) {
  KSHMEM_NO_UNROLL
  for (u64 i = 0; i < watch.count; ++i) {
    if (watch.includes(i)) await_one(agent, watch, i);
  }
}

// Polls once for a test, and until it succeeds for a wait. A wait on no word at all returns at once.
template <bool Wait, class Agent, class Found>
KSHMEM_DEVICE void poll(const Agent& agent, const Watch& watch, Found found) {
  bool any = false;
  KSHMEM_NO_UNROLL
  for (u64 i = 0; i < watch.count && !any; ++i) any = watch.includes(i);
  if (!any) return;
  if (Wait)
    return agent.wait(
        found, [&] { return Stall::of(Stall::words, watch.shape(), address_bits(watch.words), 0, watch.count); });
  if (!found()) agent.idle();
}

template <class Agent, class T, class Operand>
KSHMEM_DEVICE void wait_all(const Agent& agent, T* ivars, size_t nelems, const int* status, int cmp, Operand operand) {
  await_all(agent, watch(agent, ivars, nelems, status, cmp, operand));
}

template <class Agent, class T>
KSHMEM_DEVICE void wait_until(const Agent& agent, T* ivar, int cmp, T value) {
  wait_all(agent, ivar, 1, nullptr, cmp, value);
}

template <class Agent, class T>
KSHMEM_DEVICE void wait_for_change(const Agent& agent, T* ivar, T value) {
  wait_until(agent, ivar, static_cast<int>(Comparison::not_equal), value);
}

template <class Agent>
KSHMEM_DEVICE uint64_t signal_wait_until(const Agent& agent, uint64_t* sig_addr, int cmp, uint64_t value) {
  return await_one(agent, watch(agent, sig_addr, 1, nullptr, cmp, value), 0);
}

// Programs poll with this, so it lends a hand as a failed test does.
template <class Agent>
KSHMEM_DEVICE uint64_t signal_fetch(const Agent& agent, const uint64_t* sig_addr) {
  const Watch word = watch(agent, sig_addr, 1, nullptr, 0, uint64_t{0});
  agent.idle();
  return look(agent, word, 0);
}

template <class Agent, class T, class Operand>
KSHMEM_DEVICE int test_all(const Agent& agent, T* ivars, size_t nelems, const int* status, int cmp, Operand operand) {
  const Watch words = watch(agent, ivars, nelems, status, cmp, operand);
  KSHMEM_NO_UNROLL
  for (u64 i = 0; i < nelems; ++i) {
    if (!words.includes(i) || satisfied(agent, words, i)) continue;
    agent.idle();
    return 0;
  }
  return 1;
}

template <class Agent, class T>
KSHMEM_DEVICE int test(const Agent& agent, T* ivar, int cmp, T value) {
  return test_all(agent, ivar, 1, nullptr, cmp, value);
}

// The search starts anywhere, so that a series of calls returns every word that qualifies, as the standard asks.
template <bool Wait, class Agent, class T, class Operand>
KSHMEM_DEVICE size_t find_any(const Agent& agent, T* ivars, size_t nelems, const int* status, int cmp,
                              Operand operand) {
  const Watch words = watch(agent, ivars, nelems, status, cmp, operand);
  const u64 start = nelems == 0 ? 0 : platform::arbitrary() % nelems;
  size_t found = kNoIndex;
  poll<Wait>(agent, words, [&] {
    KSHMEM_NO_UNROLL
    for (u64 step = 0; step < nelems && found == kNoIndex; ++step) {
      const u64 i = start + step < nelems ? start + step : start + step - nelems;
      if (words.includes(i) && satisfied(agent, words, i)) found = i;
    }
    return found != kNoIndex;
  });
  return found;
}

template <bool Wait, class Agent, class T, class Operand>
KSHMEM_DEVICE size_t find_some(const Agent& agent, T* ivars, size_t nelems, size_t* indices, const int* status, int cmp,
                               Operand operand) {
  const Watch words = watch(agent, ivars, nelems, status, cmp, operand);
  size_t found = 0;
  poll<Wait>(agent, words, [&] {
    KSHMEM_NO_UNROLL
    for (u64 i = 0; i < nelems; ++i) {
      if (words.includes(i) && satisfied(agent, words, i)) indices[found++] = i;
    }
    return found != 0;
  });
  return found;
}

}  // namespace calls
}  // namespace kshmem
