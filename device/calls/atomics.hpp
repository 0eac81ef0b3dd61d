// Atomics and locks, with the arguments of the public calls.
#pragma once

#include "../abi/cell.hpp"
#include "../abi/operation.hpp"
#include "../abi/stall.hpp"
#include "../platform/select.hpp"

namespace kshmem {
namespace calls {

template <Atomic Op, class Agent, class T>
KSHMEM_DEVICE void update(const Agent& agent, T* dest, T value, int pe) {
  agent.amo(Command::amo(Op, sizeof(T)), dest, to_bits(value), 0, pe);
}

template <Atomic Op, class Agent, class T>
KSHMEM_DEVICE T fetch_update(const Agent& agent, T* dest, T value, int pe) {
  return from_bits<T>(agent.amo(Command::amo(Op, sizeof(T), Command::kFetch), dest, to_bits(value), 0, pe));
}

template <class Agent, class T>
KSHMEM_DEVICE void increment(const Agent& agent, T* dest, int pe) {
  update<Atomic::add>(agent, dest, T{1}, pe);
}

template <class Agent, class T>
KSHMEM_DEVICE T fetch_increment(const Agent& agent, T* dest, int pe) {
  return fetch_update<Atomic::add>(agent, dest, T{1}, pe);
}

template <class Agent, class T>
KSHMEM_DEVICE T compare_swap(const Agent& agent, T* dest, T cond, T value, int pe) {
  return from_bits<T>(agent.amo(Command::amo(Atomic::compare_swap, sizeof(T), Command::kFetch), dest, to_bits(value),
                                to_bits(cond), pe));
}

template <Atomic Op, class Agent, class T>
KSHMEM_DEVICE void fetch_update_later(const Agent& agent, T* fetch, const T* dest, T value, int pe) {
  agent.amo_into(fetch, Command::amo(Op, sizeof(T), Command::kFetch), dest, to_bits(value), 0, pe);
}

template <class Agent, class T>
KSHMEM_DEVICE void fetch_later(const Agent& agent, T* fetch, const T* source, int pe) {
  fetch_update_later<Atomic::load>(agent, fetch, source, T{0}, pe);
}

template <class Agent, class T>
KSHMEM_DEVICE void fetch_increment_later(const Agent& agent, T* fetch, T* dest, int pe) {
  fetch_update_later<Atomic::add>(agent, fetch, dest, T{1}, pe);
}

template <class Agent, class T>
KSHMEM_DEVICE void compare_swap_later(const Agent& agent, T* fetch, T* dest, T cond, T value, int pe) {
  agent.amo_into(fetch, Command::amo(Atomic::compare_swap, sizeof(T), Command::kFetch), dest, to_bits(value),
                 to_bits(cond), pe);
}

// A lock is a ticket counter and a turn counter, in the two halves of PE 0's copy. That serves requests in order, and
// any number of threads on each PE.
constexpr int kLockHome = 0;
KSHMEM_DEVICE u32* lock_tickets(long* lock) { return reinterpret_cast<u32*>(lock); }
KSHMEM_DEVICE u32* lock_turn(long* lock) { return reinterpret_cast<u32*>(lock) + 1; }

template <class Agent>
KSHMEM_DEVICE void set_lock(const Agent& agent, long* lock) {
  agent.locking(lock, [&] {
    const u32 ticket = fetch_increment(agent, lock_tickets(lock), kLockHome);
    u32 turn = 0;
    agent.wait([&] { return (turn = fetch_update<Atomic::load>(agent, lock_turn(lock), 0U, kLockHome)) == ticket; },
               [&] { return Stall::of(Stall::lock, 0, address_bits(lock), ticket, turn); });
  });
}

template <class Agent>
KSHMEM_DEVICE int test_lock(const Agent& agent, long* lock) {
  const u32 turn = fetch_update<Atomic::load>(agent, lock_turn(lock), 0U, kLockHome);
  if (compare_swap(agent, lock_tickets(lock), turn, turn + 1, kLockHome) == turn) return 0;
  agent.idle();
  return 1;
}

// It fetches, so that the lock is free when the call returns and the caller's own next test finds it so.
template <class Agent>
KSHMEM_DEVICE void clear_lock(const Agent& agent, long* lock) {
  agent.quiet();
  fetch_increment(agent, lock_turn(lock), kLockHome);
}

}  // namespace calls
}  // namespace kshmem
