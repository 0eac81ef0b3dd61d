// The HIP plug-in. It has not run on AMD hardware. HIP has one context for each device, so the aperture is three
// streams.
#include <hip/hip_runtime.h>

#include <type_traits>

#include "src/gpu/gpu.hpp"
#include "src/gpu/kernels.hpp"
#include "src/support/error.hpp"

namespace kshmem::hip {
namespace {

void check(hipError_t status, const char* call) {
  if (status != hipSuccess) throw Error(call, " failed: ", hipGetErrorString(status));
}

// Makes a device current for a while, and leaves the thread as it was.
class Within {
 public:
  explicit Within(int device) noexcept {
    (void)hipGetDevice(&before_);
    (void)hipSetDevice(device);
  }
  Within(const Within&) = delete;
  Within& operator=(const Within&) = delete;
  ~Within() { (void)hipSetDevice(before_); }

 private:
  int before_ = 0;
};

struct Destroy {
  void operator()(hipStream_t stream) const {
    (void)hipStreamSynchronize(stream);
    (void)hipStreamDestroy(stream);
  }
  void operator()(hipMemGenericAllocationHandle_t allocation) const { (void)hipMemRelease(allocation); }
};
using OwnedStream = std::unique_ptr<std::remove_pointer_t<hipStream_t>, Destroy>;
using Allocation = std::unique_ptr<std::remove_pointer_t<hipMemGenericAllocationHandle_t>, Destroy>;

// Streams of different priorities never share a hardware queue.
OwnedStream urgent_stream(int device) {
  const Within within(device);
  int least = 0, greatest = 0;
  check(hipDeviceGetStreamPriorityRange(&least, &greatest), "hipDeviceGetStreamPriorityRange");
  hipStream_t stream = nullptr;
  check(hipStreamCreateWithPriority(&stream, hipStreamNonBlocking, greatest), "hipStreamCreateWithPriority");
  return OwnedStream(stream);
}

class HipAperture final : public Aperture {
 public:
  explicit HipAperture(int device) : device_(device) {
    for (OwnedStream& stream : streams_) stream = urgent_stream(device);
    hipDeviceProp_t properties{};
    check(hipGetDeviceProperties(&properties, device), "hipGetDeviceProperties");
    flush_register_ = properties.hdpMemFlushCntl;
  }

  void write(void* gpu, const void* pinned, u64 bytes) override { move(kInward, gpu, pinned, bytes); }
  void copy(void* gpu, const void* other_gpu, u64 bytes) override { move(kInward, gpu, other_gpu, bytes); }
  void read(void* pinned, const void* gpu, u64 bytes) override { move(kOutward, pinned, gpu, bytes); }

  void serve_inbox(Control* control, Pinned* pinned) override {
    const Within within(device_);
    if (const char* problem = kernels::launch_helper(control, pinned, streams_[kHelper].get())) {
      throw Error("cannot launch the kernel that serves the inbox: ", problem);
    }
  }

  void mark(Queue queue, u64* pinned_word, u64 value) override {
    const Within within(device_);
    check(hipStreamWriteValue64(streams_[queue].get(), pinned_word, value, 0), "hipStreamWriteValue64");
  }

  void poll() override {
    if (++polls_ % 4096 != 0) return;
    for (const OwnedStream& stream : streams_) {
      const hipError_t status = hipStreamQuery(stream.get());
      if (status != hipErrorNotReady) check(status, "a copy to or from GPU memory");
    }
  }

  // Writes from the bus stay in the host data path's cache until it is flushed. Reading back waits for the store.
  void admit_network_writes() override {
    if (flush_register_ == nullptr) return;
    *flush_register_ = 1;
    [[maybe_unused]] const unsigned seen = *flush_register_;
  }

 private:
  void move(Queue queue, void* to, const void* from, u64 bytes) {
    const Within within(device_);
    check(hipMemcpyAsync(to, from, bytes, hipMemcpyDefault, streams_[queue].get()), "hipMemcpyAsync");
  }

  int device_;
  OwnedStream streams_[kQueues];
  volatile unsigned* flush_register_ = nullptr;
  unsigned polls_ = 0;
};

class HipStream final : public WorkStream {
 public:
  explicit HipStream(int device) {
    const Within within(device);
    hipStream_t stream = nullptr;
    check(hipStreamCreateWithFlags(&stream, hipStreamNonBlocking), "hipStreamCreateWithFlags");
    stream_.reset(stream);
  }

  void* handle() const override { return stream_.get(); }
  bool idle() override {
    const hipError_t status = hipStreamQuery(stream_.get());
    if (status != hipErrorNotReady) check(status, "a kernel");
    (void)hipGetLastError();
    return status == hipSuccess;
  }

 private:
  OwnedStream stream_;
};

class HipGpu final : public Gpu {
 public:
  explicit HipGpu(int device) : device_(device), stream_(urgent_stream(device)) {
    check(hipSetDevice(device), "hipSetDevice");
    check(hipGetDeviceProperties(&properties_, device), "hipGetDeviceProperties");
  }

  Facts facts() const override {
    return {properties_.name,
            text(properties_.pciDomainID, ':', properties_.pciBusID, ':', properties_.pciDeviceID),
            false,
            DeviceMemory::Kind::rocr,
            device_,
            properties_.hdpMemFlushCntl == nullptr};
  }
  int multiprocessors(int sharers) const override { return std::max(1, properties_.multiProcessorCount / sharers); }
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

  char* reserve(u64 bytes) override {
    void* range = nullptr;
    check(hipMemAddressReserve(&range, bytes, 0, nullptr, 0), "hipMemAddressReserve");
    return static_cast<char*>(range);
  }

  void release(char* range, u64 bytes) noexcept override { (void)hipMemAddressFree(range, bytes); }

  Descriptor create(char* at, u64 bytes) override {
    hipMemAllocationProp properties{};
    properties.type = hipMemAllocationTypePinned;
    properties.location = {hipMemLocationTypeDevice, device_};
    properties.requestedHandleType = hipMemHandleTypePosixFileDescriptor;
    hipMemGenericAllocationHandle_t handle = nullptr;
    check(hipMemCreate(&handle, bytes, &properties, 0), "hipMemCreate");
    const Allocation allocation(handle);
    map(at, bytes, allocation);
    // Where it cannot be exported, peers come by the proxy.
    int fd = -1;
    return Descriptor(
        hipMemExportToShareableHandle(&fd, handle, hipMemHandleTypePosixFileDescriptor, 0) == hipSuccess ? fd : -1);
  }

  void attach(char* at, u64 bytes, int fd) override {
    // HIP took the descriptor by address until version 7.1, and by value since.
    void* argument = HIP_VERSION >= 70100000 ? reinterpret_cast<void*>(static_cast<std::intptr_t>(fd)) : &fd;
    hipMemGenericAllocationHandle_t handle = nullptr;
    check(hipMemImportFromShareableHandle(&handle, argument, hipMemHandleTypePosixFileDescriptor),
          "hipMemImportFromShareableHandle");
    map(at, bytes, Allocation(handle));
  }

  void detach(char* at, u64 bytes) noexcept override { (void)hipMemUnmap(at, bytes); }

  void pin(void* memory, u64 bytes) override {
    const Within within(device_);
    check(hipHostRegister(memory, bytes, hipHostRegisterPortable | hipHostRegisterMapped), "hipHostRegister");
    void* seen = nullptr;
    if (hipHostGetDevicePointer(&seen, memory, 0) == hipSuccess && seen == memory) return;
    unpin(memory);
    throw Error("this GPU cannot address pinned memory by its host pointers");
  }

  void unpin(void* memory) noexcept override { (void)hipHostUnregister(memory); }

  Memory classify(const void* pointer) const override {
    unsigned type = 0;
    if (hipPointerGetAttribute(&type, HIP_POINTER_ATTRIBUTE_MEMORY_TYPE, const_cast<void*>(pointer)) != hipSuccess) {
      (void)hipGetLastError();
      return Memory::pageable;
    }
    return type == hipMemoryTypeDevice ? Memory::device : type == hipMemoryTypeHost ? Memory::pinned : Memory::pageable;
  }

#if HIP_VERSION >= 70000000
  Descriptor export_dmabuf(char* chunk, u64 bytes) const override {
    int fd = -1;
    return Descriptor(
        hipMemGetHandleForAddressRange(&fd, chunk, bytes, hipMemRangeHandleTypeDmaBufFd, 0) == hipSuccess ? fd : -1);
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

  std::unique_ptr<Aperture> open_aperture(bool /*isolated*/) override { return std::make_unique<HipAperture>(device_); }

  void launch(const Job& job, void* stream) override {
    const Within within(device_);
    if (const char* problem = kernels::launch(job, stream)) throw Error("cannot launch on the stream: ", problem);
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
  void map(char* at, u64 bytes, const Allocation& allocation) const {
    check(hipMemMap(at, bytes, 0, allocation.get(), 0), "hipMemMap");
    const hipMemAccessDesc access{{hipMemLocationTypeDevice, device_}, hipMemAccessFlagsProtReadWrite};
    const hipError_t status = hipMemSetAccess(at, bytes, &access, 1);
    if (status != hipSuccess) (void)hipMemUnmap(at, bytes);
    check(status, "hipMemSetAccess");
  }

  int device_;
  OwnedStream stream_;
  hipDeviceProp_t properties_{};
};

class HipPlatform final : public Platform {
 public:
  HipPlatform() {
    check(hipGetDeviceCount(&devices_), "hipGetDeviceCount");
    if (devices_ == 0) throw Error("there is no HIP device");
  }

  int devices() const override { return devices_; }

  // HIP does not tell a choice of device 0 from none, so that choice counts only when a GPU is first needed.
  int chosen() const override {
    int device = 0;
    return hipGetDevice(&device) == hipSuccess && device != 0 ? device : -1;
  }

  std::string bus(int device) const override {
    char address[32] = {};
    return hipDeviceGetPCIBusId(address, sizeof(address) - 1, device) == hipSuccess ? address : "";
  }

  std::unique_ptr<Gpu> open(int device, int /*pes_on_host*/) override { return std::make_unique<HipGpu>(device); }

 private:
  int devices_ = 0;
};

}  // namespace
}  // namespace kshmem::hip

kshmem::Platform* kshmem_open_platform() { return new kshmem::hip::HipPlatform; }
