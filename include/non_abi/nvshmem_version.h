/* The release of NVSHMEM whose interface this is. Build systems read this file as text. */
#ifndef KSHMEM_NVSHMEM_VERSION_H
#define KSHMEM_NVSHMEM_VERSION_H

#include "../kshmem/version.h"

#define NVSHMEM_VENDOR_MAJOR_VERSION 3
#define NVSHMEM_VENDOR_MINOR_VERSION 5
#define NVSHMEM_VENDOR_PATCH_VERSION 0
#define NVSHMEM_VENDOR_VERSION 30500
#define NVSHMEM_VENDOR_STRING "kshmem " KSHMEM_VERSION ", as NVSHMEM v3.5.0"

#include "../kshmem/nvshmem_types.h"

#endif
