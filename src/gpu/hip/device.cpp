// The HIP plug-in. It has not run on AMD hardware; docs/amd.md has what it rests on.
#include <hip/hip_version.h>

#include "ipc_heap.hpp"
#include "src/gpu/kernels.hpp"

namespace kshmem::hip {
namespace {

// By number, so that a build with older headers uses them on a newer runtime.
const auto kUncached = static_cast<hipMemAllocationType>(0x40000000);  // NOLINT(*EnumCastOutOfRange)
constexpr std::uint32_t kXgmiLink = 4;
constexpr std::size_t kLargePage = 2 << 20;
// ROCm 6 maps only coarse-grained memory. 7.0 to 7.2 accept the uncached type and ignore it, and 7.2 refuses access to
// most mappings after a reservation's first.
constexpr int kFirstWithSoundMappings = 71400000;

Gpu::Memory kind_of_memory(const void* pointer) {
  unsigned type = 0;
  if (!succeeds(hipPointerGetAttribute(&type, HIP_POINTER_ATTRIBUTE_MEMORY_TYPE, const_cast<void*>(pointer))))
    return Gpu::Memory::pageable;
  if (type == hipMemoryTypeDevice) return Gpu::Memory::device;
  return type == hipMemoryTypeHost ? Gpu::Memory::pinned : Gpu::Memory::pageable;
}

struct Allocation {
  Allocation() = default;
  Allocation(const Allocation&) = delete;
  Allocation& operator=(const Allocation&) = delete;
  ~Allocation() {
    if (handle) succeeds(hipMemRelease(handle));
  }
  hipMemGenericAllocationHandle_t handle{};
};

std::string bus_of(int device) {
  char address[32] = {};
  return succeeds(hipDeviceGetPCIBusId(address, sizeof(address) - 1, device)) ? address : "";
}

class HipStream final : public WorkStream {
 public:
  explicit HipStream(int device) {
    const Within within(device);
    hipStream_t stream = nullptr;
    check(hipStreamCreateWithFlags(&stream, hipStreamNonBlocking), "hipStreamCreateWithFlags");
    stream_.reset(stream);
  }

  void* handle() const override { return stream_.get(); }
  bool idle() override { return is_idle(stream_.get(), "a kernel"); }

 private:
  OwnedStream stream_;
};

class HipGpu final : public Gpu {
 public:
  explicit HipGpu(int device) : device_(device), stream_(urgent_stream(device)), ipc_heap_(device) {
    check(hipSetDevice(device), "hipSetDevice");
    check(hipGetDeviceProperties(&properties_, device), "hipGetDeviceProperties");
    check(hipRuntimeGetVersion(&version_), "hipRuntimeGetVersion");
  }

  Facts facts() const override {
    return {properties_.name, bus_of(device_), false, DeviceMemory::Kind::rocr, device_, flush_register() == nullptr};
  }

  // Over PCIe there are only some atomics, and the others are dropped. On some GPUs, stores that come that way also
  // linger in the host data path until the host flushes it.
  Link link_to(const std::string& identity) const override {
    int peer = 0;
    if (!succeeds(hipDeviceGetByPCIBusId(&peer, identity.c_str()))) {
      return {
          Access::none, "an unknown link", "its GPU is hidden from this PE",
          "let every PE see all of the job's GPUs on its node: under Slurm, srun --gres-flags=allow-task-sharing or "
          "--gpu-bind=none, and elsewhere the same ROCR_VISIBLE_DEVICES for all"};
    }
    std::uint32_t link = 0, hops = 0;
    if (succeeds(hipExtGetLinkTypeAndHopCount(device_, peer, &link, &hops)) && link == kXgmiLink)
      return {Access::atomics, "XGMI"};
    if (flush_register() == nullptr) return {Access::stores, "PCIe", "the link between the two GPUs has no atomics"};
    return {Access::none, "PCIe", "running kernels of this GPU may not see stores that come over PCIe"};
  }

  // HIP does the copier's marks and small copies with kernels of its own, so a grid that waits must leave them room.
  int multiprocessors(int sharers) const override { return std::max(1, properties_.multiProcessorCount / sharers - 1); }
  std::shared_ptr<void> enter_briefly() const override { return std::make_shared<Within>(device_); }
  void enter() override { check(hipSetDevice(device_), "hipSetDevice"); }

  void synchronize() override {
    const Within within(device_);
    check(hipDeviceSynchronize(), "waiting for this PE's kernels");
  }

  void synchronize(void* stream) override {
    const Within within(device_);
    check(hipStreamSynchronize(static_cast<hipStream_t>(stream)), "waiting for the stream");
  }

  u64 capacity() const override { return properties_.totalGlobalMem; }

  u64 available() const override {
    const Within within(device_);
    std::size_t free = 0, total = 0;
    check(hipMemGetInfo(&free, &total), "hipMemGetInfo");
    return free;
  }

  FixedBacking* fixed() override { return version_ < kFirstWithSoundMappings ? &ipc_heap_ : nullptr; }

  char* reserve(u64 bytes) override {
    void* range = nullptr;
    check(hipMemAddressReserve(&range, bytes, kLargePage, nullptr, 0), "hipMemAddressReserve");
    return static_cast<char*>(range);
  }

  void release(char* range, u64 bytes) noexcept override { succeeds(hipMemAddressFree(range, bytes)); }

  // Flags lie anywhere in the heap, so all of it must be coherent while kernels run.
  Descriptor create(char* at, u64 bytes) override {
    const Within within(device_);  // hipMemCreate takes the current device, whatever the properties say
    hipMemAllocationProp properties{};
    properties.type = kUncached;
    properties.location = {hipMemLocationTypeDevice, device_};
    properties.requestedHandleType = hipMemHandleTypePosixFileDescriptor;
    Allocation allocation;
    check(hipMemCreate(&allocation.handle, bytes, &properties, 0), "hipMemCreate");
    map(at, bytes, allocation);
    // Where it cannot be exported, peers come by the proxy.
    int fd = -1;
    const hipError_t status =
        hipMemExportToShareableHandle(&fd, allocation.handle, hipMemHandleTypePosixFileDescriptor, 0);
    return Descriptor(succeeds(status) ? fd : -1);
  }

  void attach(char* at, u64 bytes, int fd) override {
    const Within within(device_);
    void* argument = reinterpret_cast<void*>(static_cast<std::intptr_t>(fd));
    Allocation allocation;
    check(hipMemImportFromShareableHandle(&allocation.handle, argument, hipMemHandleTypePosixFileDescriptor),
          "hipMemImportFromShareableHandle");
    map(at, bytes, allocation);
  }

  void detach(char* at, u64 bytes) noexcept override { succeeds(hipMemUnmap(at, bytes)); }

  void pin(void* memory, u64 bytes) override {
    const Within within(device_);
    check(hipHostRegister(memory, bytes, hipHostRegisterPortable | hipHostRegisterMapped), "hipHostRegister");
    void* seen = nullptr;
    if (succeeds(hipHostGetDevicePointer(&seen, memory, 0)) && seen == memory) return;
    unpin(memory);
    throw Error("this GPU cannot address pinned memory by its host pointers");
  }

  void unpin(void* memory) noexcept override { succeeds(hipHostUnregister(memory)); }

  Memory classify(const void* pointer) const override { return kind_of_memory(pointer); }

#if HIP_VERSION >= 70000000
  // A dma-buf is of a whole allocation, and in a fixed heap a chunk is only part of one.
  Descriptor export_dmabuf(char* chunk, u64 bytes) const override {
    if (version_ < kFirstWithSoundMappings) return Descriptor();
    int fd = -1;
    return Descriptor(
        succeeds(hipMemGetHandleForAddressRange(&fd, chunk, bytes, hipMemRangeHandleTypeDmaBufFd, 0)) ? fd : -1);
  }
#endif

  void copy(void* to, const void* from, u64 bytes) override {
    check(hipMemcpyAsync(to, from, bytes, hipMemcpyDefault, stream_.get()), "hipMemcpyAsync");
    check(hipStreamSynchronize(stream_.get()), "hipStreamSynchronize");
  }

  void clear(void* gpu, u64 bytes) override {
    check(hipMemsetAsync(gpu, 0, bytes, stream_.get()), "hipMemsetAsync");
    check(hipStreamSynchronize(stream_.get()), "hipStreamSynchronize");
  }

  const char* write_state(const kshmem_module* module, const State& state) override {
    const Within within(device_);
    return module != nullptr ? module->write(&state, stream_.get()) : kernels::write_state(state, stream_.get());
  }

  std::unique_ptr<GpuCopier> open_copier(bool /*isolated*/) override { return make_copier(device_, flush_register()); }

  void launch(const StreamOp& op, void* stream) override {
    const Within within(device_);
    if (const char* problem = kernels::launch(op, stream)) throw Error("cannot launch on the stream: ", problem);
  }

  std::unique_ptr<WorkStream> open_stream() override { return std::make_unique<HipStream>(device_); }

  void* map_doorbell(void* page, u64 bytes) override {
    const Within within(device_);
    check(hipHostRegister(page, bytes, hipHostRegisterMapped), "hipHostRegister");
    void* seen = nullptr;
    const hipError_t status = hipHostGetDevicePointer(&seen, page, 0);
    if (status != hipSuccess) unpin(page);
    check(status, "hipHostGetDevicePointer");
    return seen;
  }

 private:
  // These GPUs report one too, but a NIC's writes do not linger in their host data path.
  volatile unsigned* flush_register() const {
    const std::string_view architecture = properties_.gcnArchName;
    const bool coherent =
        architecture.starts_with("gfx90a") || architecture.starts_with("gfx94") || architecture.starts_with("gfx95");
    return coherent ? nullptr : properties_.hdpMemFlushCntl;
  }

  void map(char* at, u64 bytes, const Allocation& allocation) const {
    check(hipMemMap(at, bytes, 0, allocation.handle, 0), "hipMemMap");
    const hipMemAccessDesc access{{hipMemLocationTypeDevice, device_}, hipMemAccessFlagsProtReadWrite};
    const hipError_t status = hipMemSetAccess(at, bytes, &access, 1);
    if (status != hipSuccess) succeeds(hipMemUnmap(at, bytes));
    check(status, "hipMemSetAccess");
  }

  int device_;
  OwnedStream stream_;
  IpcHeap ipc_heap_;
  hipDeviceProp_t properties_{};
  int version_ = 0;
};

class HipPlatform final : public Platform {
 public:
  HipPlatform() {
    check(hipGetDeviceCount(&devices_), "hipGetDeviceCount");
    if (devices_ == 0) throw Error("there is no HIP device");
  }

  int devices() const override { return devices_; }

  bool hides_choice_of_first() const override { return true; }
  int chosen() const override {
    int device = 0;
    return succeeds(hipGetDevice(&device)) && device != 0 ? device : -1;
  }

  std::string bus(int device) const override { return bus_of(device); }

  std::unique_ptr<Gpu> open(int device, int /*pes_on_host*/) override { return std::make_unique<HipGpu>(device); }

 private:
  int devices_ = 0;
};

}  // namespace
}  // namespace kshmem::hip

kshmem::Platform* kshmem_open_platform() { return new kshmem::hip::HipPlatform; }

bool kshmem_is_device_memory(const void* pointer) {
  return kshmem::hip::kind_of_memory(pointer) == kshmem::Gpu::Memory::device;
}
