/* The profiling interface: every standard call again, with a p before its name. A tool defines the plain name and
 * calls this one. It sees the host's calls; those of kernels are compiled into the program. */
#ifndef KSHMEM_PSHMEM_H
#define KSHMEM_PSHMEM_H

#include "shmem.h"

#pragma push_macro("KSHMEM_ANYWHERE")
#pragma push_macro("KSHMEM_ON_HOST")
#undef KSHMEM_ANYWHERE
#undef KSHMEM_ON_HOST
#define KSHMEM_ON_HOST(R, name, params, ...) KSHMEM_EXTERN R p##name params;
#define KSHMEM_ANYWHERE KSHMEM_ON_HOST

KSHMEM_STANDARD_CALLS
KSHMEM_UNTYPED_WAIT_UNTIL

#pragma pop_macro("KSHMEM_ON_HOST")
#pragma pop_macro("KSHMEM_ANYWHERE")

#endif
