/* The headers that NVSHMEM's bring in, and that programs have come to count on. */
#ifndef KSHMEM_COMPAT_INCLUDES_H
#define KSHMEM_COMPAT_INCLUDES_H

#ifndef __CUDACC_RTC__
#include <assert.h>
#include <errno.h>
#include <float.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#ifdef __cplusplus
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <type_traits>
#endif

/* Under a plain host compiler too, if it finds them. */
#if !defined(__HIP__) && !defined(KSHMEM_CPU_KERNELS) && __has_include(<cuda_runtime.h>)
#define KSHMEM_CUDA_HEADERS 1
#include <cuda.h>
#include <cuda_runtime.h>
#endif

/* CUDA's C++ library refuses an older standard. */
#if defined(__NVCC__) && __cplusplus >= 201703L
#include <cooperative_groups.h>
#include <cuda_fp8.h>

#include <cuda/atomic>
#include <cuda/std/tuple>
#endif

#if defined(__cplusplus) && (defined(KSHMEM_CUDA_HEADERS) || defined(__HIP__) || defined(KSHMEM_CPU_KERNELS))
#define KSHMEM_CAN_LAUNCH 1
#endif
#endif

#endif
