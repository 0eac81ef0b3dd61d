// The exported symbols of shmemx.h.
#include "exports.hpp"
#include "include/kshmem/plans.h"
#include "plan_calls.hpp"

KSHMEM_ADDED_CALLS
KSHMEM_STREAM_CALLS
KSHMEM_PLAN_CALLS
KSHMEM_HANDLER_CALLS
