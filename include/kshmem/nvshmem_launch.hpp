// NVSHMEM's collective launch. It is inline because only the program's own copy of the GPU runtime knows its kernels.
#pragma once

#include "device/platform/select.hpp"
#include "hooks.h"
#if defined(KSHMEM_CUDA_HEADERS) && !defined(KSHMEM_HAS_KERNELS)
#include "device/platform/cuda_launch.hpp"
#endif

namespace kshmem {

// How many blocks this PE can count on running at once. Returns null, or why it cannot tell.
KSHMEM_LOCAL const char* sure_grid(const char* call, const void* kernel, dim3 block, size_t shared, int* blocks) {
  kshmem_use_gpu(call);
  const auto threads = static_cast<int>(block.x * block.y * block.z);
  const char* problem = platform::blocks_per_multiprocessor(blocks, kernel, threads, shared);
  *blocks *= kshmem_multiprocessors(call);
  return problem;
}

KSHMEM_LOCAL int launch_status(const char* call, const char* problem) {
  if (problem != nullptr) kshmem_warn(call, problem);
  return problem == nullptr ? NVSHMEMX_SUCCESS : NVSHMEMX_ERROR_COLLECTIVE_LAUNCH_FAILED;
}

// A grid of 0 means as many blocks as fit. `launch(grid)` returns null, or why it failed.
template <class Launch>
KSHMEM_LOCAL int launch_collectively(const char* call, const void* kernel, dim3 grid, dim3 block, size_t shared,
                                     Launch launch) {
  kshmem_connect_gpu(call);
  int sure = 0;
  const char* problem = sure_grid(call, kernel, block, shared, &sure);
  if (problem != nullptr) return launch_status(call, problem);
  if (grid.x == 0 || grid.y == 0 || grid.z == 0) grid = dim3(static_cast<unsigned>(sure));
  problem = launch(grid);
  if (problem == nullptr && 1ULL * grid.x * grid.y * grid.z > static_cast<unsigned>(sure)) {
    kshmem_warn(call,
                "the grid is larger than what is sure to fit while other PEs share the GPU, and may never start; "
                "nvshmemx_collective_launch_query_gridsize gives a safe size");
  }
  return launch_status(call, problem);
}

}  // namespace kshmem

KSHMEM_LOCAL int nvshmemx_collective_launch_query_gridsize(const void* func, dim3 block, void** /*args*/, size_t shared,
                                                           int* gridsize) {
  const char* call = "nvshmemx_collective_launch_query_gridsize";
  return kshmem::launch_status(call, kshmem::sure_grid(call, func, block, shared, gridsize));
}

// The CPU platform needs the kernel with its type, and not cast to void*.
template <class Kernel>
KSHMEM_LOCAL int nvshmemx_collective_launch(Kernel* func, dim3 grid, dim3 block, void** args, size_t shared,
                                            kshmem::platform::Stream stream) {
  return kshmem::launch_collectively(
      "nvshmemx_collective_launch", reinterpret_cast<const void*>(func), grid, block, shared,
      [=](dim3 chosen) { return kshmem::platform::launch_packed(func, chosen, block, shared, stream, args); });
}

#ifdef KSHMEM_HAS_LAUNCH_CONFIG
typedef struct nvshmemx_collective_launch_attr {  // NOLINT(modernize-use-using): programs name the struct too
  cudaLaunchConfig_t cuda_config;
} nvshmemx_collective_launch_attr_t;

KSHMEM_LOCAL int nvshmemx_collective_launch_attr(const nvshmemx_collective_launch_attr_t* attr, const void* func,
                                                 void** args) {
  const char* call = "nvshmemx_collective_launch_attr";
  if (attr == nullptr) return kshmem_warn(call, "the attributes are NULL"), NVSHMEMX_ERROR_INVALID_VALUE;
  cudaLaunchConfig_t config = attr->cuda_config;
  return kshmem::launch_collectively(call, func, config.gridDim, config.blockDim, config.dynamicSmemBytes,
                                     [&](dim3 grid) {
                                       config.gridDim = grid;
                                       return kshmem::platform::launch_configured(config, func, args);
                                     });
}
#endif
