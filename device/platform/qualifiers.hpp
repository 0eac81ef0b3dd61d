// Tells which platform is being compiled for, and how it spells the qualifiers of device functions.
//   KSHMEM_DEVICE  a function of the device library, always inlined
//   KSHMEM_APART   one that is kept out of line. If a put or a wait can call it, lean.hpp must lead to it.
//   KSHMEM_SLOW    a slow path, out of line where that is free. With -rdc, nested calls follow an ABI that spreads each
//                  level over new registers, so there it is inlined.
//   KSHMEM_SHARED  one that host code calls too
//   KSHMEM_LOCAL   a host function that each shared library keeps to itself. Each has its own copy of the CUDA runtime,
//                  which knows only that library's kernels.
#pragma once

#if defined(__CUDACC__)
#define KSHMEM_PLATFORM_HEADER "cuda.hpp"
#define KSHMEM_COMPILER_IS_GPU 1
#elif defined(__HIP__)
#define KSHMEM_PLATFORM_HEADER "hip.hpp"
#define KSHMEM_COMPILER_IS_GPU 1
#elif defined(KSHMEM_CPU_KERNELS)
#define KSHMEM_PLATFORM_HEADER "cpu.hpp"
#else
#define KSHMEM_PLATFORM_HEADER "host.hpp"
#endif

#if defined(KSHMEM_COMPILER_IS_GPU) || defined(KSHMEM_CPU_KERNELS)
#define KSHMEM_HAS_KERNELS 1
#endif

#ifdef KSHMEM_COMPILER_IS_GPU
#define KSHMEM_DEVICE __attribute__((device, always_inline)) inline
#define KSHMEM_APART __attribute__((device, noinline, unused)) static
#define KSHMEM_SHARED __attribute__((host, device, always_inline)) inline
#else
#define KSHMEM_DEVICE inline
#define KSHMEM_APART inline
#define KSHMEM_SHARED inline
#endif

// A program may define KSHMEM_PATHS as some of these, to leave the other paths' code out of a file's kernels.
#define KSHMEM_PATH_DIRECT 1
#define KSHMEM_PATH_PROXY 2
#define KSHMEM_PATH_TRIGGERED 4
#define KSHMEM_PATH_GDA 8
#define KSHMEM_PATH_TMA 16
#ifndef KSHMEM_PATHS
#define KSHMEM_PATHS \
  (KSHMEM_PATH_DIRECT | KSHMEM_PATH_PROXY | KSHMEM_PATH_TRIGGERED | KSHMEM_PATH_GDA | KSHMEM_PATH_TMA)
#endif

#define KSHMEM_LOCAL __attribute__((unused)) static inline

// KSHMEM_AT is offsetof, which NVRTC lacks.
#ifdef __CUDACC_RTC__
#define KSHMEM_KERNELS_ONLY 1
#define KSHMEM_HIDDEN
#define KSHMEM_AT(type, field) ((kshmem::u64)__INTADDR__(&((type*)0)->field))
#else
#define KSHMEM_AT(type, field) __builtin_offsetof(type, field)
#define KSHMEM_HIDDEN __attribute__((visibility("hidden")))
#endif

#ifdef __CUDACC_RDC__
#define KSHMEM_SLOW KSHMEM_DEVICE
#define KSHMEM_APART_IF_RDC KSHMEM_APART
#define KSHMEM_COPY_IF_RDC(Type) Type
#else
#define KSHMEM_SLOW KSHMEM_APART
#define KSHMEM_APART_IF_RDC KSHMEM_DEVICE
#define KSHMEM_COPY_IF_RDC(Type) const Type&
#endif

// See lean.hpp.
#if defined(__CUDACC_RDC__) && defined(__maxnreg__) && !defined(KSHMEM_DEEP_COPIES)
#define KSHMEM_LEAN 1
#endif

// Hides a pointer's or an int's value from the optimizer. What a call computes from it then stays in the call. Else it
// is moved out of the caller's loop, and holds registers for as long as that runs.
#ifdef __CUDA_ARCH__
#define KSHMEM_OPAQUE_POINTER(pointer) asm volatile("" : "+l"(pointer))
#define KSHMEM_OPAQUE_INT(number) asm volatile("" : "+r"(number))
#else
#define KSHMEM_OPAQUE_POINTER(pointer) (void)(pointer)
#define KSHMEM_OPAQUE_INT(number) (void)(number)
#endif

#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__)
#define KSHMEM_DEVICE_PASS 1
#define KSHMEM_UNROLL _Pragma("unroll")
#define KSHMEM_NO_UNROLL _Pragma("unroll 1")
#else
#define KSHMEM_UNROLL
#define KSHMEM_NO_UNROLL
#endif
