/* One header has all of NVSHMEM's interface. */
#include "../nvshmem.h"
