// The tuples in which tiles have their shapes: CUDA's where it compiles kernels, and else the standard library's.
#pragma once

#if __cplusplus >= 201703L && !defined(__CUDACC__)
#include <tuple>
#define KSHMEM_HAS_TUPLES 1
namespace kshmem {
namespace tuples = ::std;
}  // namespace kshmem
#elif __cplusplus >= 201703L && __has_include(<cuda/std/tuple>)
#include <cuda/std/tuple>
#define KSHMEM_HAS_TUPLES 1
namespace kshmem {
namespace tuples = ::cuda::std;
}  // namespace kshmem
#endif
