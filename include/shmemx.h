/* kshmem's extensions: the GPU heap, calls by warps and blocks, streams, plans, remote calls, more types and
 * portable launches. */
#ifndef KSHMEM_SHMEMX_H
#define KSHMEM_SHMEMX_H

#include "shmem.h"

#ifdef __cplusplus
extern "C++" {
#endif

#include "kshmem/added_types.h"
#include "kshmem/errors.h"
#include "kshmem/plans.h"
#include "kshmem/remote.h"

KSHMEM_ADDED_CALLS
KSHMEM_GROUP_CALLS
KSHMEM_STREAM_CALLS
KSHMEM_PLAN_CALLS
KSHMEM_PLAN_KERNEL_CALLS
KSHMEM_HANDLER_CALLS
KSHMEM_REMOTE_CALLS
KSHMEM_REMOTE_KERNEL_CALLS

#ifdef KSHMEM_HAS_KERNELS
#include "kshmem/locks.hpp"
#endif
#if defined(KSHMEM_HAS_KERNELS) && !defined(KSHMEM_KERNELS_ONLY)
#include "kshmem/launch.hpp"
#endif

#ifdef __cplusplus
}
#endif

#endif
