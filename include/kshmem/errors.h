/* Handlers by which a thread has bad arguments returned to it, and its waits interrupted. */
#ifndef KSHMEM_ERRORS_H
#define KSHMEM_ERRORS_H

#include "forms.h"

#define SHMEMX_ERROR_ARGUMENT 1    /* the call has done nothing */
#define SHMEMX_ERROR_RESOURCE 2    /* the same, for want of memory or of room for a team or a plan */
#define SHMEMX_ERROR_STATE 3       /* the same, since no such call can be made now */
#define SHMEMX_ERROR_INTERRUPTED 4 /* the interrupt handler has ended its wait */

/* A handler whose function is null is none. The texts are good until the function returns. */
typedef struct {
  void (*function)(int error, const char* call, const char* cause, void* user);
  void* user;
} shmemx_error_handler_t;

/* The function returns nonzero to end the wait. */
typedef struct {
  int (*function)(void* user);
  void* user;
} shmemx_interrupt_handler_t;

/* clang-format off */
#define KSHMEM_HANDLER_CALLS \
  KSHMEM_MANAGE(shmemx_error_handler_t, shmemx_set_error_handler, (shmemx_error_handler_t handler), (handler), \
                set_handler) \
  KSHMEM_MANAGE(shmemx_interrupt_handler_t, shmemx_set_interrupt_handler, (shmemx_interrupt_handler_t handler), \
                (handler), set_handler)
/* clang-format on */

#endif
