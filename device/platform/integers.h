/* The standard integer types. NVRTC compiles only kernels, and has no system headers. */
#ifndef KSHMEM_INTEGERS_H
#define KSHMEM_INTEGERS_H

#ifdef __CUDACC_RTC__
typedef signed char int8_t;
typedef short int16_t;
typedef int int32_t;
typedef long int64_t;
typedef unsigned char uint8_t;
typedef unsigned short uint16_t;
typedef unsigned uint32_t;
typedef unsigned long uint64_t;
#else
#include <stddef.h>
#include <stdint.h>
#endif

#endif
