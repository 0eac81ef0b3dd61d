// The exported symbols of shmemx.h.
#include "exports.hpp"

KSHMEM_ADDED_CALLS
KSHMEM_STREAM_CALLS
