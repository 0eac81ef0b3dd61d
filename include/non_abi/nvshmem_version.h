/* NVSHMEM's version macros, among its other constants. */
#include "../kshmem/nvshmem_types.h"
