/* Remote calls: one PE runs a named function, on its host or on its GPU, with another PE's inputs. */
#ifndef KSHMEM_REMOTE_H
#define KSHMEM_REMOTE_H

#include "added_types.h"
#include "forms.h"
#include "types.h"

/* Statuses. Those above 0 are a function's own. */
#define SHMEMX_CALL_OK 0
#define SHMEMX_CALL_PENDING (-1)
#define SHMEMX_CALL_BUSY (-2)
#define SHMEMX_CALL_NOT_BOUND (-3)
#define SHMEMX_CALL_UNKNOWN_NAME (-4)
#define SHMEMX_CALL_WRONG_SIZE (-5)
#define SHMEMX_CALL_WRONG_MEMORY (-6)
#define SHMEMX_CALL_REGION_IN_USE (-7)
#define SHMEMX_CALL_NO_ROOM (-8)
#define SHMEMX_CALL_FAILED (-9)

#define SHMEMX_CALL_MAX_NAME 63
/* In place of a size, when a function is registered. */
#define SHMEMX_CALL_ANY_SIZE (~(size_t)0)
/* An option of a binding: kernels may use it too. */
#define SHMEMX_CALL_FROM_KERNELS 1L

/* What a function is given. The regions are the serving PE's own. */
typedef struct {
  const void* input;
  size_t input_bytes;
  void* output;
  size_t output_bytes;
  shmemx_stream_t stream; /* to launch on; null for a host function */
  void* user;
  int caller;
} shmemx_call_request_t;
typedef int (*shmemx_call_function_t)(const shmemx_call_request_t* request);

/* A binding. It means the same on the host and in a kernel, so pass it by value. Its members are the library's. */
typedef struct {
  void* input;
  size_t input_bytes;
  uint64_t *bell, *reply;
  uint32_t serial;
  int pe, refusal;
} shmemx_call_t;

/* clang-format off */
#define KSHMEM_REMOTE_REGISTER(name, launches) \
  KSHMEM_MANAGE(void, name, \
                (const char* function_name, shmemx_call_function_t function, void* user, size_t input_bytes, \
                 size_t output_bytes), \
                (function_name, function, user, input_bytes, output_bytes, launches), register_function)

#define KSHMEM_REMOTE_CALLS \
  KSHMEM_ON_HOST(void, shmemx_call_init, (void), (), kshmem::calls::open_remote_calls(agent)) \
  KSHMEM_ON_HOST(void, shmemx_call_finalize, (void), (), kshmem::calls::close_remote_calls(agent)) \
  KSHMEM_REMOTE_REGISTER(shmemx_call_register, false) KSHMEM_REMOTE_REGISTER(shmemx_call_register_launch, true) \
  KSHMEM_MANAGE(int, shmemx_call_bind, \
                (shmemx_call_t* call, const char* function_name, void* input, size_t input_bytes, void* output, \
                 size_t output_bytes, long options, int pe), \
                (call, function_name, input, input_bytes, output, output_bytes, options, pe), bind_call) \
  KSHMEM_MANAGE(void, shmemx_call_unbind, (shmemx_call_t call), (call), unbind_call) \
  KSHMEM_MANAGE(const char*, shmemx_call_status_text, (int status), (status), status_text) \
  KSHMEM_SIMPLE(int, shmemx_call_invoke, (shmemx_call_t call), (call), invoke_call) \
  KSHMEM_SIMPLE(int, shmemx_call_test, (shmemx_call_t call), (call), test_call) \
  KSHMEM_SIMPLE(int, shmemx_call_wait, (shmemx_call_t call), (call), wait_call)

#define KSHMEM_REMOTE_KERNEL_CALLS \
  KSHMEM_GROUPS(int, shmemx_call_invoke, (shmemx_call_t call), kshmem::calls::invoke_call(agent, call)) \
  KSHMEM_GROUPS(int, shmemx_call_wait, (shmemx_call_t call), kshmem::calls::wait_call(agent, call))
/* clang-format on */

#endif
