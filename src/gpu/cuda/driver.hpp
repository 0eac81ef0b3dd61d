// Error checks and owners for the CUDA driver's objects.
#pragma once

#include <cuda.h>

#include <memory>
#include <type_traits>

#include "src/gpu/gpu.hpp"
#include "src/support/error.hpp"

namespace kshmem::cuda {

inline void check(CUresult status, const char* call) {
  if (status == CUDA_SUCCESS) return;
  const char* reason = "unknown error";
  cuGetErrorString(status, &reason);
  throw Error(call, " failed: ", reason);
}

inline CUdeviceptr device_pointer(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }

// Makes a context current for a while, and leaves the thread as it was.
class Within {
 public:
  explicit Within(CUcontext context) noexcept : pushed_(cuCtxPushCurrent(context) == CUDA_SUCCESS) {}
  Within(const Within&) = delete;
  Within& operator=(const Within&) = delete;
  ~Within() {
    if (CUcontext popped = nullptr; pushed_) cuCtxPopCurrent(&popped);
  }

 private:
  bool pushed_;  // if not, the next call reports why
};

// In the default mode, a query would spoil the capture of a graph by any thread.
inline CUresult query(CUstream stream) {
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
  cuThreadExchangeStreamCaptureMode(&mode);
  const CUresult status = cuStreamQuery(stream);
  cuThreadExchangeStreamCaptureMode(&mode);
  return status;
}

struct Destroy {
  void operator()(CUstream stream) const {
    cuStreamSynchronize(stream);
    cuStreamDestroy(stream);
  }
  void operator()(CUcontext context) const { cuCtxDestroy(context); }
};
using OwnedStream = std::unique_ptr<std::remove_pointer_t<CUstream>, Destroy>;
using OwnedContext = std::unique_ptr<std::remove_pointer_t<CUcontext>, Destroy>;

struct Allocation {
  CUmemGenericAllocationHandle handle = 0;
  Allocation() = default;
  Allocation(const Allocation&) = delete;
  Allocation& operator=(const Allocation&) = delete;
  // A mapping keeps the memory alive.
  ~Allocation() {
    if (handle != 0) cuMemRelease(handle);
  }

  void map(char* at, u64 bytes, CUdevice device) const {
    check(cuMemMap(device_pointer(at), bytes, 0, handle, 0), "cuMemMap");
    const CUmemAccessDesc access{{CU_MEM_LOCATION_TYPE_DEVICE, device}, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    const CUresult status = cuMemSetAccess(device_pointer(at), bytes, &access, 1);
    if (status != CUDA_SUCCESS) cuMemUnmap(device_pointer(at), bytes);
    check(status, "cuMemSetAccess");
  }
};

// It leaves the thread's current context as it was.
OwnedContext make_context(CUdevice device);

// In the current context. It goes ahead of the application's streams, and waits for none of them.
OwnedStream urgent_stream();

struct Kernel {
  CUfunction function;
  bool is_for_sm90;  // or later, so it has the wait for the kernel before it
};

// Into the current context.
Kernel load_kernel(const void* entry);

// With a null context, it makes one of its own. If `for_launches` is not null, kernels go there first.
std::unique_ptr<GpuCopier> make_copier(CUdevice device, CUcontext context, CUcontext for_launches);

std::unique_ptr<Queues> make_queues(CUdevice device);

}  // namespace kshmem::cuda
