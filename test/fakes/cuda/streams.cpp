// The fake CUDA driver's streams, on which the CPU platform runs copies and the library's kernels.
#include <cuda_runtime_api.h>

#include <algorithm>
#include <atomic>
#include <cstring>

#include "driver.hpp"

// CUDA's own dim3 has the same layout.
#define dim3 CpuDim3
#include "device/platform/cpu_runtime.hpp"
#undef dim3
#include "src/gpu/kernels.hpp"

using namespace fake;

namespace {

thread_local CUstreamCaptureMode capture_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

kshmem_cpu_stream* emulated(CUstream stream) { return reinterpret_cast<kshmem_cpu_stream*>(stream); }

// One that the library has made, and may use in the current context.
kshmem_cpu_stream* own(CUstream stream) {
  needs_context();
  require(driver.streams.contains(stream), "the stream is the default one, or has been destroyed");
  require(driver.streams[stream] == current(), "the stream is of another context");
  return emulated(stream);
}

template <class Work>
void enqueue(CUstream stream, Work work) {
  kshmem_cpu_launch(
      1, 1, 0, own(stream), false, [](void* call) { (*static_cast<Work*>(call))(); },
      [](void* call) { delete static_cast<Work*>(call); }, new Work(work));
}

CUresult create_stream(CUstream* stream, unsigned flags) {
  needs_context();
  require(flags == CU_STREAM_NON_BLOCKING, "the stream would wait for the default one");
  driver.streams[*stream = reinterpret_cast<CUstream>(kshmem_cpu_stream_create())] = current();
  return CUDA_SUCCESS;
}

// With pageable memory the call returns only once the stream has run dry.
CUresult copy(std::unique_lock<std::mutex>& lock, void* to, const void* from, std::size_t bytes, CUstream stream) {
  bool pageable = false;
  for (const void* end : {static_cast<const void*>(to), from}) {
    require(!driver.reserved.hold(end, 1) || driver.mapped.hold(end, bytes), "GPU memory is not mapped there");
    pageable = pageable || !(driver.mapped.hold(end, bytes) || driver.registered.hold(end, bytes));
  }
  const std::string_view lost = setting("FAKE_CUDA_LOST");
  if (lost == "reads" && wire_to(from) == Wire::pcie) {
    enqueue(stream, [=] { std::memset(to, 0xff, bytes); });
  } else if (lost != "writes" || wire_to(to) != Wire::pcie) {
    kshmem_cpu_copy(to, from, bytes, own(stream));
  }
  lock.unlock();
  if (pageable) kshmem_cpu_synchronize(emulated(stream));
  return CUDA_SUCCESS;
}

template <class Word>
CUresult write_value(CUstream stream, CUdeviceptr word, Word value, unsigned flags) {
  const void* place = host_pointer(word);
  require(flags == 0 && word % sizeof(Word) == 0 &&
              (driver.registered.hold(place, sizeof(Word)) || driver.mapped.hold(place, sizeof(Word))),
          "the word is misaligned, or neither mapped nor registered");
  enqueue(stream, [=] { std::atomic_ref(*reinterpret_cast<Word*>(word)).store(value); });
  return CUDA_SUCCESS;
}

void require_on_gpu(CUdeviceptr pointer, std::size_t bytes) {
  require(driver.mapped.hold(host_pointer(pointer), bytes), "that is not GPU memory");
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
CUresult cuCtxGetStreamPriorityRange(int* least, int* greatest) {
  ENTER();
  needs_context();
  *least = 0;
  *greatest = -5;
  return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
  ENTER();
  return create_stream(stream, flags);
}

CUresult cuStreamCreateWithPriority(CUstream* stream, unsigned flags, int /*priority*/) {
  ENTER();
  return create_stream(stream, flags);
}

CUresult cuStreamDestroy(CUstream stream) {
  ENTER();
  require(driver.streams.erase(stream) == 1, "that is no stream");
  kshmem_cpu_stream_destroy(emulated(stream));
  return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream) {
  ENTER();
  lock.unlock();
  require(kshmem_cpu_synchronize(emulated(stream)) == nullptr, "that is no stream");
  return CUDA_SUCCESS;
}

CUresult cuStreamQuery(CUstream stream) {
  ENTER();
  require(capture_mode == CU_STREAM_CAPTURE_MODE_RELAXED, "that would spoil another thread's capture of a graph");
  return kshmem_cpu_is_idle(emulated(stream)) ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult cuStreamIsCapturing(CUstream /*stream*/, CUstreamCaptureStatus* status) {
  ENTER();
  *status = CU_STREAM_CAPTURE_STATUS_NONE;
  return CUDA_SUCCESS;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  std::swap(capture_mode, *mode);
  return CUDA_SUCCESS;
}

CUresult cuStreamWriteValue64(CUstream stream, CUdeviceptr word, cuuint64_t value, unsigned flags) {
  ENTER();
  return write_value(stream, word, value, flags);
}

CUresult cuStreamWriteValue32(CUstream stream, CUdeviceptr word, cuuint32_t value, unsigned flags) {
  ENTER();
  return write_value(stream, word, value, flags);
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  ENTER();
  return copy(lock, host_pointer(to), host_pointer(from), bytes, stream);
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t bytes, CUstream stream) {
  ENTER();
  require_on_gpu(to, bytes);
  return copy(lock, host_pointer(to), from, bytes, stream);
}

CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t bytes, CUstream stream) {
  ENTER();
  require_on_gpu(from, bytes);
  return copy(lock, to, host_pointer(from), bytes, stream);
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  ENTER();
  require_on_gpu(to, bytes);
  require_on_gpu(from, bytes);
  return copy(lock, host_pointer(to), host_pointer(from), bytes, stream);
}

CUresult cuMemcpy2DAsync(const CUDA_MEMCPY2D* rows, CUstream stream) {
  ENTER();
  require(rows->srcMemoryType == CU_MEMORYTYPE_HOST && rows->dstMemoryType == CU_MEMORYTYPE_DEVICE &&
              rows->srcPitch == rows->WidthInBytes && rows->dstPitch == rows->WidthInBytes && rows->WidthInBytes != 0,
          "the fake knows only rows without gaps, from the host");
  require_on_gpu(rows->dstDevice, rows->WidthInBytes * rows->Height);
  return copy(lock, host_pointer(rows->dstDevice), rows->srcHost, rows->WidthInBytes * rows->Height, stream);
}

CUresult cuMemsetD8Async(CUdeviceptr gpu, unsigned char value, size_t bytes, CUstream stream) {
  ENTER();
  require_on_gpu(gpu, bytes);
  enqueue(stream, [=] { std::memset(host_pointer(gpu), value, bytes); });
  return CUDA_SUCCESS;
}

// A function is the address of a kernel that was compiled for the CPU platform.
const char* cudaGetErrorString(cudaError_t /*status*/) { return "invalid device function"; }

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* entry) {
  attributes->ptxVersion = 90;
  return std::ranges::count(kshmem::kernels::entries(), entry) == 1 ? cudaSuccess : cudaErrorInvalidDeviceFunction;
}

cudaError_t cudaGetFuncBySymbol(cudaFunction_t* function, const void* entry) {
  *function = static_cast<cudaFunction_t>(const_cast<void*>(entry));
  return cudaSuccess;
}

CUresult cuLaunchKernel(CUfunction function, unsigned /*blocks*/, unsigned, unsigned, unsigned /*threads*/, unsigned,
                        unsigned, unsigned /*shared*/, CUstream stream, void** arguments, void** /*extra*/) {
  ENTER();
  using namespace kshmem;
  const char* problem = function == kernels::entries()[0]
                            ? kernels::launch_helper(*static_cast<Control**>(arguments[0]),
                                                     *static_cast<Pinned**>(arguments[1]), own(stream))
                            : kernels::launch_list(*static_cast<CopyList::Launch*>(arguments[0]), own(stream));
  return problem == nullptr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction function, void** arguments, void** /*extra*/) {
  ENTER();
  needs_context();
  const auto& op = *static_cast<const kshmem::StreamOp*>(arguments[0]);
  require(
      function == kshmem::kernels::entry_for(op) && config->gridDimX == op.blocks && config->blockDimX == op.threads,
      "the kernel or its shape is not the operation's");
  return kshmem::kernels::launch(op, config->hStream) == nullptr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
