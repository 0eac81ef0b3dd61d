/* kshmem's extensions: the GPU heap, calls by warps and blocks, streams, plans, more types, portable launches. */
#ifndef KSHMEM_SHMEMX_H
#define KSHMEM_SHMEMX_H

#include "shmem.h"

#ifdef __cplusplus
extern "C++" {
#endif

#include "kshmem/added_types.h"
#include "kshmem/plans.h"

KSHMEM_ADDED_CALLS
KSHMEM_GROUP_CALLS
KSHMEM_STREAM_CALLS
KSHMEM_PLAN_CALLS
KSHMEM_PLAN_KERNEL_CALLS

#if defined(KSHMEM_HAS_KERNELS) && !defined(KSHMEM_KERNELS_ONLY)
#include "kshmem/launch.hpp"
#endif

#ifdef __cplusplus
}
#endif

#endif
