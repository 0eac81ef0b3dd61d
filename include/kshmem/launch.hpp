// Launches, streams and private GPU memory, spelt the same on every platform. A failure ends the job with its cause.
#pragma once

#include "device/platform/select.hpp"
#include "hooks.h"

namespace shmemx {

using Stream = kshmem::platform::Stream;

// The threads of a block, and its bytes of dynamic shared memory.
struct BlockShape {
  // NOLINTBEGIN(*-explicit-*): a launch takes a plain number or a dim3
  BlockShape(unsigned count, size_t shared = 0) : threads(count), shared_bytes(shared) {}
  BlockShape(dim3 shape, size_t shared = 0) : threads(shape), shared_bytes(shared) {}
  // NOLINTEND(*-explicit-*)
  dim3 threads;
  size_t shared_bytes;
};

namespace detail {
KSHMEM_LOCAL void check(const char* call, const char* error) {
  if (error != nullptr) kshmem_fail(call, error);
}
template <class Action>
KSHMEM_LOCAL void on_gpu(const char* call, Action action) {
  kshmem_use_gpu(call);
  check(call, action());
}
}  // namespace detail

template <class... Parameters, class... Arguments>
KSHMEM_LOCAL void launch(void (*kernel)(Parameters...), dim3 grid, BlockShape block, Stream stream,
                         Arguments... arguments) {
  detail::on_gpu("shmemx::launch", [&] {
    return kshmem::platform::launch<Parameters...>(kernel, grid, block.threads, block.shared_bytes, stream, false,
                                                   arguments...);
  });
}

// The most blocks of a kernel that can all run at once in this PE's share of its GPU.
template <class... Parameters>
KSHMEM_LOCAL unsigned resident_blocks(void (*kernel)(Parameters...), BlockShape block) {
  int each = 0;
  detail::on_gpu("shmemx::resident_blocks", [&] {
    const auto threads = static_cast<int>(block.threads.x * block.threads.y * block.threads.z);
    return kshmem::platform::blocks_per_multiprocessor(&each, reinterpret_cast<const void*>(kernel), threads,
                                                       block.shared_bytes);
  });
  return static_cast<unsigned>(each * kshmem_multiprocessors("shmemx::resident_blocks"));
}

// For kernels whose blocks wait for each other. A grid of 0 means as many blocks as fit.
template <class... Parameters, class... Arguments>
KSHMEM_LOCAL void launch_cooperative(void (*kernel)(Parameters...), dim3 grid, BlockShape block, Stream stream,
                                     Arguments... arguments) {
  const unsigned most = resident_blocks(kernel, block);
  if (grid.x == 0) grid = dim3(most);
  detail::on_gpu("shmemx::launch_cooperative", [&] {
    if (most == 0 || static_cast<unsigned long long>(grid.x) * grid.y * grid.z > most) {
      return "the grid does not fit this PE's share of the GPU; shmemx::resident_blocks gives the limit";
    }
    return kshmem::platform::launch<Parameters...>(kernel, grid, block.threads, block.shared_bytes, stream, true,
                                                   arguments...);
  });
}

KSHMEM_LOCAL void synchronize(Stream stream = nullptr) {
  detail::on_gpu("shmemx::synchronize", [&] { return kshmem::platform::synchronize(stream); });
}

// The stream does not wait for the default stream.
KSHMEM_LOCAL Stream create_stream() {
  Stream stream = nullptr;
  detail::on_gpu("shmemx::create_stream", [&] { return kshmem::platform::create_stream(&stream); });
  return stream;
}

KSHMEM_LOCAL void destroy_stream(Stream stream) {
  detail::on_gpu("shmemx::destroy_stream", [&] { return kshmem::platform::destroy_stream(stream); });
}

// GPU memory that is not symmetric.
KSHMEM_LOCAL void* malloc_private(size_t bytes) {
  void* memory = nullptr;
  detail::on_gpu("shmemx::malloc_private", [&] { return kshmem::platform::allocate(&memory, bytes); });
  return memory;
}

KSHMEM_LOCAL void free_private(void* memory) {
  detail::on_gpu("shmemx::free_private", [&] { return kshmem::platform::release(memory); });
}

// Between any two places of this PE, after the stream's earlier work. It is done when the call returns.
KSHMEM_LOCAL void copy(void* to, const void* from, size_t bytes, Stream stream = nullptr) {
  detail::on_gpu("shmemx::copy", [&] { return kshmem::platform::copy(to, from, bytes, stream); });
  synchronize(stream);
}

template <class T>
KSHMEM_DEVICE T* dynamic_shared() {
  return static_cast<T*>(kshmem::platform::dynamic_shared());
}

}  // namespace shmemx
