/* The layouts and constants that host binaries of the first release have compiled in. */
#include <nvshmem.h>
#include <shmemx.h>
#include <stddef.h>

#include "../programs/cases.h"

#define TYPE(type, size, alignment) EXPECT(sizeof(type) == size && _Alignof(type) == alignment)
#define MEMBER(type, member, offset, size) \
  EXPECT(offsetof(type, member) == offset && sizeof(((type*)0)->member) == size)
#define VALUE(name, value) EXPECT((long long)(name) == value)

/* The members of shmemx_call_t are the library's. */
TEST(types_keep_their_layouts) {
  TYPE(shmem_team_t, 8, 8);
  TYPE(shmem_ctx_t, 8, 8);
  TYPE(shmemx_stream_t, 8, 8);
  TYPE(shmemx_plan_t, 8, 8);
  TYPE(shmemx_call_function_t, 8, 8);
  TYPE(shmemx_half, 2, 2);
  TYPE(shmemx_bfloat16, 2, 2);
  TYPE(nvshmem_team_t, 4, 4);
  TYPE(nvshmemx_team_t, 4, 4);
  TYPE(nvshmem_team_id_t, 4, 4);
  TYPE(nvshmemx_team_uniqueid_t, 8, 8);
  TYPE(nvshmemx_qp_handle_t, 4, 4);
  TYPE(nvshmemx_init_status_t, 4, 4);
  TYPE(nvshmemx_thread_support_t, 4, 4);
  TYPE(nvshmemx_cmp_type_t, 4, 4);
  TYPE(enum nvshmemx_status, 4, 4);
  TYPE(shmem_team_config_t, 4, 4);
  MEMBER(shmem_team_config_t, num_contexts, 0, 4);
  TYPE(shmem_ctx_session_config_t, 8, 8);
  MEMBER(shmem_ctx_session_config_t, total_ops, 0, 8);
  TYPE(nvshmem_team_config_t, 16, 8);
  MEMBER(nvshmem_team_config_t, version, 0, 4);
  MEMBER(nvshmem_team_config_t, num_contexts, 4, 4);
  MEMBER(nvshmem_team_config_t, uniqueid, 8, 8);
  TYPE(nvshmemx_uniqueid_t, 128, 4);
  MEMBER(nvshmemx_uniqueid_t, version, 0, 4);
  MEMBER(nvshmemx_uniqueid_t, internal, 4, 124);
  TYPE(nvshmemx_uniqueid_args_t, 24, 8);
  MEMBER(nvshmemx_uniqueid_args_t, version, 0, 4);
  MEMBER(nvshmemx_uniqueid_args_t, id, 8, 8);
  MEMBER(nvshmemx_uniqueid_args_t, myrank, 16, 4);
  MEMBER(nvshmemx_uniqueid_args_t, nranks, 20, 4);
  TYPE(nvshmemx_init_args_t, 40, 8);
  MEMBER(nvshmemx_init_args_t, version, 0, 4);
  MEMBER(nvshmemx_init_args_t, uid_args, 8, 24);
  MEMBER(nvshmemx_init_args_t, cuda_device_id, 32, 4);
  TYPE(nvshmemx_init_attr_t, 56, 8);
  MEMBER(nvshmemx_init_attr_t, version, 0, 4);
  MEMBER(nvshmemx_init_attr_t, mpi_comm, 8, 8);
  MEMBER(nvshmemx_init_attr_t, args, 16, 40);
  TYPE(shmemx_call_request_t, 56, 8);
  MEMBER(shmemx_call_request_t, input, 0, 8);
  MEMBER(shmemx_call_request_t, input_bytes, 8, 8);
  MEMBER(shmemx_call_request_t, output, 16, 8);
  MEMBER(shmemx_call_request_t, output_bytes, 24, 8);
  MEMBER(shmemx_call_request_t, stream, 32, 8);
  MEMBER(shmemx_call_request_t, user, 40, 8);
  MEMBER(shmemx_call_request_t, caller, 48, 4);
  TYPE(shmemx_call_t, 48, 8);
}

TEST(constants_keep_their_values) {
  VALUE(SHMEM_MAX_NAME_LEN, 256);
  VALUE(SHMEM_TEAM_INVALID, 0);
  VALUE(SHMEM_TEAM_WORLD, 1);
  VALUE(SHMEM_TEAM_SHARED, 2);
  VALUE(SHMEM_CTX_INVALID, 0);
  VALUE(SHMEM_CTX_DEFAULT, 1);
  VALUE(SHMEM_TEAM_NUM_CONTEXTS, 1);
  VALUE(SHMEM_CTX_SERIALIZED, 1);
  VALUE(SHMEM_CTX_PRIVATE, 2);
  VALUE(SHMEM_CTX_NOSTORE, 4);
  VALUE(SHMEM_CTX_SESSION_BATCH, 1);
  VALUE(SHMEM_CTX_SESSION_TOTAL_OPS, 1);
  VALUE(SHMEM_THREAD_SINGLE, 0);
  VALUE(SHMEM_THREAD_FUNNELED, 1);
  VALUE(SHMEM_THREAD_SERIALIZED, 2);
  VALUE(SHMEM_THREAD_MULTIPLE, 3);
  VALUE(SHMEM_MALLOC_ATOMICS_REMOTE, 1);
  VALUE(SHMEM_MALLOC_SIGNAL_REMOTE, 2);
  VALUE(SHMEM_CMP_EQ, 0);
  VALUE(SHMEM_CMP_NE, 1);
  VALUE(SHMEM_CMP_GT, 2);
  VALUE(SHMEM_CMP_LE, 3);
  VALUE(SHMEM_CMP_LT, 4);
  VALUE(SHMEM_CMP_GE, 5);
  VALUE(SHMEM_SIGNAL_SET, 9);
  VALUE(SHMEM_SIGNAL_ADD, 10);
  VALUE(SHMEM_SYNC_VALUE, 0);
  VALUE(SHMEM_SYNC_SIZE, 16);
  VALUE(SHMEM_BARRIER_SYNC_SIZE, 16);
  VALUE(SHMEM_BCAST_SYNC_SIZE, 16);
  VALUE(SHMEM_COLLECT_SYNC_SIZE, 16);
  VALUE(SHMEM_REDUCE_SYNC_SIZE, 16);
  VALUE(SHMEM_ALLTOALL_SYNC_SIZE, 16);
  VALUE(SHMEM_ALLTOALLS_SYNC_SIZE, 16);
  VALUE(SHMEM_REDUCE_MIN_WRKDATA_SIZE, 1);
  VALUE(_SHMEM_MAX_NAME_LEN, 256);
  VALUE(_SHMEM_CMP_EQ, 0);
  VALUE(_SHMEM_CMP_NE, 1);
  VALUE(_SHMEM_CMP_GT, 2);
  VALUE(_SHMEM_CMP_LE, 3);
  VALUE(_SHMEM_CMP_LT, 4);
  VALUE(_SHMEM_CMP_GE, 5);
  VALUE(_SHMEM_SYNC_VALUE, 0);
  VALUE(_SHMEM_BARRIER_SYNC_SIZE, 16);
  VALUE(_SHMEM_BCAST_SYNC_SIZE, 16);
  VALUE(_SHMEM_COLLECT_SYNC_SIZE, 16);
  VALUE(_SHMEM_REDUCE_SYNC_SIZE, 16);
  VALUE(_SHMEM_REDUCE_MIN_WRKDATA_SIZE, 1);
  VALUE(NVSHMEM_MAX_NAME_LEN, 256);
  VALUE(NVSHMEM_TEAM_CONFIG_MASK_NUM_CONTEXTS, 1);
  VALUE(NVSHMEM_TEAM_CONFIG_MASK_UNIQUEID, 2);
  VALUE(SHMEMX_PLAN_INVALID, 0);
  VALUE(SHMEMX_SIGNAL_ROUND, 11);
  VALUE(SHMEMX_ALL_ROUNDS, -1);
  VALUE(SHMEMX_CALL_OK, 0);
  VALUE(SHMEMX_CALL_PENDING, -1);
  VALUE(SHMEMX_CALL_BUSY, -2);
  VALUE(SHMEMX_CALL_NOT_BOUND, -3);
  VALUE(SHMEMX_CALL_UNKNOWN_NAME, -4);
  VALUE(SHMEMX_CALL_WRONG_SIZE, -5);
  VALUE(SHMEMX_CALL_WRONG_MEMORY, -6);
  VALUE(SHMEMX_CALL_REGION_IN_USE, -7);
  VALUE(SHMEMX_CALL_NO_ROOM, -8);
  VALUE(SHMEMX_CALL_FAILED, -9);
  VALUE(SHMEMX_CALL_MAX_NAME, 63);
  VALUE(SHMEMX_CALL_ANY_SIZE, -1);
  VALUE(SHMEMX_CALL_FROM_KERNELS, 1);
  VALUE(NVSHMEMX_SUCCESS, 0);
  VALUE(NVSHMEMX_ERROR_INVALID_VALUE, 1);
  VALUE(NVSHMEMX_ERROR_OUT_OF_MEMORY, 2);
  VALUE(NVSHMEMX_ERROR_NOT_SUPPORTED, 3);
  VALUE(NVSHMEMX_ERROR_SYMMETRY, 4);
  VALUE(NVSHMEMX_ERROR_GPU_NOT_SELECTED, 5);
  VALUE(NVSHMEMX_ERROR_COLLECTIVE_LAUNCH_FAILED, 6);
  VALUE(NVSHMEMX_ERROR_INTERNAL, 7);
  VALUE(NVSHMEM_STATUS_NOT_INITIALIZED, 0);
  VALUE(NVSHMEM_STATUS_IS_BOOTSTRAPPED, 1);
  VALUE(NVSHMEM_STATUS_IS_INITIALIZED, 2);
  VALUE(NVSHMEM_STATUS_LIMITED_MPG, 3);
  VALUE(NVSHMEM_STATUS_FULL_MPG, 4);
  VALUE(NVSHMEM_STATUS_INVALID, 2147483647);
  VALUE(NVSHMEM_THREAD_SINGLE, 0);
  VALUE(NVSHMEM_THREAD_FUNNELED, 1);
  VALUE(NVSHMEM_THREAD_SERIALIZED, 2);
  VALUE(NVSHMEM_THREAD_MULTIPLE, 3);
  VALUE(NVSHMEM_CMP_EQ, 0);
  VALUE(NVSHMEM_CMP_NE, 1);
  VALUE(NVSHMEM_CMP_GT, 2);
  VALUE(NVSHMEM_CMP_LE, 3);
  VALUE(NVSHMEM_CMP_LT, 4);
  VALUE(NVSHMEM_CMP_GE, 5);
  VALUE(NVSHMEM_SIGNAL_SET, 9);
  VALUE(NVSHMEM_SIGNAL_ADD, 10);
  VALUE(NVSHMEM_TEAM_INVALID, -1);
  VALUE(NVSHMEM_TEAM_WORLD, 0);
  VALUE(NVSHMEM_TEAM_SHARED, 1);
  VALUE(NVSHMEMX_TEAM_NODE, 2);
  VALUE(NVSHMEMX_TEAM_SAME_MYPE_NODE, 3);
  VALUE(NVSHMEMX_QP_HOST, 0);
  VALUE(NVSHMEMX_QP_DEFAULT, 1);
  VALUE(NVSHMEMX_QP_ANY, 2147483647);
  VALUE(NVSHMEMX_QP_ALL, 2147483647);
  VALUE(NVSHMEM_PE_INVALID, -1);
  VALUE(NVSHMEMX_PE_ANY, 32768);
  VALUE(NVSHMEMX_PE_ALL, 32768);
  VALUE(NVSHMEMX_INIT_THREAD_PES, 1);
  VALUE(NVSHMEMX_INIT_WITH_MPI_COMM, 2);
  VALUE(NVSHMEMX_INIT_WITH_SHMEM, 4);
  VALUE(NVSHMEMX_INIT_WITH_UNIQUEID, 8);
}

TEST(versions_do_not_go_back) {
  EXPECT(100 * SHMEM_MAJOR_VERSION + SHMEM_MINOR_VERSION >= 106);
  EXPECT(100 * _SHMEM_MAJOR_VERSION + _SHMEM_MINOR_VERSION >= 106);
  EXPECT(100 * NVSHMEM_MAJOR_VERSION + NVSHMEM_MINOR_VERSION >= 103);
  EXPECT(10000 * NVSHMEM_VENDOR_MAJOR_VERSION + 100 * NVSHMEM_VENDOR_MINOR_VERSION + NVSHMEM_VENDOR_PATCH_VERSION >=
         30500);
  EXPECT(NVSHMEM_VENDOR_VERSION >= 30500);
  EXPECT(strstr(SHMEM_VENDOR_STRING, "kshmem") && strstr(_SHMEM_VENDOR_STRING, "kshmem"));
  EXPECT(strstr(NVSHMEM_VENDOR_STRING, "kshmem " KSHMEM_VERSION));
}

TEST(initializers_still_compile_and_name_no_job) {
  const nvshmem_team_config_t config = NVSHMEM_TEAM_CONFIG_INITIALIZER;
  const nvshmemx_uniqueid_t id = NVSHMEMX_UNIQUEID_INITIALIZER;
  const nvshmemx_uniqueid_args_t id_args = NVSHMEMX_UNIQUEID_ARGS_INITIALIZER;
  const nvshmemx_init_args_t args = NVSHMEMX_INIT_ARGS_INITIALIZER;
  const nvshmemx_init_attr_t attr = NVSHMEMX_INIT_ATTR_INITIALIZER;
  EXPECT(config.num_contexts == 0 && id.internal[0] == 0 && id_args.myrank == -1);
  EXPECT(args.cuda_device_id == -1 && attr.mpi_comm == NULL);
}

/* This is the call that the release's inline nvshmem_init makes. */
int main(int argc, char** argv) {
  EXPECT(kshmem_nvshmem_init("nvshmem_init", "0.1.0", 2, 0, NULL) == 0);
  test_run_cases(argc, argv);
  nvshmem_finalize();
  return 0;
}
