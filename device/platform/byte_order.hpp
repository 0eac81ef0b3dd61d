// Reverses the bytes of a number, in kernels and on the host.
#pragma once

#include "qualifiers.hpp"

namespace kshmem {
namespace platform {

KSHMEM_SHARED unsigned reverse_bytes(unsigned bits) {
#ifdef __CUDA_ARCH__
  asm("prmt.b32 %0, %0, 0, 0x0123;" : "+r"(bits));  // nvcc has no builtin for it
  return bits;
#else
  return __builtin_bswap32(bits);
#endif
}

}  // namespace platform
}  // namespace kshmem
