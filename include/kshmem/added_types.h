/* The types that the extensions add. */
#ifndef KSHMEM_ADDED_TYPES_H
#define KSHMEM_ADDED_TYPES_H

#include "device/platform/halves.h"

/* A cudaStream_t, a hipStream_t or a stream of the CPU platform. Null is the default stream. */
typedef void* shmemx_stream_t;

#endif
