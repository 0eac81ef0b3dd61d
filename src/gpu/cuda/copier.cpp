// The CUDA copier: a stream for each queue, in the private context if a proxy thread uses them.
#include <cuda_runtime_api.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "launcher.hpp"
#include "src/gpu/kernels.hpp"

namespace kshmem::cuda {
namespace {

// The driver sends a plain copy of up to this size through the compute queue. There it waits for a time slice, 2.4 ms
// on an H100 without MPS, if another context's kernel runs. A copy of several rows goes to a copy engine.
constexpr u64 kLargestQueuedCopy = 24 << 10;

using SharedStream = std::shared_ptr<OwnedStream::element_type>;

// The copier's kernels in the current context. Lists for each direction have a stream, and the helper shares the first.
struct Kernels {
  SharedStream streams[2] = {urgent_stream(), urgent_stream()};
  CUfunction helper = load_kernel(kernels::entries()[0]).function, list = load_kernel(kernels::entries()[1]).function;

  CUresult launch_helper(Control* control, Pinned* pinned) const {
    void* arguments[] = {static_cast<void*>(&control), static_cast<void*>(&pinned)};
    return cuLaunchKernel(helper, 1, 1, 1, kInboxRound, 1, 1, 0, streams[0].get(), arguments, nullptr);
  }
  CUresult launch_list(GpuCopier::Queue queue, CopyList::Launch launch) const {
    void* arguments[] = {&launch};
    return cuLaunchKernel(list, launch.blocks(), 1, 1, CopyList::kThreads, 1, 1, 0, streams[queue].get(), arguments,
                          nullptr);
  }
};

// A launch that fails here is like one that is late: its work is done in the private context.
struct InApplication {
  explicit InApplication(CUcontext context) : launcher(context) {}
  Kernels kernels;
  Launcher launcher;
};

class CudaCopier final : public GpuCopier {
 public:
  CudaCopier(CUdevice device, CUcontext context, CUcontext for_launches)
      : own_context_(context == nullptr ? make_context(device) : nullptr),
        context_(context == nullptr ? own_context_.get() : context) {
    if (for_launches != nullptr) {
      const Within within(for_launches);
      in_application_ = std::make_shared<InApplication>(for_launches);
    }
    const Within within(context_);
    kernels_ = std::make_shared<Kernels>();
    streams_ = {urgent_stream(), urgent_stream(), kernels_->streams[0]};
    check(cuDeviceGetAttribute(&ordering_, CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WRITES_ORDERING, device),
          "cuDeviceGetAttribute");
  }

  CudaCopier(const CudaCopier& elder, bool own_queues)
      : own_context_(elder.own_context_),
        context_(elder.context_),
        streams_(elder.streams_),
        kernels_(elder.kernels_),
        in_application_(elder.in_application_),
        ordering_(elder.ordering_) {
    if (!own_queues) return;
    const Within within(context_);
    for (const Queue queue : {kInward, kOutward}) streams_[queue] = urgent_stream();
  }

  std::unique_ptr<GpuCopier> sibling(bool own_queues) const override {
    return std::make_unique<CudaCopier>(*this, own_queues);
  }

  void write(void* gpu, const void* pinned, u64 bytes) override {
    const Within within(context_);
    if (bytes > kLargestQueuedCopy || bytes == 1) {
      return check(cuMemcpyHtoDAsync(device_pointer(gpu), pinned, bytes, streams_[kInward].get()), "cuMemcpyHtoDAsync");
    }
    // Somebody may be waiting on a word, so rows split none where that can be avoided, and no byte is written twice.
    const u64 word = std::min<u64>(bytes & -bytes, 8), words = bytes / word;
    const u64 odd = words % 2 != 0 && words > 1 ? 3 * word : 0;
    if (bytes > odd) write_rows(gpu, pinned, 0, 2, (bytes - odd) / 2);
    if (odd != 0) write_rows(gpu, pinned, bytes - odd, 3, word);
  }

  // Other memory may be managed, or another context's, and a stream's writes of values take neither.
  void write_to_heap(void* gpu, const void* pinned, u64 bytes) override {
    if (bytes < 4 || !is_word(address_bits(gpu), bytes)) return write(gpu, pinned, bytes);
    const Within within(context_);
    u64 value = 0;
    std::memcpy(&value, pinned, bytes);
    CUstream stream = streams_[kInward].get();
    check(bytes == 8 ? cuStreamWriteValue64(stream, device_pointer(gpu), value, 0)
                     : cuStreamWriteValue32(stream, device_pointer(gpu), static_cast<u32>(value), 0),
          "cuStreamWriteValue");
  }

  void copy(void* gpu, const void* other_gpu, u64 bytes) override {
    const Within within(context_);
    check(cuMemcpyAsync(device_pointer(gpu), device_pointer(other_gpu), bytes, streams_[kInward].get()),
          "cuMemcpyAsync");
  }

  void read(void* pinned, const void* gpu, u64 bytes) override {
    const Within within(context_);
    check(cuMemcpyDtoHAsync(pinned, device_pointer(gpu), bytes, streams_[kOutward].get()), "cuMemcpyDtoHAsync");
  }

  void serve_inbox(Control* control, Pinned* pinned) override {
    const Within within(context_);
    check(kernels_->launch_helper(control, pinned), "launching the kernel that serves the inbox");
  }

  bool serve_inbox_promptly(Control* control, Pinned* pinned, u64* done, u64 value) override {
    if (!in_application_) return false;
    in_application_->launcher.add([=, kernels = &in_application_->kernels] {
      if (kernels->launch_helper(control, pinned) == CUDA_SUCCESS)
        cuStreamWriteValue64(kernels->streams[0].get(), device_pointer(done), value, 0);
    });
    return true;
  }

  void launch_list(Queue queue, CopyList::Launch launch) override {
    if (in_application_)
      return in_application_->launcher.add(
          [=, kernels = &in_application_->kernels] { kernels->launch_list(queue, launch); });
    const Within within(context_);
    check(kernels_->launch_list(queue, launch), "launching the kernel that copies records");
  }

  void mark(Queue queue, u64* pinned_word, u64 value) override {
    const Within within(context_);
    check(cuStreamWriteValue64(streams_[queue].get(), device_pointer(pinned_word), value, 0), "cuStreamWriteValue64");
  }

  void poll() override {
    if (++polls_ % 4096 != 0) return;
    const Within within(context_);
    for (const SharedStream& stream : streams_) {
      const CUresult status = query(stream.get());
      if (status != CUDA_ERROR_NOT_READY) check(status, "a copy to or from GPU memory");
    }
  }

  void admit_network_writes() override {
    if (ordering_ >= CU_GPU_DIRECT_RDMA_WRITES_ORDERING_OWNER) return;
    const Within within(context_);
    check(cuFlushGPUDirectRDMAWrites(CU_FLUSH_GPU_DIRECT_RDMA_WRITES_TARGET_CURRENT_CTX,
                                     CU_FLUSH_GPU_DIRECT_RDMA_WRITES_TO_OWNER),
          "cuFlushGPUDirectRDMAWrites");
  }

 private:
  void write_rows(void* gpu, const void* pinned, u64 offset, u64 count, u64 width) {
    CUDA_MEMCPY2D rows{};  // NOLINT(*invalid-enum-default-initialization)
    rows.srcMemoryType = CU_MEMORYTYPE_HOST;
    rows.srcHost = static_cast<const char*>(pinned) + offset;
    rows.dstMemoryType = CU_MEMORYTYPE_DEVICE;
    rows.dstDevice = device_pointer(gpu) + offset;
    rows.srcPitch = rows.dstPitch = rows.WidthInBytes = width;
    rows.Height = count;
    check(cuMemcpy2DAsync(&rows, streams_[kInward].get()), "cuMemcpy2DAsync");
  }

  std::shared_ptr<OwnedContext::element_type> own_context_;
  CUcontext context_;
  std::array<SharedStream, kQueues> streams_;
  std::shared_ptr<Kernels> kernels_;
  std::shared_ptr<InApplication> in_application_;  // null where the private context is as prompt
  int ordering_ = 0;
  unsigned polls_ = 0;
};

}  // namespace

OwnedContext make_context(CUdevice device) {
  CUcontext context = nullptr;
#if CUDA_VERSION >= 13000
  check(cuCtxCreate(&context, nullptr, 0, device), "cuCtxCreate");
#else
  check(cuCtxCreate(&context, 0, device), "cuCtxCreate");
#endif
  OwnedContext owned(context);
  check(cuCtxPopCurrent(&context), "cuCtxPopCurrent");
  return owned;
}

OwnedStream urgent_stream() {
  int least = 0, greatest = 0;
  check(cuCtxGetStreamPriorityRange(&least, &greatest), "cuCtxGetStreamPriorityRange");
  CUstream stream = nullptr;
  check(cuStreamCreateWithPriority(&stream, CU_STREAM_NON_BLOCKING, greatest), "cuStreamCreateWithPriority");
  return OwnedStream(stream);
}

Kernel load_kernel(const void* entry) {
  cudaFuncAttributes attributes{};
  cudaFunction_t function = nullptr;
  cudaError_t status = cudaFuncGetAttributes(&attributes, entry);
  if (status == cudaSuccess) status = cudaGetFuncBySymbol(&function, entry);
  if (status == cudaSuccess) return {function, attributes.ptxVersion >= 90};
  throw Error("cannot load kshmem's kernels: ", cudaGetErrorString(status),
              "; configure with CUDA_ARCH set to this GPU's");
}

std::unique_ptr<GpuCopier> make_copier(CUdevice device, CUcontext context, CUcontext for_launches) {
  return std::make_unique<CudaCopier>(device, context, for_launches);
}

}  // namespace kshmem::cuda
