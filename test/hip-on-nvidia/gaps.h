// HIP 5.2's headers for NVIDIA's GPUs, with what they need of CUDA 13 and what kshmem's plug-in needs of them.
#pragma once
#pragma GCC system_header

#include <cuda.h>
#include <cuda_runtime.h>
#include <stdint.h>
#include <stdlib.h>

// CUDA has dropped or changed these. kshmem uses none of the calls that wrap them.
#define cudaMemAdvise(...) cudaErrorNotSupported
#define cudaMemPrefetchAsync(...) cudaErrorNotSupported
#define cudaBindTexture(...) cudaErrorNotSupported
#define cudaBindTexture2D(...) cudaErrorNotSupported
#define cudaUnbindTexture(...) cudaErrorNotSupported
#define cudaGetTextureAlignmentOffset(...) cudaErrorNotSupported
#define cudaLaunchCooperativeKernelMultiDevice(...) cudaErrorNotSupported
#define cudaBindTextureToArray(...) cudaErrorNotSupported
#define cudaGraphAddDependencies(...) cudaErrorNotSupported
#define cudaGraphRemoveDependencies(...) cudaErrorNotSupported
#define cudaGraphGetEdges(...) cudaErrorNotSupported
#define cudaGraphNodeGetDependencies(...) cudaErrorNotSupported
#define cudaGraphNodeGetDependentNodes(...) cudaErrorNotSupported
#define cudaStreamGetCaptureInfo_v2(...) cudaErrorNotSupported
#define cudaStreamUpdateCaptureDependencies(...) cudaErrorNotSupported
#define cudaDevAttrCooperativeMultiDeviceLaunch cudaDevAttrCooperativeLaunch
#undef cuCtxCreate
#define cuCtxCreate(...) CUDA_ERROR_NOT_SUPPORTED
template <class T, int Dimensions, cudaTextureReadMode Mode>
struct texture;
struct WiderProperties : cudaDeviceProp {
  int clockRate, memoryClockRate, computeMode, cooperativeMultiDeviceLaunch, kernelExecTimeoutEnabled;
};
#define cudaDeviceProp WiderProperties
#include <hip/hip_runtime.h>
#undef cudaDeviceProp

// HIP loads a file's kernels together. CUDA would load each at its first launch, and wait for running kernels to do so.
[[maybe_unused]] static const int loading_set = setenv("CUDA_MODULE_LOADING", "EAGER", 0);

// AMD's urgent streams have hardware queues of their own. Within one CUDA context, they would wait behind the program's
// kernels and for its locks. So the copier works within a second one, which lasts as long as the process.
class WithinSecondContext {
 public:
  explicit WithinSecondContext(int device) {
    static const CUcontext second = [device] {
      CUcontext made = nullptr;
      if (cuCtxCreate_v4(&made, nullptr, 0, device) != CUDA_SUCCESS || cuCtxPopCurrent(&made) != CUDA_SUCCESS) abort();
      return made;
    }();
    cuCtxPushCurrent(second);
  }
  WithinSecondContext(const WithinSecondContext&) = delete;
  WithinSecondContext& operator=(const WithinSecondContext&) = delete;
  ~WithinSecondContext() {
    CUcontext left = nullptr;
    cuCtxPopCurrent(&left);
  }
};

// The driver's calls need a context on their thread, which HIP's own would have made.
static inline void enter_context() {
  CUcontext current = nullptr;
  if (cuCtxGetCurrent(&current) == CUDA_SUCCESS && current != nullptr) return;
  int device = 0;
  if (cudaGetDevice(&device) == cudaSuccess) cudaSetDevice(device);
}
#define THROUGH_DRIVER(call) (enter_context(), hipCUResultTohipError(call))
#define DEVICE_POINTER(pointer) reinterpret_cast<CUdeviceptr>(pointer)

using hipMemGenericAllocationHandle_t = CUmemGenericAllocationHandle;
using hipMemAllocationType = CUmemAllocationType;
using hipMemAllocationProp = CUmemAllocationProp;
#define hipMemAccessDesc CUmemAccessDesc
#define requestedHandleType requestedHandleTypes
#define hipMemAllocationTypePinned CU_MEM_ALLOCATION_TYPE_PINNED
#define hipMemLocationTypeDevice CU_MEM_LOCATION_TYPE_DEVICE
#define hipMemHandleTypePosixFileDescriptor CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR
#define hipMemAccessFlagsProtReadWrite CU_MEM_ACCESS_FLAGS_PROT_READWRITE
#define hipMemoryTypeHost CU_MEMORYTYPE_HOST
#define hipMemoryTypeDevice CU_MEMORYTYPE_DEVICE

// All of NVIDIA's memory is as coherent as AMD's uncached kind, and is mapped as soundly as in ROCm 7.14.
static inline CUresult create_pinned(CUmemGenericAllocationHandle* handle, size_t bytes,
                                     CUmemAllocationProp properties) {
  properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  return cuMemCreate(handle, bytes, &properties, 0);
}
#define hipRuntimeGetVersion(version) (*(version) = 71400000, hipSuccess)
#define hipMemCreate(handle, bytes, properties, flags) THROUGH_DRIVER(create_pinned(handle, bytes, *(properties)))
#define hipMemRelease(handle) THROUGH_DRIVER(cuMemRelease(handle))
#define hipMemExportToShareableHandle(...) THROUGH_DRIVER(cuMemExportToShareableHandle(__VA_ARGS__))
#define hipMemImportFromShareableHandle(...) THROUGH_DRIVER(cuMemImportFromShareableHandle(__VA_ARGS__))
#define hipMemAddressReserve(range, bytes, alignment, wish, flags) \
  THROUGH_DRIVER(cuMemAddressReserve(reinterpret_cast<CUdeviceptr*>(range), bytes, alignment, 0, flags))
#define hipMemAddressFree(range, bytes) THROUGH_DRIVER(cuMemAddressFree(DEVICE_POINTER(range), bytes))
#define hipMemMap(at, ...) THROUGH_DRIVER(cuMemMap(DEVICE_POINTER(at), __VA_ARGS__))
#define hipMemUnmap(at, bytes) THROUGH_DRIVER(cuMemUnmap(DEVICE_POINTER(at), bytes))
#define hipMemSetAccess(at, ...) THROUGH_DRIVER(cuMemSetAccess(DEVICE_POINTER(at), __VA_ARGS__))
#define hipPointerGetAttribute(result, attribute, pointer) \
  THROUGH_DRIVER(cuPointerGetAttribute(result, attribute, DEVICE_POINTER(pointer)))
#define hipStreamWriteValue64(stream, word, ...) \
  THROUGH_DRIVER(cuStreamWriteValue64(stream, DEVICE_POINTER(word), __VA_ARGS__))
#define hipExtGetLinkTypeAndHopCount(one, other, link, hops) ((void)(link), (void)(hops), hipErrorNotSupported)
#define hipDeviceMallocFinegrained 1
static inline hipError_t hipExtMallocWithFlags(void**, size_t, unsigned) { return hipErrorNotSupported; }
