/* The standard integer types. NVRTC has no system headers, so there they are spelt as its cuda/std headers do. */
#ifndef KSHMEM_INTEGERS_H
#define KSHMEM_INTEGERS_H

#ifdef __CUDACC_RTC__
typedef signed char int8_t;
typedef short int16_t;
typedef int int32_t;
typedef long long int64_t;
typedef unsigned char uint8_t;
typedef unsigned short uint16_t;
typedef unsigned uint32_t;
typedef unsigned long long uint64_t;
#define __builtin_memcpy memcpy
#else
#include <stddef.h>
#include <stdint.h>
#endif

#endif
