/* NVSHMEM's interface with its C++ templates: tiles, and on request the calls that name their route. */
#ifndef KSHMEM_NVSHMEMX_H
#define KSHMEM_NVSHMEMX_H

#include "nvshmem.h"

#ifdef __cplusplus
extern "C++" {
#include "kshmem/nvshmem_tiles.hpp"
#if defined(NVSHMEMX_ENABLE_TRANSPORT_POLICY) && defined(KSHMEM_HAS_KERNELS)
#include "kshmem/nvshmem_routes.hpp"
#endif
}
#endif

#endif
