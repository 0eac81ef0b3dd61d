// CUDA gives a kernel more than 48 KiB of shared memory, static and dynamic together, only if it is asked beforehand.
#pragma once

#include <cuda_runtime.h>

#include "qualifiers.hpp"

namespace kshmem {
namespace platform {

// If that fails, the launch says why.
KSHMEM_LOCAL void allow_shared(const void* kernel, size_t dynamic_bytes) {
  if (dynamic_bytes == 0) return;
  cudaFuncAttributes known{};
  cudaError_t status = cudaFuncGetAttributes(&known, kernel);
  if (status == cudaSuccess && dynamic_bytes > static_cast<size_t>(known.maxDynamicSharedSizeBytes))
    status = cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, static_cast<int>(dynamic_bytes));
  if (status != cudaSuccess) (void)cudaGetLastError();
}

}  // namespace platform
}  // namespace kshmem
