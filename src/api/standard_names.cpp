// The exported symbols of shmem.h.
#include "exports.hpp"

KSHMEM_STANDARD_CALLS
KSHMEM_UNTYPED_WAIT_UNTIL
