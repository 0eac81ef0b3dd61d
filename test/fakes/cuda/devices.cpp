// The fake CUDA driver's devices and contexts.
#include <cstring>

#include "device/platform/cpu_runtime.hpp"
#include "driver.hpp"

using namespace fake;

namespace {

[[gnu::destructor]] void report() {
  if (driver.device < 0) return;
  require(driver.reserved.empty() && driver.registered.empty() && driver.streams.empty() && driver.created.empty() &&
              driver.allocations == 0,
          "memory, a stream, a context or a handle was never given back");
  std::printf("fake CUDA: PE %d has had GPU %d\n", rank(), gpu_of(driver.device).index);
}

CUcontext primary_of(CUdevice device) { return &driver.primaries.try_emplace(device, device).first->second; }

}  // namespace

// For the tests' programs. The first does what cudaSetDevice would.
extern "C" [[gnu::visibility("default")]] void fake_gpu_choose(int device) {
  const std::lock_guard lock(driver.mutex);
  driver.started = true;
  contexts = {primary_of(device)};
}
extern "C" [[gnu::visibility("default")]] int fake_gpu_in_use() { return gpu_of(driver.device).index; }

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
CUresult cuGetErrorString(CUresult status, const char** reason) {
  switch (status) {
    case CUDA_ERROR_UNKNOWN: *reason = "as told"; break;
    case CUDA_ERROR_INVALID_DEVICE: *reason = "invalid device ordinal"; break;
    case CUDA_ERROR_NOT_PERMITTED: *reason = "operation not permitted"; break;
    case CUDA_ERROR_DEVICE_UNAVAILABLE: *reason = "CUDA-capable device(s) is/are busy or unavailable"; break;
    default: *reason = "operation not supported";
  }
  return CUDA_SUCCESS;
}

CUresult cuInit(unsigned flags) {
  require(flags == 0, "the flags must be 0");
  const std::lock_guard lock(driver.mutex);
  driver.started = true;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int* count) {
  ENTER();
  *count = visible_gpus();
  return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  ENTER();
  *device = ordinal;
  return is_visible(ordinal) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceGetName(char* name, int room, CUdevice /*device*/) {
  ENTER();
  std::snprintf(name, static_cast<std::size_t>(room), "a fake on the CPU%s", is_mig() ? " MIG 1g.10gb" : "");
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid_v2(CUuuid* uuid, CUdevice device) {
  ENTER();
  require(is_visible(device), "there is no such GPU");
  std::memcpy(uuid->bytes, uuid_of(gpu_of(device)).data(), sizeof(uuid->bytes));
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetPCIBusId(char* address, int room, CUdevice device) {
  ENTER();
  std::snprintf(address, static_cast<std::size_t>(room), "0000:c%x:00.0", is_mig() ? 0 : gpu_of(device).index);
  return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem(size_t* bytes, CUdevice /*device*/) {
  ENTER();
  *bytes = std::size_t{4} << 30;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  ENTER();
  require(is_visible(device), "there is no such GPU");
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: *value = kshmem_cpu_multiprocessors(); break;
    case CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WRITES_ORDERING: *value = CU_GPU_DIRECT_RDMA_WRITES_ORDERING_OWNER; break;
    case CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_FABRIC_SUPPORTED:  // as an H100 has it, in a rack or not
    case CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS:        // the CPU platform's private memory is such
    case CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM: *value = 1; break;
    case CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_MPS_ENABLED: *value = 0; break;
    default: require(false, "the fake knows no such attribute");
  }
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetP2PAttribute(int* value, CUdevice_P2PAttribute attribute, CUdevice from, CUdevice to) {
  ENTER();
  if (!is_visible(from) || !is_visible(to) || from == to) return CUDA_ERROR_INVALID_DEVICE;
  const bool atomics = attribute == CU_DEVICE_P2P_ATTRIBUTE_NATIVE_ATOMIC_SUPPORTED;
  require(atomics || attribute == CU_DEVICE_P2P_ATTRIBUTE_ACCESS_SUPPORTED, "the fake knows no such attribute");
  const Wire wire = wire_between(gpu_of(from), gpu_of(to));
  *value = wire == Wire::nvlink || (wire == Wire::pcie && !atomics) ? 1 : 0;
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  ENTER();
  uses(device);
  *context = primary_of(device);
  return CUDA_SUCCESS;
}

#if CUDA_VERSION >= 13000
CUresult cuCtxCreate(CUcontext* context, CUctxCreateParams* /*parameters*/, unsigned /*flags*/, CUdevice device) {
#else
CUresult cuCtxCreate(CUcontext* context, unsigned /*flags*/, CUdevice device) {
#endif
  ENTER();
  uses(device);
  if (setting("FAKE_CUDA_MODE") == "exclusive") return CUDA_ERROR_DEVICE_UNAVAILABLE;
  contexts.push_back(*context = *driver.created.insert(new CUctx_st{device}).first);
  return CUDA_SUCCESS;
}

CUresult cuCtxDestroy(CUcontext context) {
  ENTER();
  require(driver.created.erase(context) == 1, "that context is a primary one, or has been destroyed");
  for (const auto& [stream, owner] : driver.streams) require(owner != context, "a stream outlives its context");
  delete context;
  return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext* context) {
  ENTER();
  *context = current();
  return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
  ENTER();
  (contexts.empty() ? contexts.emplace_back() : contexts.back()) = context;
  return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context) {
  ENTER();
  contexts.push_back(context);
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext* context) {
  ENTER();
  require(!contexts.empty(), "the thread has no context");
  *context = current();
  contexts.pop_back();
  return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice* device) {
  ENTER();
  if (current() == nullptr) return CUDA_ERROR_INVALID_CONTEXT;
  *device = current()->device;
  return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize() {
  ENTER();
  needs_context();
  lock.unlock();
  kshmem_cpu_synchronize_all();
  return CUDA_SUCCESS;
}

// The fake has no modules, no NIC and no queues that can be armed.
CUresult cuModuleGetGlobal(CUdeviceptr*, size_t*, CUmodule, const char*) { return CUDA_ERROR_NOT_SUPPORTED; }
CUresult cuLibraryGetGlobal(CUdeviceptr*, size_t*, CUlibrary, const char*) { return CUDA_ERROR_NOT_SUPPORTED; }
CUresult cuFlushGPUDirectRDMAWrites(CUflushGPUDirectRDMAWritesTarget, CUflushGPUDirectRDMAWritesScope) {
  return CUDA_ERROR_NOT_SUPPORTED;
}
CUresult cuMemGetHandleForAddressRange(void*, CUdeviceptr, size_t, CUmemRangeHandleType, unsigned long long) {
  return CUDA_ERROR_NOT_SUPPORTED;
}
CUresult cuMemAlloc(CUdeviceptr*, size_t) { return CUDA_ERROR_NOT_SUPPORTED; }
CUresult cuMemFree(CUdeviceptr) { return CUDA_ERROR_NOT_SUPPORTED; }
CUresult cuStreamWaitValue64(CUstream, CUdeviceptr, cuuint64_t, unsigned) { return CUDA_ERROR_NOT_SUPPORTED; }
CUresult cuStreamBatchMemOp(CUstream, unsigned, CUstreamBatchMemOpParams*, unsigned) {
  return CUDA_ERROR_NOT_SUPPORTED;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
