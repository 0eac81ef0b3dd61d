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
template <class... Parameters, class... Arguments>
void launch(void (*kernel)(Parameters...), unsigned grid, unsigned block, Stream stream, Arguments... arguments) {
  kernel<<<grid, block, 0, stream>>>(arguments...);
  check(cudaGetLastError());
}

}  // namespace library

#endif
