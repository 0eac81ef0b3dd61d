/* Where the newer layout has the version. Build systems read it as text, so it repeats the numbers. */
#include "../non_abi/nvshmem_version.h"

#define NVSHMEM_VENDOR_MAJOR_VERSION 3
#define NVSHMEM_VENDOR_MINOR_VERSION 9
#define NVSHMEM_VENDOR_PATCH_VERSION 1
#define NVSHMEM_VENDOR_PACKAGE_VERSION 0
