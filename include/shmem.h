/* OpenSHMEM 1.6, for the host and for kernels. The calls are listed in kshmem/calls.h and kshmem/families.h. */
#ifndef KSHMEM_SHMEM_H
#define KSHMEM_SHMEM_H

#include "kshmem/calls.h"
#include "kshmem/types.h"

#ifdef __cplusplus
extern "C++" { /* some programs include C headers inside extern "C" */
#endif

#include "kshmem/shims.h"

KSHMEM_STANDARD_CALLS

#ifdef __cplusplus
#include "kshmem/overloads.h"
}
#else
KSHMEM_UNTYPED_WAIT_UNTIL
#if defined(__STDC_VERSION__) && __STDC_VERSION__ >= 201112L
#include "kshmem/generics.h"
#endif
#endif

#endif
