// The benchmarks are written in NVSHMEM's API, so that one source builds against either library: with
// -DKSHMEM_BENCH_NVSHMEM against NVSHMEM. This is all that differs, beside the rows of plans.hpp.
#pragma once

#include <nvshmem.h>
#include <nvshmemx.h>

#ifndef KSHMEM_BENCH_NVSHMEM

#include <shmemx.h>

namespace library {

constexpr const char* kName = SHMEM_VENDOR_STRING;
#ifdef KSHMEM_CPU_KERNELS
constexpr bool kEmulated = true;
#else
constexpr bool kEmulated = false;
#endif
using shmemx::copy;
using shmemx::create_stream;
using shmemx::launch;
using shmemx::Stream;
using shmemx::synchronize;
inline void start() { nvshmem_init(); }
__device__ inline void pause() { kshmem::platform::sleep(100); }
using shmemx::BlockShape;
using shmemx::dynamic_shared;

}  // namespace library

#else

#include <cstdio>
#include <cstdlib>

namespace library {

constexpr const char* kName = "NVSHMEM";
constexpr bool kEmulated = false;
using Stream = cudaStream_t;

inline void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  std::fprintf(stderr, "kshmem-bench: %s\n", cudaGetErrorString(status));
  std::exit(1);
}
inline void start() {
  nvshmem_init();
  int devices = 0;
  check(cudaGetDeviceCount(&devices));
  check(cudaSetDevice(nvshmem_team_my_pe(NVSHMEMX_TEAM_NODE) % devices));
}
__device__ inline void pause() { __nanosleep(100); }
inline Stream create_stream() {
  Stream stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  return stream;
}
inline void synchronize(Stream stream) { check(cudaStreamSynchronize(stream)); }
inline void copy(void* to, const void* from, size_t bytes, Stream stream) {
  check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream));
  synchronize(stream);
}
struct BlockShape {
  BlockShape(unsigned count, size_t shared = 0) : threads(count), shared_bytes(shared) {}  // NOLINT(*-explicit-*)
  unsigned threads;
  size_t shared_bytes;
};
template <class... Parameters, class... Arguments>
void launch(void (*kernel)(Parameters...), unsigned grid, BlockShape block, Stream stream, Arguments... arguments) {
  if (block.shared_bytes != 0)
    check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                               static_cast<int>(block.shared_bytes)));
  kernel<<<grid, block.threads, block.shared_bytes, stream>>>(arguments...);
  check(cudaGetLastError());
}
template <class T>
__device__ T* dynamic_shared() {
  extern __shared__ __align__(16) char shared[];
  return reinterpret_cast<T*>(shared);
}

}  // namespace library

#endif
