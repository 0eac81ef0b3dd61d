/* What each kind of name in forms.h becomes in a user's program. Host code always reaches the library's symbol, so
 * profiling tools see it. Definitions for kernels are templates only so that the unused ones cost no time to compile.
 */
#ifndef KSHMEM_SHIMS_H
#define KSHMEM_SHIMS_H

#ifdef __cplusplus
#include "device/platform/qualifiers.hpp"
#define KSHMEM_EXTERN extern "C"
#else
#define KSHMEM_EXTERN
#endif

/* clang-format off */
#ifdef KSHMEM_KERNELS_ONLY
#define KSHMEM_ON_HOST(...)
#else
#define KSHMEM_ON_HOST(R, name, params, ...) KSHMEM_EXTERN R name params;
#ifdef KSHMEM_HAS_KERNELS
#include "device/module.hpp"
#endif
#endif
#define KSHMEM_ON_STREAM KSHMEM_ON_HOST

#if defined(KSHMEM_DEVICE_PASS) || defined(KSHMEM_CPU_KERNELS)
#include "device/agent.hpp"
#include "device/calls.hpp"
#define KSHMEM_RUN(Group, name, ...) \
  const kshmem::device::Agent<kshmem::Group, (KSHMEM_PATHS)> agent{#name}; \
  return __VA_ARGS__;
#define KSHMEM_IN_GROUP(Group, R, name, params, ...) \
  template <int = (KSHMEM_PATHS)> KSHMEM_DEVICE R name params { KSHMEM_RUN(device::Group, name, __VA_ARGS__) }
#elif defined(KSHMEM_HAS_KERNELS)
#define KSHMEM_IN_GROUP(Group, R, name, params, ...) __device__ R name params;
#else
#define KSHMEM_IN_GROUP(...)
#endif

#if defined(KSHMEM_DEVICE_PASS)
#define KSHMEM_ANYWHERE(R, name, params, args, ...) \
  template <int = (KSHMEM_PATHS)> KSHMEM_SHARED R name params { KSHMEM_RUN(Thread, name, __VA_ARGS__) }
#elif defined(KSHMEM_CPU_KERNELS)
#define KSHMEM_ANYWHERE(R, name, params, args, ...) \
  R kshmem_exported_##name params __asm__(#name); \
  template <int = (KSHMEM_PATHS)> R name params { \
    if (!kshmem::platform::in_kernel()) return kshmem_exported_##name args; \
    KSHMEM_RUN(Thread, name, __VA_ARGS__) \
  }
#elif defined(KSHMEM_HAS_KERNELS)
#define KSHMEM_ANYWHERE(R, name, params, ...) extern "C" __host__ __device__ R name params;
#else
#define KSHMEM_ANYWHERE KSHMEM_ON_HOST
#endif
/* clang-format on */

#endif
