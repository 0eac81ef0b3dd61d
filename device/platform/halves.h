/* The 16-bit floating-point types of the public calls: the GPU compiler's own, and elsewhere their bits. */
#ifndef KSHMEM_HALVES_H
#define KSHMEM_HALVES_H

#if defined(__CUDACC__) || (defined(__cplusplus) && defined(KSHMEM_CUDA_HEADERS))
#include <cuda_bf16.h>
#include <cuda_fp16.h>
typedef __half shmemx_half;
typedef __nv_bfloat16 shmemx_bfloat16;
#elif defined(__HIP__)
#include <hip/hip_bfloat16.h>
#include <hip/hip_fp16.h>
typedef __half shmemx_half;
typedef hip_bfloat16 shmemx_bfloat16;
#else
typedef struct {
  unsigned short bits;
} shmemx_half;
typedef struct {
  unsigned short bits;
} shmemx_bfloat16;
#endif

#endif
