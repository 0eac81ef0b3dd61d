/* The type-generic names as C++ overloads, for the host and for kernels. */
#ifndef KSHMEM_OVERLOADS_H
#define KSHMEM_OVERLOADS_H

#include "families.h"
#include "forms.h"

/* clang-format off */
#define KSHMEM_FORWARD(Q, context, R, N, B, params, args, core) \
  template <int = 0> Q R shmem##B params { return shmem##N##B args; } \
  KSHMEM_IF_##context(template <int = 0> Q R shmem##B(shmem_ctx_t ctx, KSHMEM_LIST params) { \
    return shmem_ctx##N##B(ctx, KSHMEM_LIST args); \
  })
#define KSHMEM_OVERLOAD(context, group, stream, ...) KSHMEM_FORWARD(KSHMEM_SHARED, context, __VA_ARGS__)
#define KSHMEM_HOST_OVERLOAD(context, group, stream, ...) KSHMEM_FORWARD(inline, context, __VA_ARGS__)

KSHMEM_DISTINCT_NUMBERS(KSHMEM_TRANSFERS, KSHMEM_OVERLOAD)
KSHMEM_DISTINCT_NUMBERS(KSHMEM_COLLECTIVES, KSHMEM_OVERLOAD)
KSHMEM_DISTINCT_NUMBERS(KSHMEM_REDUCTIONS, KSHMEM_OVERLOAD)
KSHMEM_DISTINCT_BIT_NUMBERS(KSHMEM_BIT_REDUCTIONS, KSHMEM_OVERLOAD)
KSHMEM_DISTINCT_WORDS(KSHMEM_ATOMICS, KSHMEM_OVERLOAD)
KSHMEM_REALS(KSHMEM_ATOMIC_ACCESS, KSHMEM_OVERLOAD)
KSHMEM_DISTINCT_BIT_WORDS(KSHMEM_BIT_ATOMICS, KSHMEM_OVERLOAD)
KSHMEM_DISTINCT_WORDS(KSHMEM_OLD_ATOMICS, KSHMEM_OVERLOAD)
KSHMEM_REALS(KSHMEM_OLD_ATOMIC_ACCESS, KSHMEM_OVERLOAD)
KSHMEM_DISTINCT_WORDS(KSHMEM_WAITS, KSHMEM_OVERLOAD)
KSHMEM_SHORTS(KSHMEM_WAITS, KSHMEM_OVERLOAD)
#ifndef KSHMEM_KERNELS_ONLY
KSHMEM_LONG_DOUBLE(KSHMEM_TRANSFERS, KSHMEM_HOST_OVERLOAD)
KSHMEM_LONG_DOUBLE(KSHMEM_COLLECTIVES, KSHMEM_HOST_OVERLOAD)
KSHMEM_LONG_DOUBLE(KSHMEM_REDUCTIONS, KSHMEM_HOST_OVERLOAD)
KSHMEM_COMPLEX(KSHMEM_UNORDERED_REDUCTIONS, KSHMEM_HOST_OVERLOAD)
#endif
/* clang-format on */

template <class = void>
KSHMEM_SHARED int shmem_sync(shmem_team_t team) {
  return shmem_team_sync(team);
}
template <class = void>
KSHMEM_SHARED void shmem_signal_set(shmem_ctx_t ctx, uint64_t* sig_addr, uint64_t signal, int pe) {
  shmem_ctx_signal_set(ctx, sig_addr, signal, pe);
}
template <class = void>
KSHMEM_SHARED void shmem_signal_add(shmem_ctx_t ctx, uint64_t* sig_addr, uint64_t signal, int pe) {
  shmem_ctx_signal_add(ctx, sig_addr, signal, pe);
}

#endif
