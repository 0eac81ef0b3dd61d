// The CUDA plug-in: a GPU in the application's context, with its heap made of virtual memory mappings.
#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <map>

#include "links.hpp"
#include "src/gpu/kernels.hpp"

namespace kshmem::cuda {
namespace {

// The least that a process got of its share, with 2 to 16 of them filling an H100 at once, was 62%.
constexpr double kSureShare = 0.6;

class CudaStream final : public WorkStream {
 public:
  explicit CudaStream(CUcontext context) : context_(context) {
    const Within within(context);
    CUstream stream = nullptr;
    check(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING), "cuStreamCreate");
    stream_.reset(stream);
  }

  void* handle() const override { return stream_.get(); }
  bool idle() override {
    const Within within(context_);
    const CUresult status = query(stream_.get());
    if (status != CUDA_ERROR_NOT_READY) check(status, "a kernel");
    return status == CUDA_SUCCESS;
  }

 private:
  CUcontext context_;
  OwnedStream stream_;
};

class CudaGpu final : public Gpu {
 public:
  // The primary context is never released: the application may go on using it after finalize.
  explicit CudaGpu(int ordinal) {
    check(cuDeviceGet(&device_, ordinal), "cuDeviceGet");
    check(cuCtxGetCurrent(&context_), "cuCtxGetCurrent");
    if (context_ == nullptr) check(cuDevicePrimaryCtxRetain(&context_, device_), "cuDevicePrimaryCtxRetain");
    check(cuCtxSetCurrent(context_), "cuCtxSetCurrent");
    if (attribute(CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED) == 0) {
      throw Error("this GPU or its driver lacks virtual memory management");
    }
    stream_ = urgent_stream();
    for (const void* entry : kernels::entries()) kernels_[entry] = load_kernel(entry);
  }

  Facts facts() const override {
    char name[128] = {};
    check(cuDeviceGetName(name, sizeof(name) - 1, device_), "cuDeviceGetName");
    const std::string uuid = uuid_of(device_);
    return {text(name, under_mps() ? ", under MPS" : ""),
            uuid,
            !under_mps(),
            DeviceMemory::Kind::cuda,
            device_,
            attribute(CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WRITES_ORDERING) >= CU_GPU_DIRECT_RDMA_WRITES_ORDERING_OWNER};
  }

  Link link_to(const std::string& identity) const override { return link_between(device_, identity); }
  std::string fabric() const override { return fabric_of(device_); }

  // A GPU offers fabric handles whether or not this process may have any.
  void use_fabric(bool on) override {
    in_fabric_ = false;
    if (!on) return;
    const Within within(context_);
    const std::string problem = attempt([&] {
      constexpr u64 kSmallest = 2 << 20;
      Allocation trial;
      allocate(trial, kSmallest, true);
      fabric_handle(trial);
    });
    if (!problem.empty())
      throw Error(problem, ". Cure: run nvidia-imex on the nodes, and give the job an IMEX channel");
    in_fabric_ = true;
  }

  // Under MPS the driver's count is already this process's share, but the shares may add up to more than the whole.
  // Nor is a share reserved: multiprocessors go to whoever comes first, in groups, and the last may find fewer.
  int multiprocessors(int sharers) const override {
    const int count = attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
    if (!under_mps() || sharers == 1) return count;
    const char* given = std::getenv("CUDA_MPS_ACTIVE_THREAD_PERCENTAGE");
    const double claimed = std::clamp(given != nullptr ? std::strtod(given, nullptr) : 100, 1.0, 100.0) * sharers;
    return std::max(1, static_cast<int>(count * std::min(1.0, 100 / claimed) * kSureShare));
  }

  std::shared_ptr<void> enter_briefly() const override { return std::make_shared<Within>(context_); }

  void enter() override {
    CUcontext current = nullptr;
    check(cuCtxGetCurrent(&current), "cuCtxGetCurrent");
    if (current != context_) check(cuCtxSetCurrent(context_), "cuCtxSetCurrent");
  }

  void synchronize() override {
    const Within within(context_);
    const CUresult status = cuCtxSynchronize();
    if (status != CUDA_ERROR_DEINITIALIZED) check(status, "waiting for this PE's kernels");
  }

  void synchronize(void* stream) override {
    const Within within(context_);
    check(cuStreamSynchronize(static_cast<CUstream>(stream)), "waiting for the stream");
  }

  // A query would spoil the capture of a stream that blocks with it.
  bool default_stream_is_busy() override {
    const Within within(context_);
    CUstreamCaptureStatus capture{};
    return cuStreamIsCapturing(nullptr, &capture) == CUDA_SUCCESS && query(nullptr) == CUDA_ERROR_NOT_READY;
  }

  u64 capacity() const override {
    std::size_t bytes = 0;
    check(cuDeviceTotalMem(&bytes, device_), "cuDeviceTotalMem");
    return bytes;
  }

  u64 available() const override {
    const Within within(context_);
    std::size_t free = 0, total = 0;
    check(cuMemGetInfo(&free, &total), "cuMemGetInfo");
    return free;
  }

  char* reserve(u64 bytes) override {
    const Within within(context_);
    CUdeviceptr range = 0;
    check(cuMemAddressReserve(&range, bytes, 0, 0, 0), "cuMemAddressReserve");
    return reinterpret_cast<char*>(range);
  }

  void release(char* range, u64 bytes) noexcept override {
    const Within within(context_);
    cuMemAddressFree(device_pointer(range), bytes);
  }

  Descriptor create(char* at, u64 bytes) override {
    const Within within(context_);
    Allocation allocation;
    allocate(allocation, bytes, in_fabric_);
    return map_and_export(at, bytes, allocation);
  }

  Descriptor adopt(char* at, u64 bytes, void* memory) override {
    const Within within(context_);
    Allocation allocation;
    if (cuMemRetainAllocationHandle(&allocation.handle, memory) != CUDA_SUCCESS) {
      throw Error("the memory at ", memory, " is not from cuMemCreate");
    }
    CUdeviceptr start = 0;
    std::size_t size = 0;
    check(cuMemGetAddressRange(&start, &size, device_pointer(memory)), "cuMemGetAddressRange");
    if (start != device_pointer(memory) || size < bytes)
      throw Error("the buffer must be one allocation, from its start");
    return map_and_export(at, bytes, allocation);
  }

  void attach(char* at, u64 bytes, int fd) override {
    const Within within(context_);
    Allocation allocation;
    check(cuMemImportFromShareableHandle(&allocation.handle, reinterpret_cast<void*>(static_cast<std::intptr_t>(fd)),
                                         CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR),
          "cuMemImportFromShareableHandle");
    allocation.map(at, bytes, device_);
  }

  std::string export_handle(char* at) override {
    const Within within(context_);
    Allocation allocation;
    check(cuMemRetainAllocationHandle(&allocation.handle, at), "cuMemRetainAllocationHandle");
    return fabric_handle(allocation);
  }

  void attach_by_handle(char* at, u64 bytes, const std::string& given) override {
    const Within within(context_);
    CUmemFabricHandle handle{};
    std::memcpy(&handle, given.data(), std::min(given.size(), sizeof(handle)));
    Allocation allocation;
    check(cuMemImportFromShareableHandle(&allocation.handle, &handle, CU_MEM_HANDLE_TYPE_FABRIC),
          "importing a fabric handle, which needs nvidia-imex and the same IMEX channel on both nodes,");
    allocation.map(at, bytes, device_);
  }

  void detach(char* at, u64 bytes) noexcept override {
    const Within within(context_);
    cuMemUnmap(device_pointer(at), bytes);
  }

  void pin(void* memory, u64 bytes) override {
    const Within within(context_);
    if (attribute(CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM) == 0) {
      throw Error("this GPU cannot address pinned memory by its host pointers");
    }
    check(cuMemHostRegister(memory, bytes, CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP),
          "cuMemHostRegister");
  }

  void unpin(void* memory) noexcept override {
    const Within within(context_);
    cuMemHostUnregister(memory);
  }

  Memory classify(const void* pointer) const override {
    unsigned type = 0;
    CUpointer_attribute asked = CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
    void* answer = &type;
    check(cuPointerGetAttributes(1, &asked, &answer, device_pointer(pointer)), "cuPointerGetAttributes");
    if (type == CU_MEMORYTYPE_DEVICE) return Memory::device;
    return type == CU_MEMORYTYPE_HOST || attribute(CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS) != 0 ? Memory::pinned
                                                                                                    : Memory::pageable;
  }

  Descriptor export_dmabuf(char* chunk, u64 bytes) const override {
    const Within within(context_);
    int fd = -1;
    const CUresult status =
        cuMemGetHandleForAddressRange(&fd, device_pointer(chunk), bytes, CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD, 0);
    return Descriptor(status == CUDA_SUCCESS ? fd : -1);
  }

  void copy(void* to, const void* from, u64 bytes) override {
    const Within within(context_);
    check(cuMemcpyAsync(device_pointer(to), device_pointer(from), bytes, stream_.get()), "cuMemcpyAsync");
    check(cuStreamSynchronize(stream_.get()), "cuStreamSynchronize");
  }

  void clear(void* gpu, u64 bytes) override {
    const Within within(context_);
    check(cuMemsetD8Async(device_pointer(gpu), 0, bytes, stream_.get()), "cuMemsetD8Async");
    check(cuStreamSynchronize(stream_.get()), "cuStreamSynchronize");
  }

  const char* write_state(const kshmem_module* module, const State& state) override {
    const Within within(context_);
    return module != nullptr ? module->write(&state, stream_.get()) : kernels::write_state(state, stream_.get());
  }

  void write_loaded_state(LoadedCode code, const State& state) override {
    const Within within(context_);
    CUdeviceptr place = 0;
    const auto has = [&](const char* name) {
      const CUresult status = code.is_library
                                  ? cuLibraryGetGlobal(&place, nullptr, static_cast<CUlibrary>(code.handle), name)
                                  : cuModuleGetGlobal(&place, nullptr, static_cast<CUmodule>(code.handle), name);
      if (status != CUDA_ERROR_NOT_FOUND) check(status, "looking for the device state");
      return status == CUDA_SUCCESS;
    };
    u32 abi = 0;
    if (has("kshmem_device_state") || has("_Z19kshmem_device_stateILi0EE")) {  // the latter with -rdc
      copy(&abi, reinterpret_cast<void*>(place), sizeof(abi));
    } else if (!has("_Z12kshmem_stateILi0EE")) {  // from before the state had a version
      throw Error("no kernel in it was compiled with kshmem's headers and uses them");
    }
    if (abi != kDeviceAbi) throw Error("it was compiled with the headers of another kshmem; rebuild it");
    copy(reinterpret_cast<void*>(place), &state, sizeof(state));
  }

  std::unique_ptr<GpuCopier> open_copier(bool isolated) override {
    return make_copier(device_, isolated ? nullptr : context_,
                       isolated && !under_mps() && !needs_isolation() ? context_ : nullptr);
  }

  // compute-sanitizer sets this. Under it, a host atomic in the context of a kernel that waits for it never finishes.
  bool needs_isolation() const override { return std::getenv("NV_SANITIZER_INJECTION_PORT_BASE") != nullptr; }

  // Letting the kernel start early takes a fifth off the cost of a launch.
  void launch(const StreamOp& op, void* stream) override {
    const Within within(context_);
    const Kernel& kernel = kernels_.at(kernels::entry_for(op));
    // A large grid that starts early would hold the GPU while it waits.
    const bool early = op.blocks == 1 || op.kind == StreamOp::Kind::collective;
    CUlaunchAttribute attribute{};
    if (early) {
      attribute.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
      attribute.value.programmaticStreamSerializationAllowed = 1;
    } else {
      attribute.id = CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN;
      attribute.value.memSyncDomain = CU_LAUNCH_MEM_SYNC_DOMAIN_REMOTE;
    }
    const unsigned attributes = kernel.is_for_sm90 && (early || op.in_remote_domain) ? 1 : 0;
    const CUlaunchConfig config{op.blocks,  1,         1, op.threads, 1, 1, 0, static_cast<CUstream>(stream),
                                &attribute, attributes};
    void* arguments[] = {const_cast<StreamOp*>(&op)};
    check(cuLaunchKernelEx(&config, kernel.function, arguments, nullptr), "launching on the stream");
  }

  std::unique_ptr<WorkStream> open_stream() override { return std::make_unique<CudaStream>(context_); }
  std::unique_ptr<Queues> open_queues() override { return make_queues(device_); }

  void* map_doorbell(void* page, u64 bytes) override {
    const Within within(context_);
    check(cuMemHostRegister(page, bytes, CU_MEMHOSTREGISTER_IOMEMORY | CU_MEMHOSTREGISTER_DEVICEMAP),
          "cuMemHostRegister");
    CUdeviceptr seen = 0;
    const CUresult status = cuMemHostGetDevicePointer(&seen, page, 0);
    if (status != CUDA_SUCCESS) unpin(page);
    check(status, "cuMemHostGetDevicePointer");
    return reinterpret_cast<void*>(seen);
  }

 private:
  int attribute(CUdevice_attribute which) const {
    int value = 0;
    return cuDeviceGetAttribute(&value, which, device_) == CUDA_SUCCESS ? value : 0;
  }

  bool shareable() const { return attribute(CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED) != 0; }
  bool under_mps() const { return attribute(CU_DEVICE_ATTRIBUTE_MPS_ENABLED) != 0; }

  void allocate(Allocation& allocation, u64 bytes, bool for_fabric) const {
    CUmemAllocationProp properties{};
    properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
    properties.location = {CU_MEM_LOCATION_TYPE_DEVICE, device_};
    const int types = (shareable() ? CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR : CU_MEM_HANDLE_TYPE_NONE) |
                      (for_fabric ? CU_MEM_HANDLE_TYPE_FABRIC : CU_MEM_HANDLE_TYPE_NONE);
    properties.requestedHandleTypes = static_cast<CUmemAllocationHandleType>(types);  // NOLINT(*EnumCastOutOfRange)
    properties.allocFlags.gpuDirectRDMACapable =
        attribute(CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED) != 0 ? 1 : 0;
    check(cuMemCreate(&allocation.handle, bytes, &properties, 0), "cuMemCreate");
  }

  static std::string fabric_handle(const Allocation& allocation) {
    CUmemFabricHandle handle{};
    check(cuMemExportToShareableHandle(&handle, allocation.handle, CU_MEM_HANDLE_TYPE_FABRIC, 0),
          "exporting the memory as a fabric handle");
    return {reinterpret_cast<const char*>(&handle), sizeof(handle)};
  }

  Descriptor map_and_export(char* at, u64 bytes, const Allocation& allocation) const {
    int fd = -1;
    if (shareable()) {
      check(cuMemExportToShareableHandle(&fd, allocation.handle, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0),
            "exporting the memory as a POSIX file descriptor");
    }
    Descriptor file(fd);
    allocation.map(at, bytes, device_);
    return file;
  }

  CUdevice device_ = 0;
  CUcontext context_ = nullptr;
  OwnedStream stream_;
  std::map<const void*, Kernel> kernels_;
  bool in_fabric_ = false;
};

class CudaPlatform final : public Platform {
 public:
  CudaPlatform() {
    check(cuInit(0), "cuInit");
    check(cuDeviceGetCount(&devices_), "cuDeviceGetCount");
    if (devices_ == 0) throw Error("there is no CUDA device");
  }

  int devices() const override { return devices_; }

  int chosen() const override {
    CUdevice device = 0;
    return cuCtxGetDevice(&device) == CUDA_SUCCESS ? device : -1;
  }

  std::string bus(int device) const override {
    char address[32] = {};
    return cuDeviceGetPCIBusId(address, sizeof(address) - 1, device) == CUDA_SUCCESS ? address : "";
  }

  std::unique_ptr<Gpu> open(int device, int /*pes_on_host*/) override { return std::make_unique<CudaGpu>(device); }

 private:
  int devices_ = 0;
};

}  // namespace
}  // namespace kshmem::cuda

kshmem::Platform* kshmem_open_platform() { return new kshmem::cuda::CudaPlatform; }

// It fails if the program has not started the driver.
bool kshmem_is_device_memory(const void* pointer) {
  unsigned type = 0;
  CUpointer_attribute asked = CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
  void* answer = &type;
  return cuPointerGetAttributes(1, &asked, &answer, kshmem::cuda::device_pointer(pointer)) == CUDA_SUCCESS &&
         type == CU_MEMORYTYPE_DEVICE;
}
