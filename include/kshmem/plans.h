/* Plans: operations that the host records once, and that kernels and streams fire any number of times. */
#ifndef KSHMEM_PLANS_H
#define KSHMEM_PLANS_H

#include "forms.h"
#include "tables.h"

/* It means the same on the host and in a kernel, so pass it by value. */
typedef struct kshmem_plan* shmemx_plan_t;
#define SHMEMX_PLAN_INVALID ((shmemx_plan_t)0)

/* A signal operation for plans: each round sets the word to the signal plus the round's number. */
#define SHMEMX_SIGNAL_ROUND 11
/* In place of a round: all that have been fired. */
#define SHMEMX_ALL_ROUNDS (~(uint64_t)0)

/* clang-format off */
#define KSHMEM_PLAN_TRANSFERS(N, B, T, size) \
  KSHMEM_MANAGE(void, shmemx_plan##N##_put##B, (shmemx_plan_t plan, T* dest, const T* source, size_t nelems, int pe), \
                (plan, dest, source, kshmem::times(nelems, size), pe), record_put) \
  KSHMEM_MANAGE(void, shmemx_plan##N##_get##B, (shmemx_plan_t plan, T* dest, const T* source, size_t nelems, int pe), \
                (plan, dest, source, kshmem::times(nelems, size), pe), record_get) \
  KSHMEM_MANAGE(void, shmemx_plan##N##_put##B##_signal, \
                (shmemx_plan_t plan, T* dest, const T* source, size_t nelems, uint64_t* sig_addr, uint64_t signal, \
                 int sig_op, int pe), \
                (plan, dest, source, kshmem::times(nelems, size), sig_addr, signal, sig_op, pe), record_put_signal)
#define KSHMEM_PLAN_TYPED_TRANSFERS(M, N, T) KSHMEM_PLAN_TRANSFERS(N, , T, sizeof(T))

#define KSHMEM_PLAN_ATOMIC(N, name, fetching, T, op) \
  KSHMEM_MANAGE(void, shmemx_plan##N##name, (shmemx_plan_t plan, T* dest, T value, int pe), (plan, dest, value, pe), \
                record_update<kshmem::Atomic::op>) \
  KSHMEM_MANAGE(void, shmemx_plan##N##fetching, (shmemx_plan_t plan, T* fetch, T* dest, T value, int pe), \
                (plan, fetch, dest, value, pe), record_fetch_update<kshmem::Atomic::op>)
#define KSHMEM_PLAN_ATOMICS(M, N, T) \
  KSHMEM_PLAN_ATOMIC(N, _atomic_set, _atomic_swap, T, store) KSHMEM_PLAN_ATOMIC(N, _atomic_add, _atomic_fetch_add, T, add)
#define KSHMEM_PLAN_BIT_ATOMICS(M, N, T) \
  KSHMEM_PLAN_ATOMIC(N, _atomic_and, _atomic_fetch_and, T, bit_and) \
  KSHMEM_PLAN_ATOMIC(N, _atomic_or, _atomic_fetch_or, T, bit_or) \
  KSHMEM_PLAN_ATOMIC(N, _atomic_xor, _atomic_fetch_xor, T, bit_xor)

#define KSHMEM_PLAN_CALLS \
  KSHMEM_ON_HOST(shmemx_plan_t, shmemx_plan_create, (void), (), kshmem::calls::create_plan(agent)) \
  KSHMEM_PLAN_TRANSFERS(, mem, void, 1) KSHMEM_NUMBERS(KSHMEM_PLAN_TYPED_TRANSFERS, ) \
  KSHMEM_WORDS(KSHMEM_PLAN_ATOMICS, ) KSHMEM_BIT_WORDS(KSHMEM_PLAN_BIT_ATOMICS, ) \
  KSHMEM_MANAGE(void, shmemx_plan_signal_op, (shmemx_plan_t plan, uint64_t* sig_addr, uint64_t signal, int sig_op, int pe), \
                (plan, sig_addr, signal, sig_op, pe), record_signal) \
  KSHMEM_MANAGE(void, shmemx_plan_set_threshold, (shmemx_plan_t plan, int arrivals), (plan, arrivals), set_threshold) \
  KSHMEM_MANAGE(void, shmemx_plan_set_gate, (shmemx_plan_t plan, const uint64_t* clear), (plan, clear), set_gate) \
  KSHMEM_MANAGE(void, shmemx_plan_commit, (shmemx_plan_t plan), (plan), commit_plan) \
  KSHMEM_MANAGE(const char*, shmemx_plan_engine, (shmemx_plan_t plan), (plan), plan_engine) \
  KSHMEM_MANAGE(void, shmemx_plan_destroy, (shmemx_plan_t plan), (plan), destroy_plan) \
  KSHMEM_SIMPLE(void, shmemx_plan_wait, (shmemx_plan_t plan, uint64_t round), (plan, round), wait_plan) \
  KSHMEM_SIMPLE(int, shmemx_plan_test, (shmemx_plan_t plan, uint64_t round), (plan, round), test_plan) \
  KSHMEM_ON_STREAM(void, shmemx_plan_fire_on_stream, (shmemx_plan_t plan, shmemx_stream_t kshmem_stream), \
                   kshmem::calls::fire_plan(agent, plan)) \
  KSHMEM_ON_STREAM(void, shmemx_plan_wait_on_stream, (shmemx_plan_t plan, uint64_t round, shmemx_stream_t kshmem_stream), \
                   kshmem::calls::wait_plan(agent, plan, round))

#define KSHMEM_PLAN_KERNEL_CALLS \
  KSHMEM_IN_GROUP(Thread, uint64_t, shmemx_plan_fire, (shmemx_plan_t plan), kshmem::calls::fire_plan(agent, plan)) \
  KSHMEM_GROUPS(uint64_t, shmemx_plan_fire, (shmemx_plan_t plan), kshmem::calls::fire_plan(agent, plan)) \
  KSHMEM_GROUPS(void, shmemx_plan_wait, (shmemx_plan_t plan, uint64_t round), kshmem::calls::wait_plan(agent, plan, round)) \
  KSHMEM_GROUPS(int, shmemx_plan_test, (shmemx_plan_t plan, uint64_t round), kshmem::calls::test_plan(agent, plan, round))
/* clang-format on */

#endif
