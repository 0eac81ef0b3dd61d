// Atomics and locks, with the arguments of the public calls.
#pragma once

#include "../abi/cell.hpp"
#include "../abi/operation.hpp"
#include "../abi/stall.hpp"
#include "../abi/team.hpp"
#include "../platform/select.hpp"

namespace kshmem {

// Whether a symmetric object is known to be on all PEs. Global variables are not in a job of several executables, which
// only the host can tell, in an overload of its own.
template <class Agent>
KSHMEM_DEVICE bool is_on_every_pe(const Agent& agent, const void* object) {
  return agent.addressable(object);
}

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
KSHMEM_DEVICE T fetch_word(const Agent& agent, const T* source, int pe) {
  return from_bits<T>(agent.amo(Command::get_scalar(sizeof(T)), source, 0, 0, pe));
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

// A lock is a queue of tickets, kept in PE 0's copy. That serves requests in order, and any number of threads on each
// PE.
constexpr int kLockHome = 0;
struct LockQueue {
  static constexpr u64 kOneTurn = u64{1} << 32;
  static constexpr u64 kWakes = u64{1} << 31;  // set for good by the first waiter that asks to be woken
  u64 bits;

  KSHMEM_DEVICE u32 turn() const { return static_cast<u32>(bits >> 32); }             // the holder's ticket
  KSHMEM_DEVICE u32 length() const { return static_cast<u32>(bits & (kWakes - 1)); }  // with the holder
};

template <Atomic Op, class Agent>
KSHMEM_DEVICE LockQueue update_queue(const Agent& agent, long* lock, u64 operand) {
  return {fetch_update<Op>(agent, reinterpret_cast<u64*>(lock), operand, kLockHome)};
}

// In a large job, waiters do not poll PE 0. The other PEs' copies have two halves. The first names the PE that waits
// with a ticket, and tickets go round those PEs. The second counts wake-ups, and its PE's waiters poll it.
KSHMEM_DEVICE u32* lock_waiter(long* lock) { return reinterpret_cast<u32*>(lock); }
KSHMEM_DEVICE u32* lock_wakeups(long* lock) { return reinterpret_cast<u32*>(lock) + 1; }

// Names `pe` as the waiter for a ticket, or with kLockHome nobody. The PE that was named is woken: either its turn has
// come, or it must name itself again. The wake-up fetches, so that nothing is under way when the call returns.
template <class Agent>
KSHMEM_DEVICE void replace_waiter(const Agent& agent, long* lock, u32 ticket, int pe) {
  const auto pes = static_cast<u32>(agent.world().size);
  agent.release();  // a waiter whose swap comes after this one acquires the turn that the caller has set
  const u32 named = fetch_update<Atomic::swap>(agent, lock_waiter(lock), static_cast<u32>(pe),
                                               static_cast<int>(1 + ticket % (pes - 1)));
  agent.release();  // passes that on to whoever is woken, and keeps the swap before the caller's next look at the turn
  if (named != kLockHome && named != static_cast<u32>(pe) && named < pes)
    fetch_increment(agent, lock_wakeups(lock), static_cast<int>(named));
}

// Returns once the turn is the ticket's. Only as many tickets as there are PEs can have a waiter named, so a caller
// that is further back polls PE 0 until it has moved up.
template <class Agent>
KSHMEM_SLOW void await_turn(Agent agent, long* lock, u32 ticket, u32 turn) {
  const Team world = agent.world();
  const bool wakes = world.is_wide() && world.rank != kLockHome && is_on_every_pe(agent, lock);
  const u32 reach = wakes ? static_cast<u32>(world.size) - 1 : 0;
  bool named = false;
  u32 wakeups = 0;
  const auto has_come = [&] {
    const bool near = ticket - turn <= reach;
    if (near) {
      const u32 before = wakeups;
      wakeups = fetch_update<Atomic::load>(agent, lock_wakeups(lock), 0U, world.rank);
      if (named && wakeups == before) return false;
    }
    if (!near || named) turn = update_queue<Atomic::load>(agent, lock, 0).turn();
    if (near && turn != ticket) {
      replace_waiter(agent, lock, ticket, world.rank);
      turn = update_queue<Atomic::bit_or>(agent, lock, LockQueue::kWakes).turn();
      named = true;
    }
    return turn == ticket;
  };
  agent.wait(has_come, [&] { return Stall::of(Stall::lock, named ? 1 : 0, address_bits(lock), ticket, turn); });
}

template <class Agent>
KSHMEM_DEVICE void set_lock(const Agent& agent, long* lock) {
  agent.locking(lock, [&] {
    const LockQueue queue = update_queue<Atomic::add>(agent, lock, 1);
    if (queue.length() != 0) await_turn(agent, lock, queue.turn() + queue.length(), queue.turn());
  });
}

template <class Agent>
KSHMEM_DEVICE int test_lock(const Agent& agent, long* lock) {
  const LockQueue queue = update_queue<Atomic::load>(agent, lock, 0);
  if (queue.length() == 0 &&
      compare_swap(agent, reinterpret_cast<u64*>(lock), queue.bits, queue.bits + 1, kLockHome) == queue.bits)
    return 0;
  agent.idle();
  return 1;
}

template <class Agent>
KSHMEM_DEVICE void clear_lock(const Agent& agent, long* lock) {
  agent.quiet();
  const LockQueue queue = update_queue<Atomic::add>(agent, lock, LockQueue::kOneTurn - 1);
  if (queue.length() > 1 && (queue.bits & LockQueue::kWakes) != 0)
    replace_waiter(agent, lock, queue.turn() + 1, kLockHome);
}

}  // namespace calls
}  // namespace kshmem
