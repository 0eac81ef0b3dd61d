// The HIP runtime calls behind the launch helpers. Each returns null, or why it failed.
#pragma once

#include <hip/hip_runtime.h>

#include "../abi/types.hpp"
#ifdef KSHMEM_HIP_ON_NVIDIA
#include "cuda_shared_memory.hpp"
#endif

namespace kshmem {
namespace platform {

using Stream = hipStream_t;
constexpr const char* kName = "hip";

KSHMEM_LOCAL const char* reason(hipError_t status) {
  if (status == hipSuccess) return nullptr;
  (void)hipGetLastError();
  return hipGetErrorString(status);
}
#ifdef KSHMEM_HIP_ON_NVIDIA
KSHMEM_LOCAL const char* reason(cudaError_t status) { return reason(hipCUDAErrorTohipError(status)); }
#else
KSHMEM_LOCAL void allow_shared(const void* /*kernel*/, size_t /*dynamic_bytes*/) {}
#endif

KSHMEM_LOCAL const char* take_error() { return reason(hipGetLastError()); }

template <class... Parameters>
KSHMEM_LOCAL const char* launch(void (*kernel)(Parameters...), dim3 grid, dim3 block, size_t shared, Stream stream,
                                bool together, Parameters... arguments) {
  void* list[] = {const_cast<void*>(static_cast<const void*>(&arguments))..., nullptr};
  const void* entry = reinterpret_cast<const void*>(kernel);
  allow_shared(entry, shared);
  return reason(together ? hipLaunchCooperativeKernel(entry, grid, block, list, static_cast<u32>(shared), stream)
                         : hipLaunchKernel(entry, grid, block, list, shared, stream));
}
template <class Kernel>
KSHMEM_LOCAL const char* launch_packed(Kernel* kernel, dim3 grid, dim3 block, size_t shared, Stream stream,
                                       void** list) {
  return reason(hipLaunchCooperativeKernel(reinterpret_cast<const void*>(kernel), grid, block, list,
                                           static_cast<u32>(shared), stream));
}
KSHMEM_LOCAL const char* blocks_per_multiprocessor(int* blocks, const void* kernel, int threads, size_t shared) {
  allow_shared(kernel, shared);
  return reason(hipOccupancyMaxActiveBlocksPerMultiprocessor(blocks, kernel, threads, shared));
}
KSHMEM_LOCAL const char* synchronize(Stream stream) { return reason(hipStreamSynchronize(stream)); }
KSHMEM_LOCAL const char* create_stream(Stream* stream) {
  return reason(hipStreamCreateWithFlags(stream, hipStreamNonBlocking));
}
KSHMEM_LOCAL const char* destroy_stream(Stream stream) { return reason(hipStreamDestroy(stream)); }
KSHMEM_LOCAL const char* copy(void* to, const void* from, size_t bytes, Stream stream) {
  return reason(hipMemcpyAsync(to, from, bytes, hipMemcpyDefault, stream));
}
KSHMEM_LOCAL const char* allocate(void** memory, size_t bytes) { return reason(hipMalloc(memory, bytes)); }
KSHMEM_LOCAL const char* release(void* memory) { return reason(hipFree(memory)); }

}  // namespace platform
}  // namespace kshmem
