/* One header has all of NVSHMEM's extensions. */
#include "../../nvshmemx.h"
