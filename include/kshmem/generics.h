/* The type-generic names of C11. Each picks the typed call by its first pointer argument. */
#ifndef KSHMEM_GENERICS_H
#define KSHMEM_GENERICS_H

#include "tables.h"

/* Never defined. A call with a type that has no such operation fails to compile, and the error shows this name. */
void kshmem_no_call_for_this_type(void);

_Noreturn void shmem_global_exit(int status);

/* clang-format off */
#define KSHMEM_TRANSFER_TYPES(F, M) KSHMEM_DISTINCT_NUMBERS(F, M) KSHMEM_LONG_DOUBLE(F, M)
#define KSHMEM_SUM_TYPES(F, M) KSHMEM_TRANSFER_TYPES(F, M) KSHMEM_COMPLEX(F, M)
#define KSHMEM_ACCESS_TYPES(F, M) KSHMEM_DISTINCT_WORDS(F, M) KSHMEM_REALS(F, M)
#define KSHMEM_WAIT_TYPES(F, M) KSHMEM_DISTINCT_WORDS(F, M) KSHMEM_SHORTS(F, M)

#define KSHMEM_CASES(T, call) T*: call, const T*: call, volatile T*: call,
#define KSHMEM_CASE(B, N, T) KSHMEM_CASES(T, shmem##N##B)
#define KSHMEM_CONTEXT_CASE(B, N, T) KSHMEM_CASES(T, shmem_ctx##N##B)
#define KSHMEM_SELECT(TYPES, CASE, B, pointer) _Generic((pointer), TYPES(CASE, B) default: kshmem_no_call_for_this_type)

#define KSHMEM_BY_FIRST(TYPES, B, first, ...) KSHMEM_SELECT(TYPES, KSHMEM_CASE, B, first)
#define KSHMEM_BY_SECOND(TYPES, B, first, second, ...) KSHMEM_SELECT(TYPES, KSHMEM_CASE, B, second)
#define KSHMEM_BY_EITHER(TYPES, B, first, second, ...) \
  _Generic((first), shmem_ctx_t: KSHMEM_SELECT(TYPES, KSHMEM_CONTEXT_CASE, B, second), \
           default: KSHMEM_SELECT(TYPES, KSHMEM_CASE, B, first))
#define KSHMEM_BY_HANDLE(Handle, with, without, first, ...) _Generic((first), Handle: with, default: without)

#define shmem_p(...) KSHMEM_BY_EITHER(KSHMEM_TRANSFER_TYPES, _p, __VA_ARGS__, 0)(__VA_ARGS__)
#define shmem_g(...) KSHMEM_BY_EITHER(KSHMEM_TRANSFER_TYPES, _g, __VA_ARGS__, 0)(__VA_ARGS__)
#define shmem_put(...) KSHMEM_BY_EITHER(KSHMEM_TRANSFER_TYPES, _put, __VA_ARGS__, 0)(__VA_ARGS__)
#define shmem_get(...) KSHMEM_BY_EITHER(KSHMEM_TRANSFER_TYPES, _get, __VA_ARGS__, 0)(__VA_ARGS__)
#define shmem_put_nbi(...) KSHMEM_BY_EITHER(KSHMEM_TRANSFER_TYPES, _put_nbi, __VA_ARGS__, 0)(__VA_ARGS__)
#define shmem_get_nbi(...) KSHMEM_BY_EITHER(KSHMEM_TRANSFER_TYPES, _get_nbi, __VA_ARGS__, 0)(__VA_ARGS__)
#define shmem_put_signal(...) KSHMEM_BY_EITHER(KSHMEM_TRANSFER_TYPES, _put_signal, __VA_ARGS__, 0)(__VA_ARGS__)
#define shmem_put_signal_nbi(...) KSHMEM_BY_EITHER(KSHMEM_TRANSFER_TYPES, _put_signal_nbi, __VA_ARGS__, 0)(__VA_ARGS__)
#define shmem_iput(...) KSHMEM_BY_EITHER(KSHMEM_TRANSFER_TYPES, _iput, __VA_ARGS__, 0)(__VA_ARGS__)
#define shmem_iget(...) KSHMEM_BY_EITHER(KSHMEM_TRANSFER_TYPES, _iget, __VA_ARGS__, 0)(__VA_ARGS__)
#define shmem_ibput(...) KSHMEM_BY_EITHER(KSHMEM_TRANSFER_TYPES, _ibput, __VA_ARGS__, 0)(__VA_ARGS__)
#define shmem_ibget(...) KSHMEM_BY_EITHER(KSHMEM_TRANSFER_TYPES, _ibget, __VA_ARGS__, 0)(__VA_ARGS__)

#define shmem_atomic_fetch(...) KSHMEM_BY_EITHER(KSHMEM_ACCESS_TYPES, _atomic_fetch, __VA_ARGS__, 0)(__VA_ARGS__)
#define shmem_atomic_fetch_nbi(...) KSHMEM_BY_EITHER(KSHMEM_ACCESS_TYPES, _atomic_fetch_nbi, __VA_ARGS__, 0)(__VA_ARGS__)
#define shmem_atomic_set(...) KSHMEM_BY_EITHER(KSHMEM_ACCESS_TYPES, _atomic_set, __VA_ARGS__, 0)(__VA_ARGS__)
#define shmem_atomic_swap(...) KSHMEM_BY_EITHER(KSHMEM_ACCESS_TYPES, _atomic_swap, __VA_ARGS__, 0)(__VA_ARGS__)
#define shmem_atomic_swap_nbi(...) KSHMEM_BY_EITHER(KSHMEM_ACCESS_TYPES, _atomic_swap_nbi, __VA_ARGS__, 0)(__VA_ARGS__)

#define shmem_atomic_add(...) KSHMEM_BY_EITHER(KSHMEM_DISTINCT_WORDS, _atomic_add, __VA_ARGS__, 0)(__VA_ARGS__)
#define shmem_atomic_fetch_add(...) KSHMEM_BY_EITHER(KSHMEM_DISTINCT_WORDS, _atomic_fetch_add, __VA_ARGS__, 0)(__VA_ARGS__)
#define shmem_atomic_fetch_add_nbi(...) KSHMEM_BY_EITHER(KSHMEM_DISTINCT_WORDS, _atomic_fetch_add_nbi, __VA_ARGS__, 0)(__VA_ARGS__)
#define shmem_atomic_inc(...) KSHMEM_BY_EITHER(KSHMEM_DISTINCT_WORDS, _atomic_inc, __VA_ARGS__, 0)(__VA_ARGS__)
#define shmem_atomic_fetch_inc(...) KSHMEM_BY_EITHER(KSHMEM_DISTINCT_WORDS, _atomic_fetch_inc, __VA_ARGS__, 0)(__VA_ARGS__)
#define shmem_atomic_fetch_inc_nbi(...) KSHMEM_BY_EITHER(KSHMEM_DISTINCT_WORDS, _atomic_fetch_inc_nbi, __VA_ARGS__, 0)(__VA_ARGS__)
#define shmem_atomic_compare_swap(...) KSHMEM_BY_EITHER(KSHMEM_DISTINCT_WORDS, _atomic_compare_swap, __VA_ARGS__, 0)(__VA_ARGS__)
#define shmem_atomic_compare_swap_nbi(...) KSHMEM_BY_EITHER(KSHMEM_DISTINCT_WORDS, _atomic_compare_swap_nbi, __VA_ARGS__, 0)(__VA_ARGS__)

#define shmem_atomic_and(...) KSHMEM_BY_EITHER(KSHMEM_DISTINCT_BIT_WORDS, _atomic_and, __VA_ARGS__, 0)(__VA_ARGS__)
#define shmem_atomic_fetch_and(...) KSHMEM_BY_EITHER(KSHMEM_DISTINCT_BIT_WORDS, _atomic_fetch_and, __VA_ARGS__, 0)(__VA_ARGS__)
#define shmem_atomic_fetch_and_nbi(...) KSHMEM_BY_EITHER(KSHMEM_DISTINCT_BIT_WORDS, _atomic_fetch_and_nbi, __VA_ARGS__, 0)(__VA_ARGS__)
#define shmem_atomic_or(...) KSHMEM_BY_EITHER(KSHMEM_DISTINCT_BIT_WORDS, _atomic_or, __VA_ARGS__, 0)(__VA_ARGS__)
#define shmem_atomic_fetch_or(...) KSHMEM_BY_EITHER(KSHMEM_DISTINCT_BIT_WORDS, _atomic_fetch_or, __VA_ARGS__, 0)(__VA_ARGS__)
#define shmem_atomic_fetch_or_nbi(...) KSHMEM_BY_EITHER(KSHMEM_DISTINCT_BIT_WORDS, _atomic_fetch_or_nbi, __VA_ARGS__, 0)(__VA_ARGS__)
#define shmem_atomic_xor(...) KSHMEM_BY_EITHER(KSHMEM_DISTINCT_BIT_WORDS, _atomic_xor, __VA_ARGS__, 0)(__VA_ARGS__)
#define shmem_atomic_fetch_xor(...) KSHMEM_BY_EITHER(KSHMEM_DISTINCT_BIT_WORDS, _atomic_fetch_xor, __VA_ARGS__, 0)(__VA_ARGS__)
#define shmem_atomic_fetch_xor_nbi(...) KSHMEM_BY_EITHER(KSHMEM_DISTINCT_BIT_WORDS, _atomic_fetch_xor_nbi, __VA_ARGS__, 0)(__VA_ARGS__)

#define shmem_fetch(...) KSHMEM_BY_FIRST(KSHMEM_ACCESS_TYPES, _fetch, __VA_ARGS__, 0)(__VA_ARGS__)
#define shmem_set(...) KSHMEM_BY_FIRST(KSHMEM_ACCESS_TYPES, _set, __VA_ARGS__, 0)(__VA_ARGS__)
#define shmem_swap(...) KSHMEM_BY_FIRST(KSHMEM_ACCESS_TYPES, _swap, __VA_ARGS__, 0)(__VA_ARGS__)

#define shmem_add(...) KSHMEM_BY_FIRST(KSHMEM_DISTINCT_WORDS, _add, __VA_ARGS__, 0)(__VA_ARGS__)
#define shmem_fadd(...) KSHMEM_BY_FIRST(KSHMEM_DISTINCT_WORDS, _fadd, __VA_ARGS__, 0)(__VA_ARGS__)
#define shmem_inc(...) KSHMEM_BY_FIRST(KSHMEM_DISTINCT_WORDS, _inc, __VA_ARGS__, 0)(__VA_ARGS__)
#define shmem_finc(...) KSHMEM_BY_FIRST(KSHMEM_DISTINCT_WORDS, _finc, __VA_ARGS__, 0)(__VA_ARGS__)
#define shmem_cswap(...) KSHMEM_BY_FIRST(KSHMEM_DISTINCT_WORDS, _cswap, __VA_ARGS__, 0)(__VA_ARGS__)

#define shmem_wait_until(...) KSHMEM_BY_FIRST(KSHMEM_WAIT_TYPES, _wait_until, __VA_ARGS__, 0)(__VA_ARGS__)
#define shmem_test(...) KSHMEM_BY_FIRST(KSHMEM_WAIT_TYPES, _test, __VA_ARGS__, 0)(__VA_ARGS__)

#define shmem_wait_until_all(...) KSHMEM_BY_FIRST(KSHMEM_WAIT_TYPES, _wait_until_all, __VA_ARGS__, 0)(__VA_ARGS__)
#define shmem_wait_until_all_vector(...) KSHMEM_BY_FIRST(KSHMEM_WAIT_TYPES, _wait_until_all_vector, __VA_ARGS__, 0)(__VA_ARGS__)
#define shmem_wait_until_any(...) KSHMEM_BY_FIRST(KSHMEM_WAIT_TYPES, _wait_until_any, __VA_ARGS__, 0)(__VA_ARGS__)
#define shmem_wait_until_any_vector(...) KSHMEM_BY_FIRST(KSHMEM_WAIT_TYPES, _wait_until_any_vector, __VA_ARGS__, 0)(__VA_ARGS__)
#define shmem_wait_until_some(...) KSHMEM_BY_FIRST(KSHMEM_WAIT_TYPES, _wait_until_some, __VA_ARGS__, 0)(__VA_ARGS__)
#define shmem_wait_until_some_vector(...) KSHMEM_BY_FIRST(KSHMEM_WAIT_TYPES, _wait_until_some_vector, __VA_ARGS__, 0)(__VA_ARGS__)
#define shmem_test_all(...) KSHMEM_BY_FIRST(KSHMEM_WAIT_TYPES, _test_all, __VA_ARGS__, 0)(__VA_ARGS__)
#define shmem_test_all_vector(...) KSHMEM_BY_FIRST(KSHMEM_WAIT_TYPES, _test_all_vector, __VA_ARGS__, 0)(__VA_ARGS__)
#define shmem_test_any(...) KSHMEM_BY_FIRST(KSHMEM_WAIT_TYPES, _test_any, __VA_ARGS__, 0)(__VA_ARGS__)
#define shmem_test_any_vector(...) KSHMEM_BY_FIRST(KSHMEM_WAIT_TYPES, _test_any_vector, __VA_ARGS__, 0)(__VA_ARGS__)
#define shmem_test_some(...) KSHMEM_BY_FIRST(KSHMEM_WAIT_TYPES, _test_some, __VA_ARGS__, 0)(__VA_ARGS__)
#define shmem_test_some_vector(...) KSHMEM_BY_FIRST(KSHMEM_WAIT_TYPES, _test_some_vector, __VA_ARGS__, 0)(__VA_ARGS__)

#define shmem_broadcast(...) KSHMEM_BY_SECOND(KSHMEM_TRANSFER_TYPES, _broadcast, __VA_ARGS__, 0)(__VA_ARGS__)
#define shmem_collect(...) KSHMEM_BY_SECOND(KSHMEM_TRANSFER_TYPES, _collect, __VA_ARGS__, 0)(__VA_ARGS__)
#define shmem_fcollect(...) KSHMEM_BY_SECOND(KSHMEM_TRANSFER_TYPES, _fcollect, __VA_ARGS__, 0)(__VA_ARGS__)
#define shmem_alltoall(...) KSHMEM_BY_SECOND(KSHMEM_TRANSFER_TYPES, _alltoall, __VA_ARGS__, 0)(__VA_ARGS__)
#define shmem_alltoalls(...) KSHMEM_BY_SECOND(KSHMEM_TRANSFER_TYPES, _alltoalls, __VA_ARGS__, 0)(__VA_ARGS__)
#define shmem_min_reduce(...) KSHMEM_BY_SECOND(KSHMEM_TRANSFER_TYPES, _min_reduce, __VA_ARGS__, 0)(__VA_ARGS__)
#define shmem_max_reduce(...) KSHMEM_BY_SECOND(KSHMEM_TRANSFER_TYPES, _max_reduce, __VA_ARGS__, 0)(__VA_ARGS__)

#define shmem_sum_reduce(...) KSHMEM_BY_SECOND(KSHMEM_SUM_TYPES, _sum_reduce, __VA_ARGS__, 0)(__VA_ARGS__)
#define shmem_prod_reduce(...) KSHMEM_BY_SECOND(KSHMEM_SUM_TYPES, _prod_reduce, __VA_ARGS__, 0)(__VA_ARGS__)
#define shmem_sum_inscan(...) KSHMEM_BY_SECOND(KSHMEM_SUM_TYPES, _sum_inscan, __VA_ARGS__, 0)(__VA_ARGS__)
#define shmem_sum_exscan(...) KSHMEM_BY_SECOND(KSHMEM_SUM_TYPES, _sum_exscan, __VA_ARGS__, 0)(__VA_ARGS__)

#define shmem_and_reduce(...) KSHMEM_BY_SECOND(KSHMEM_DISTINCT_BIT_NUMBERS, _and_reduce, __VA_ARGS__, 0)(__VA_ARGS__)
#define shmem_or_reduce(...) KSHMEM_BY_SECOND(KSHMEM_DISTINCT_BIT_NUMBERS, _or_reduce, __VA_ARGS__, 0)(__VA_ARGS__)
#define shmem_xor_reduce(...) KSHMEM_BY_SECOND(KSHMEM_DISTINCT_BIT_NUMBERS, _xor_reduce, __VA_ARGS__, 0)(__VA_ARGS__)

#define shmem_sync(...) KSHMEM_BY_HANDLE(shmem_team_t, shmem_team_sync, shmem_sync, __VA_ARGS__, 0)(__VA_ARGS__)
#define shmem_signal_set(...) \
  KSHMEM_BY_HANDLE(shmem_ctx_t, shmem_ctx_signal_set, shmem_signal_set, __VA_ARGS__, 0)(__VA_ARGS__)
#define shmem_signal_add(...) \
  KSHMEM_BY_HANDLE(shmem_ctx_t, shmem_ctx_signal_add, shmem_signal_add, __VA_ARGS__, 0)(__VA_ARGS__)
/* clang-format on */

#endif
