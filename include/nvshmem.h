/* NVSHMEM's interface, whole, over kshmem. The calls are listed in kshmem/nvshmem_calls.h. */
#ifndef KSHMEM_NVSHMEM_H
#define KSHMEM_NVSHMEM_H

#ifdef __cplusplus
extern "C++" { /* some programs include C headers inside extern "C" */
#endif

#include "kshmem/compat_includes.h"

#include "kshmem/added_types.h"
#include "kshmem/nvshmem_calls.h"
#include "kshmem/nvshmem_types.h"
#include "kshmem/shims.h"

struct CUmod_st;
struct CUlib_st;

#undef KSHMEM_TEAM
#define KSHMEM_TEAM nvshmem_team_t
KSHMEM_NV_HOST_CALLS
KSHMEM_NV_DEVICE_CALLS
#undef KSHMEM_TEAM
#define KSHMEM_TEAM shmem_team_t

#define nvshmem_sync nvshmem_team_sync

#ifndef KSHMEM_KERNELS_ONLY
/* These are inline so that the library learns which headers the program was compiled with. */
/* NOLINTBEGIN(modernize-use-nullptr): they are C too */
static inline void nvshmem_init(void) {
  kshmem_nvshmem_init("nvshmem_init", KSHMEM_VERSION, NVSHMEM_THREAD_SERIALIZED, 0, NULL);
}

static inline int nvshmem_init_thread(int requested, int* provided) {
  const int status = kshmem_nvshmem_init("nvshmem_init_thread", KSHMEM_VERSION, requested, 0, NULL);
  if (status == 0) nvshmem_query_thread(provided);
  return status;
}
/* NOLINTEND(modernize-use-nullptr) */

static inline int nvshmemx_init_attr(unsigned flags, nvshmemx_init_attr_t* attr) {
  return kshmem_nvshmem_init("nvshmemx_init_attr", KSHMEM_VERSION, NVSHMEM_THREAD_SERIALIZED, flags, attr);
}

#define KSHMEM_NAME_STATUS(name) \
  case name: return #name;
static inline const char* nvshmemx_status_string(int status) {
  switch (status) {
    KSHMEM_NV_STATUSES(KSHMEM_NAME_STATUS)
    default: return "NVSHMEMX_ERROR_<unknown>";
  }
}
#undef KSHMEM_NAME_STATUS

#ifdef KSHMEM_CAN_LAUNCH
#include "kshmem/nvshmem_launch.hpp"
#endif
#endif

#ifdef __cplusplus
}
#endif

#endif
