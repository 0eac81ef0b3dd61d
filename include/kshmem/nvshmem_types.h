/* The types and constants of NVSHMEM's interface. */
#ifndef KSHMEM_NVSHMEM_TYPES_H
#define KSHMEM_NVSHMEM_TYPES_H

#include "../non_abi/nvshmem_version.h"
#include "device/platform/integers.h"

/* The OpenSHMEM that NVSHMEM reports. */
#define NVSHMEM_MAJOR_VERSION 1
#define NVSHMEM_MINOR_VERSION 3
#define NVSHMEM_MAX_NAME_LEN 256
#define NVSHMEMX_TRANSPORT_POLICY_AVAILABLE 1

/* clang-format off */
#define KSHMEM_NV_STATUSES(M) \
  M(NVSHMEMX_SUCCESS) M(NVSHMEMX_ERROR_INVALID_VALUE) M(NVSHMEMX_ERROR_OUT_OF_MEMORY) M(NVSHMEMX_ERROR_NOT_SUPPORTED) \
  M(NVSHMEMX_ERROR_SYMMETRY) M(NVSHMEMX_ERROR_GPU_NOT_SELECTED) M(NVSHMEMX_ERROR_COLLECTIVE_LAUNCH_FAILED) \
  M(NVSHMEMX_ERROR_INTERNAL)
#define KSHMEM_LIST_STATUS(name) name,
enum nvshmemx_status { KSHMEM_NV_STATUSES(KSHMEM_LIST_STATUS) NVSHMEMX_ERROR_SENTINEL = 0x7fffffff };
#undef KSHMEM_LIST_STATUS
/* clang-format on */

typedef enum {
  NVSHMEM_STATUS_NOT_INITIALIZED,
  NVSHMEM_STATUS_IS_BOOTSTRAPPED,
  NVSHMEM_STATUS_IS_INITIALIZED,
  NVSHMEM_STATUS_LIMITED_MPG,
  NVSHMEM_STATUS_FULL_MPG,
  NVSHMEM_STATUS_INVALID = 0x7fffffff
} nvshmemx_init_status_t;

typedef enum {
  NVSHMEM_THREAD_SINGLE,
  NVSHMEM_THREAD_FUNNELED,
  NVSHMEM_THREAD_SERIALIZED,
  NVSHMEM_THREAD_MULTIPLE
} nvshmemx_thread_support_t;

typedef enum {
  NVSHMEM_CMP_EQ,
  NVSHMEM_CMP_NE,
  NVSHMEM_CMP_GT,
  NVSHMEM_CMP_LE,
  NVSHMEM_CMP_LT,
  NVSHMEM_CMP_GE
} nvshmemx_cmp_type_t;

typedef enum { NVSHMEM_SIGNAL_SET = 9, NVSHMEM_SIGNAL_ADD = 10 } nvshmemx_signal_op_t;

typedef int32_t nvshmem_team_t;
typedef nvshmem_team_t nvshmemx_team_t;
typedef enum nvshmem_team_id_t {
  NVSHMEM_TEAM_INVALID = -1,
  NVSHMEM_TEAM_WORLD,
  NVSHMEM_TEAM_SHARED,
  NVSHMEMX_TEAM_NODE,
  NVSHMEMX_TEAM_SAME_MYPE_NODE,
  /* The PEs that share a multicast group, a logical endpoint, or both. Here each of these holds only the caller. */
  NVSHMEM_TEAM_MC_SHARED = 6,
  NVSHMEM_TEAM_CFT_SHARED,
  NVSHMEM_TEAM_CFT_MC_SHARED,
  NVSHMEM_TEAM_WORLD_INDEX = NVSHMEM_TEAM_WORLD,
  NVSHMEM_TEAM_SHARED_INDEX,
  NVSHMEM_TEAM_NODE_INDEX,
  NVSHMEM_TEAM_SAME_MYPE_NODE_INDEX,
  NVSHMEM_TEAM_MC_SHARED_INDEX = NVSHMEM_TEAM_MC_SHARED,
  NVSHMEM_TEAM_CFT_SHARED_INDEX,
  NVSHMEM_TEAM_CFT_MC_SHARED_INDEX,
  NVSHMEM_TEAM_INDEX_MAX = 0x7fffffff
} nvshmem_team_id_t;

typedef uint64_t nvshmemx_team_uniqueid_t;
typedef struct {
  int version;
  int num_contexts;
  nvshmemx_team_uniqueid_t uniqueid;
} nvshmem_team_config_t;
#define NVSHMEM_TEAM_CONFIG_MASK_NUM_CONTEXTS 1L
#define NVSHMEM_TEAM_CONFIG_MASK_UNIQUEID 2L

typedef enum nvshmemx_smem_amount_t {
  NVSHMEMX_SMEM_RECOMMENDED,
  NVSHMEMX_SMEM_MINIMUM,
  NVSHMEMX_SMEM_BARRIERS_ONLY
} nvshmemx_smem_amount_t;

typedef uint64_t nvshmemx_region_handle_t;
typedef enum { NVSHMEMX_REGION_HINT_NONE, NVSHMEMX_REGION_HINT_BATCH_RMA } nvshmemx_region_hint_t;
typedef struct nvshmemx_region_attrs {
  uint32_t hints;
  char reserved[60];
} nvshmemx_region_attrs_t;

/* A queue pair is a context by another name. */
typedef int nvshmemx_qp_handle_t;
enum { NVSHMEMX_QP_HOST, NVSHMEMX_QP_DEFAULT, NVSHMEMX_QP_ANY = 0x7fffffff, NVSHMEMX_QP_ALL = NVSHMEMX_QP_ANY };
enum { NVSHMEM_PE_INVALID = -1, NVSHMEMX_PE_ANY = 1 << 15, NVSHMEMX_PE_ALL = NVSHMEMX_PE_ANY };

enum {
  NVSHMEMX_INIT_THREAD_PES = 1,
  NVSHMEMX_INIT_WITH_MPI_COMM = 2,
  NVSHMEMX_INIT_WITH_SHMEM = 4,
  NVSHMEMX_INIT_WITH_UNIQUEID = 8
};

typedef struct {
  int version;
  char internal[124];
} nvshmemx_uniqueid_t;

typedef struct {
  int version;
  nvshmemx_uniqueid_t* id;
  int myrank, nranks;
} nvshmemx_uniqueid_args_t;

typedef struct {
  int version;
  nvshmemx_uniqueid_args_t uid_args;
  int cuda_device_id;
} nvshmemx_init_args_t;

/* Only the fields that the flags name are read, so the others may be left as they are. */
typedef struct {
  int version;
  void* mpi_comm;
  nvshmemx_init_args_t args;
} nvshmemx_init_attr_t;

/* clang-format off */
#define NVSHMEM_TEAM_CONFIG_INITIALIZER {0, 0, 0}
#define NVSHMEMX_REGION_ATTRS_INITIALIZER {NVSHMEMX_REGION_HINT_NONE, {0}}
#define NVSHMEMX_UNIQUEID_INITIALIZER {0, {0}}
#define NVSHMEMX_UNIQUEID_ARGS_INITIALIZER {0, NULL, -1, -1}
#define NVSHMEMX_INIT_ARGS_INITIALIZER {0, NVSHMEMX_UNIQUEID_ARGS_INITIALIZER, -1}
#define NVSHMEMX_INIT_ATTR_INITIALIZER {0, NULL, NVSHMEMX_INIT_ARGS_INITIALIZER}
/* clang-format on */

#endif
