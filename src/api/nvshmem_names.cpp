// The exported symbols of nvshmem.h. NVSHMEM has no profiling names.
#include "exports.hpp"
#include "include/kshmem/nvshmem_calls.h"
#include "nvshmem_calls.hpp"

static_assert(int(NVSHMEM_CMP_EQ) == SHMEM_CMP_EQ && int(NVSHMEM_CMP_GE) == SHMEM_CMP_GE &&
              int(NVSHMEM_SIGNAL_SET) == SHMEM_SIGNAL_SET && int(NVSHMEM_THREAD_MULTIPLE) == SHMEM_THREAD_MULTIPLE &&
              int(NVSHMEMX_TEAM_NODE) == kshmem::kNodeSlot &&
              int(NVSHMEMX_TEAM_SAME_MYPE_NODE) == kshmem::kSameRankSlot &&
              int(NVSHMEM_TEAM_MC_SHARED) == kshmem::kFirstSelfSlot &&
              int(NVSHMEMX_REGION_HINT_BATCH_RMA) == kshmem::calls::kRegionHints &&
              int(NVSHMEMX_ERROR_INVALID_VALUE) == kshmem::calls::kInvalidValue);

#undef KSHMEM_TEAM
#define KSHMEM_TEAM nvshmem_team_t
#undef KSHMEM_ON_HOST
#define KSHMEM_ON_HOST(R, name, params, args, ...)                         \
  KSHMEM_EXPORT R name params {                                            \
    const kshmem::HostAgent agent{.call = #name, .by_nvshmem_name = true}; \
    KSHMEM_RETURN(R, name, __VA_ARGS__)                                    \
  }

KSHMEM_NV_HOST_CALLS
