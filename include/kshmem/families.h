/* The families of calls that can run anywhere. Each row is
 *
 *   M(context, group, stream, result, type name, call name, (parameters), (arguments), (core))
 *
 * The three flags say whether the call also has a form with a context, forms for warps and blocks, and a form on a
 * stream. The core is a template in device/calls. M is one of the macros in forms.h, and KSHMEM_TEAM is a handle. */
#ifndef KSHMEM_FAMILIES_H
#define KSHMEM_FAMILIES_H

#include "tables.h"

/* clang-format off */
#define KSHMEM_MOVE(M, N, B, T, size, way, when) \
  M(1, 1, 1, void, N, B, (T* dest, const T* source, size_t nelems, int pe), (dest, source, nelems, pe), \
    (transfer<size, kshmem::Direction::way, kshmem::Completion::when>))
#define KSHMEM_SIGNALLED(M, N, B, T, size, when) \
  M(1, 1, 1, void, N, B, \
    (T* dest, const T* source, size_t nelems, uint64_t* sig_addr, uint64_t signal, int sig_op, int pe), \
    (dest, source, nelems, sig_addr, signal, sig_op, pe), (put_signal<size, kshmem::Completion::when>))
#define KSHMEM_CONTIGUOUS(M, N, S, T, size) \
  KSHMEM_MOVE(M, N, _put##S, T, size, put, blocking) \
  KSHMEM_MOVE(M, N, _get##S, T, size, get, blocking) \
  KSHMEM_MOVE(M, N, _put##S##_nbi, T, size, put, deferred) \
  KSHMEM_MOVE(M, N, _get##S##_nbi, T, size, get, deferred) \
  KSHMEM_SIGNALLED(M, N, _put##S##_signal, T, size, blocking) \
  KSHMEM_SIGNALLED(M, N, _put##S##_signal_nbi, T, size, deferred)
#define KSHMEM_STRIDED(M, N, S, T, size, way) \
  M(1, 1, 1, void, N, _i##way##S, (T* dest, const T* source, ptrdiff_t dst, ptrdiff_t sst, size_t nelems, int pe), \
    (dest, source, dst, sst, nelems, pe), (strided<size, kshmem::Direction::way>)) \
  M(1, 1, 1, void, N, _ib##way##S, \
    (T* dest, const T* source, ptrdiff_t dst, ptrdiff_t sst, size_t bsize, size_t nblocks, int pe), \
    (dest, source, dst, sst, bsize, nblocks, pe), (blocked<size, kshmem::Direction::way>))
#define KSHMEM_ARRAYS(M, N, S, T, size) \
  KSHMEM_CONTIGUOUS(M, N, S, T, size) KSHMEM_STRIDED(M, N, S, T, size, put) KSHMEM_STRIDED(M, N, S, T, size, get)
#define KSHMEM_TRANSFERS(M, N, T) KSHMEM_ARRAYS(M, N, , T, sizeof(T)) KSHMEM_ELEMENTS(M, N, T)
#define KSHMEM_ELEMENTS(M, N, T) \
  M(1, 0, 1, void, N, _p, (T* dest, T value, int pe), (dest, value, pe), (p)) \
  M(1, 0, 1, T, N, _g, (const T* source, int pe), (source, pe), (g))
#define KSHMEM_UNTYPED_TRANSFERS(M) \
  KSHMEM_CONTIGUOUS(M, , mem, void, 1) \
  KSHMEM_ARRAYS(M, , 8, void, 1) KSHMEM_ARRAYS(M, , 16, void, 2) KSHMEM_ARRAYS(M, , 32, void, 4) \
  KSHMEM_ARRAYS(M, , 64, void, 8) KSHMEM_ARRAYS(M, , 128, void, 16)

#define KSHMEM_UPDATE(M, context, N, B, T, op) \
  M(context, 0, 0, void, N, B, (T* dest, T value, int pe), (dest, value, pe), (update<kshmem::Atomic::op>))
#define KSHMEM_FETCH_UPDATE(M, context, N, B, T, op) \
  M(context, 0, 0, T, N, B, (T* dest, T value, int pe), (dest, value, pe), (fetch_update<kshmem::Atomic::op>))
#define KSHMEM_FETCH_UPDATES(M, N, B, T, op) \
  KSHMEM_FETCH_UPDATE(M, 1, N, B, T, op) \
  M(1, 0, 0, void, N, B##_nbi, (T* fetch, T* dest, T value, int pe), (fetch, dest, value, pe), \
    (fetch_update_later<kshmem::Atomic::op>))
#define KSHMEM_UPDATES(M, N, B, T, op) \
  KSHMEM_UPDATE(M, 1, N, _atomic##B, T, op) KSHMEM_FETCH_UPDATES(M, N, _atomic_fetch##B, T, op)
#define KSHMEM_ATOMIC_ACCESS(M, N, T) \
  M(1, 0, 0, T, N, _atomic_fetch, (const T* source, int pe), (source, pe), (fetch_word)) \
  M(1, 0, 0, void, N, _atomic_fetch_nbi, (T* fetch, const T* source, int pe), (fetch, source, pe), (fetch_later)) \
  KSHMEM_UPDATE(M, 1, N, _atomic_set, T, store) KSHMEM_FETCH_UPDATES(M, N, _atomic_swap, T, swap)
#define KSHMEM_ATOMICS(M, N, T) \
  KSHMEM_ATOMIC_ACCESS(M, N, T) KSHMEM_UPDATES(M, N, _add, T, add) \
  M(1, 0, 0, void, N, _atomic_inc, (T* dest, int pe), (dest, pe), (increment)) \
  M(1, 0, 0, T, N, _atomic_fetch_inc, (T* dest, int pe), (dest, pe), (fetch_increment)) \
  M(1, 0, 0, void, N, _atomic_fetch_inc_nbi, (T* fetch, T* dest, int pe), (fetch, dest, pe), (fetch_increment_later)) \
  M(1, 0, 0, T, N, _atomic_compare_swap, (T* dest, T cond, T value, int pe), (dest, cond, value, pe), (compare_swap)) \
  M(1, 0, 0, void, N, _atomic_compare_swap_nbi, (T* fetch, T* dest, T cond, T value, int pe), \
    (fetch, dest, cond, value, pe), (compare_swap_later))
#define KSHMEM_BIT_ATOMICS(M, N, T) \
  KSHMEM_UPDATES(M, N, _and, T, bit_and) KSHMEM_UPDATES(M, N, _or, T, bit_or) KSHMEM_UPDATES(M, N, _xor, T, bit_xor)
#define KSHMEM_REAL_ATOMICS(M, N, T) KSHMEM_UPDATES(M, N, _add, T, float_add)
/* The standard has these for int, long and long long, but programs use them with any atomic type. */
#define KSHMEM_OLD_ATOMIC_ACCESS(M, N, T) \
  M(0, 0, 0, T, N, _fetch, (const T* source, int pe), (source, pe), (fetch_word)) \
  KSHMEM_UPDATE(M, 0, N, _set, T, store) KSHMEM_FETCH_UPDATE(M, 0, N, _swap, T, swap)
#define KSHMEM_OLD_ATOMICS(M, N, T) \
  KSHMEM_OLD_ATOMIC_ACCESS(M, N, T) KSHMEM_UPDATE(M, 0, N, _add, T, add) KSHMEM_FETCH_UPDATE(M, 0, N, _fadd, T, add) \
  M(0, 0, 0, void, N, _inc, (T* dest, int pe), (dest, pe), (increment)) \
  M(0, 0, 0, T, N, _finc, (T* dest, int pe), (dest, pe), (fetch_increment)) \
  M(0, 0, 0, T, N, _cswap, (T* dest, T cond, T value, int pe), (dest, cond, value, pe), (compare_swap))

#define KSHMEM_WAIT_FOR_ONE(M, N, T) \
  M(0, 0, 1, void, N, _wait_until, (T* ivar, int cmp, T cmp_value), (ivar, cmp, cmp_value), (wait_until)) \
  M(0, 0, 0, int, N, _test, (T* ivar, int cmp, T cmp_value), (ivar, cmp, cmp_value), (test))
#define KSHMEM_WATCH(M, stream, R, N, B, T, V, core) \
  M(0, 0, stream, R, N, B, (T* ivars, size_t nelems, const int* status, int cmp, V cmp_value), \
    (ivars, nelems, status, cmp, cmp_value), core)
#define KSHMEM_WATCH_SOME(M, N, B, T, V, wait) \
  M(0, 0, 0, size_t, N, B, (T* ivars, size_t nelems, size_t* indices, const int* status, int cmp, V cmp_value), \
    (ivars, nelems, indices, status, cmp, cmp_value), (find_some<wait>))
#define KSHMEM_WAIT_FOR_MANY(M, N, S, T, V) \
  KSHMEM_WATCH(M, 1, void, N, _wait_until_all##S, T, V, (wait_all)) \
  KSHMEM_WATCH(M, 0, int, N, _test_all##S, T, V, (test_all)) \
  KSHMEM_WATCH(M, 0, size_t, N, _wait_until_any##S, T, V, (find_any<true>)) \
  KSHMEM_WATCH(M, 0, size_t, N, _test_any##S, T, V, (find_any<false>)) \
  KSHMEM_WATCH_SOME(M, N, _wait_until_some##S, T, V, true) KSHMEM_WATCH_SOME(M, N, _test_some##S, T, V, false)
#define KSHMEM_WAITS(M, N, T) \
  KSHMEM_WAIT_FOR_ONE(M, N, T) KSHMEM_WAIT_FOR_MANY(M, N, , T, T) KSHMEM_WAIT_FOR_MANY(M, N, _vector, T, const T*)
#define KSHMEM_OLD_WAIT(M, N, T) M(0, 0, 0, void, N, _wait, (T* ivar, T cmp_value), (ivar, cmp_value), (wait_for_change))

#define KSHMEM_GATHER(M, N, B, T, core) \
  M(0, 1, 1, int, N, B, (KSHMEM_TEAM team, T* dest, const T* source, size_t nelems), (team, dest, source, nelems), core)
#define KSHMEM_SIZED_COLLECTIVES(M, N, S, T, size) \
  M(0, 1, 1, int, N, _broadcast##S, (KSHMEM_TEAM team, T* dest, const T* source, size_t nelems, int PE_root), \
    (team, dest, source, nelems, PE_root), (broadcast<size>)) \
  KSHMEM_GATHER(M, N, _collect##S, T, (distribute<size, kshmem::Pattern::collect>)) \
  KSHMEM_GATHER(M, N, _fcollect##S, T, (distribute<size, kshmem::Pattern::fcollect>)) \
  KSHMEM_GATHER(M, N, _alltoall##S, T, (distribute<size, kshmem::Pattern::alltoall>)) \
  M(0, 1, 1, int, N, _alltoalls##S, \
    (KSHMEM_TEAM team, T* dest, const T* source, ptrdiff_t dst, ptrdiff_t sst, size_t nelems), \
    (team, dest, source, dst, sst, nelems), (alltoalls<size>))
#define KSHMEM_COLLECTIVES(M, N, T) KSHMEM_SIZED_COLLECTIVES(M, N, , T, sizeof(T))

#define KSHMEM_REDUCTION(M, N, B, T, pattern, op) \
  KSHMEM_GATHER(M, N, B, T, (reduce<kshmem::Pattern::pattern, kshmem::Operator::op>))
#define KSHMEM_SUM_PROD(M, N, S, T, pattern) \
  KSHMEM_REDUCTION(M, N, _sum##S, T, pattern, sum) KSHMEM_REDUCTION(M, N, _prod##S, T, pattern, prod)
#define KSHMEM_MIN_MAX(M, N, S, T, pattern) \
  KSHMEM_REDUCTION(M, N, _min##S, T, pattern, min) KSHMEM_REDUCTION(M, N, _max##S, T, pattern, max)
#define KSHMEM_AND_OR_XOR(M, N, S, T, pattern) \
  KSHMEM_REDUCTION(M, N, _and##S, T, pattern, bit_and) KSHMEM_REDUCTION(M, N, _or##S, T, pattern, bit_or) \
  KSHMEM_REDUCTION(M, N, _xor##S, T, pattern, bit_xor)
#define KSHMEM_UNORDERED_REDUCTIONS(M, N, T) \
  KSHMEM_SUM_PROD(M, N, _reduce, T, reduce) \
  KSHMEM_REDUCTION(M, N, _sum_inscan, T, inscan, sum) KSHMEM_REDUCTION(M, N, _sum_exscan, T, exscan, sum)
#define KSHMEM_REDUCTIONS(M, N, T) KSHMEM_UNORDERED_REDUCTIONS(M, N, T) KSHMEM_MIN_MAX(M, N, _reduce, T, reduce)
#define KSHMEM_BIT_REDUCTIONS(M, N, T) KSHMEM_AND_OR_XOR(M, N, _reduce, T, reduce)
#define KSHMEM_SCATTERS(M, N, T) \
  KSHMEM_SUM_PROD(M, N, _reducescatter, T, reduce_scatter) KSHMEM_MIN_MAX(M, N, _reducescatter, T, reduce_scatter)
#define KSHMEM_BIT_SCATTERS(M, N, T) KSHMEM_AND_OR_XOR(M, N, _reducescatter, T, reduce_scatter)

/* Which types each family has. M is for the types of every platform, and H for those that only the host has. */
#define KSHMEM_ALL_TRANSFERS(M, H) \
  KSHMEM_NUMBERS(KSHMEM_TRANSFERS, M) KSHMEM_LONG_DOUBLE(KSHMEM_TRANSFERS, H) KSHMEM_UNTYPED_TRANSFERS(M)
#define KSHMEM_ALL_ATOMICS(M) \
  KSHMEM_WORDS(KSHMEM_ATOMICS, M) KSHMEM_REALS(KSHMEM_ATOMIC_ACCESS, M) KSHMEM_BIT_WORDS(KSHMEM_BIT_ATOMICS, M) \
  KSHMEM_WORDS(KSHMEM_OLD_ATOMICS, M) KSHMEM_REALS(KSHMEM_OLD_ATOMIC_ACCESS, M)
#define KSHMEM_ALL_WAITS(M) \
  KSHMEM_WORDS(KSHMEM_WAITS, M) KSHMEM_SHORTS(KSHMEM_WAITS, M) KSHMEM_OLD_INTEGERS(KSHMEM_OLD_WAIT, M)
#define KSHMEM_ALL_COLLECTIVES(M, H) \
  KSHMEM_NUMBERS(KSHMEM_COLLECTIVES, M) KSHMEM_LONG_DOUBLE(KSHMEM_COLLECTIVES, H) \
  KSHMEM_SIZED_COLLECTIVES(M, , mem, void, 1) \
  KSHMEM_NUMBERS(KSHMEM_REDUCTIONS, M) KSHMEM_LONG_DOUBLE(KSHMEM_REDUCTIONS, H) \
  KSHMEM_COMPLEX(KSHMEM_UNORDERED_REDUCTIONS, H) KSHMEM_BIT_NUMBERS(KSHMEM_BIT_REDUCTIONS, M)

/* Typed calls that the standard does not have. Their names begin with shmemx. */
#define KSHMEM_ALL_ADDITIONS(M) \
  KSHMEM_HALVES(KSHMEM_TRANSFERS, M) KSHMEM_HALVES(KSHMEM_COLLECTIVES, M) KSHMEM_HALVES(KSHMEM_REDUCTIONS, M) \
  KSHMEM_REALS(KSHMEM_REAL_ATOMICS, M) \
  KSHMEM_NUMBERS(KSHMEM_SCATTERS, M) KSHMEM_HALVES(KSHMEM_SCATTERS, M) KSHMEM_BIT_NUMBERS(KSHMEM_BIT_SCATTERS, M)
/* clang-format on */

#endif
