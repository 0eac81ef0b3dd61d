// The CUDA runtime calls behind the launch helpers, for any host compiler. Each returns null, or why it failed.
#pragma once

#include <cuda_runtime.h>

#include "cuda_shared_memory.hpp"
#include "qualifiers.hpp"

namespace kshmem {
namespace platform {

using Stream = cudaStream_t;
constexpr const char* kName = "cuda";

KSHMEM_LOCAL const char* reason(cudaError_t status) {
  if (status == cudaSuccess) return nullptr;
  (void)cudaGetLastError();
  return cudaGetErrorString(status);
}

KSHMEM_LOCAL const char* take_error() { return reason(cudaGetLastError()); }

template <class... Parameters>
KSHMEM_LOCAL const char* launch(void (*kernel)(Parameters...), dim3 grid, dim3 block, size_t shared, Stream stream,
                                bool together, Parameters... arguments) {
  void* list[] = {const_cast<void*>(static_cast<const void*>(&arguments))..., nullptr};
  const void* entry = reinterpret_cast<const void*>(kernel);
  allow_shared(entry, shared);
  return reason(together ? cudaLaunchCooperativeKernel(entry, grid, block, list, shared, stream)
                         : cudaLaunchKernel(entry, grid, block, list, shared, stream));
}
template <class Kernel>
KSHMEM_LOCAL const char* launch_packed(Kernel* kernel, dim3 grid, dim3 block, size_t shared, Stream stream,
                                       void** list) {
  return reason(cudaLaunchCooperativeKernel(reinterpret_cast<const void*>(kernel), grid, block, list, shared, stream));
}
#define KSHMEM_HAS_LAUNCH_CONFIG 1
// Cooperatively, unless the configuration says otherwise.
KSHMEM_LOCAL const char* launch_configured(cudaLaunchConfig_t config, const void* kernel, void** list) {
  constexpr unsigned kMost = 32;  // more than there are kinds
  if (config.numAttrs >= kMost) return "there are more launch attributes than kinds of them";
  cudaLaunchAttribute attributes[kMost] = {};
  bool stated = false;
  for (unsigned i = 0; i < config.numAttrs; ++i) {
    attributes[i] = config.attrs[i];
    stated = stated || attributes[i].id == cudaLaunchAttributeCooperative;
  }
  if (!stated) {
    attributes[config.numAttrs].id = cudaLaunchAttributeCooperative;
    attributes[config.numAttrs++].val.cooperative = 1;
  }
  config.attrs = attributes;
  return reason(cudaLaunchKernelExC(&config, kernel, list));
}
KSHMEM_LOCAL const char* blocks_per_multiprocessor(int* blocks, const void* kernel, int threads, size_t shared) {
  allow_shared(kernel, shared);
  return reason(cudaOccupancyMaxActiveBlocksPerMultiprocessor(blocks, kernel, threads, shared));
}
KSHMEM_LOCAL const char* synchronize(Stream stream) { return reason(cudaStreamSynchronize(stream)); }
KSHMEM_LOCAL const char* create_stream(Stream* stream) {
  return reason(cudaStreamCreateWithFlags(stream, cudaStreamNonBlocking));
}
KSHMEM_LOCAL const char* destroy_stream(Stream stream) { return reason(cudaStreamDestroy(stream)); }
KSHMEM_LOCAL const char* copy(void* to, const void* from, size_t bytes, Stream stream) {
  return reason(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream));
}
KSHMEM_LOCAL const char* allocate(void** memory, size_t bytes) { return reason(cudaMalloc(memory, bytes)); }
KSHMEM_LOCAL const char* release(void* memory) { return reason(cudaFree(memory)); }

}  // namespace platform
}  // namespace kshmem
