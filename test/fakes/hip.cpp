// Stands in for HIP's runtime, with two GPUs that the CPU platform emulates. It aborts where the real one would refuse,
// block or misbehave.
//   FAKE_HIP_VERSION  as HIP_VERSION. Mappings are coarse-grained before 7.14, and 7.2 refuses access to most of them.
//   FAKE_HIP_ARCH     the GPUs' architecture
//   FAKE_HIP_LINK     "pcie" instead of XGMI between the GPUs
//   FAKE_HIP_FAIL     a call that fails, and FAKE_HIP_STALL one that first takes 3 s
#include <fcntl.h>
#include <hip/hip_runtime_api.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <string>
#include <utility>

// HIP's own dim3 has the same layout.
#define dim3 CpuDim3
#include "device/platform/cpu_runtime.hpp"
#undef dim3
#include "ranges.hpp"

struct ihipMemGenericAllocationHandle {
  int fd, device;
  std::size_t bytes;
  bool exportable;
};

namespace {

constexpr int kDevices = 2, kUncached = 0x40000000;
constexpr std::size_t kPage = 4096, kLargePage = 2 << 20;

using fake::Ranges;
using fake::require;
using fake::setting;

int version() {
  return setting("FAKE_HIP_VERSION").empty() ? 70200000 : std::stoi(std::string(setting("FAKE_HIP_VERSION")));
}

struct Runtime {
  std::mutex mutex;
  Ranges reserved, mapped, registered;
  std::map<void*, int> allocated, opened;  // with their descriptors
  std::map<hipStream_t, int> streams;      // with their priorities
  int device = -1;                         // the one that is used
  long handles = 0, copies = 0;
  unsigned flush_register = 0;
  bool has_coarse_memory = false;  // which nothing but the end of the job tells of
};
Runtime& runtime = *new Runtime;
thread_local int current = 0;
thread_local hipError_t last_error = hipSuccess;

hipError_t fail(hipError_t status) { return last_error = status; }

bool refused(const char* call) {
  require(last_error == hipSuccess || !setting("FAKE_HIP_FAIL").empty(),
          "an error was left for the application to find");
  if (setting("FAKE_HIP_STALL") == call) sleep(3);
  return setting("FAKE_HIP_FAIL") == call;
}
#define ENTER()                                        \
  if (refused(__func__)) return fail(hipErrorUnknown); \
  std::unique_lock lock(runtime.mutex)

void uses(int device) {
  require(runtime.device < 0 || runtime.device == device, "a call was made on another GPU than the PE's");
  runtime.device = device;
}

kshmem_cpu_stream* emulated(hipStream_t stream) { return reinterpret_cast<kshmem_cpu_stream*>(stream); }

kshmem_cpu_stream* own(hipStream_t stream) {
  require(runtime.streams.contains(stream), "the stream is the default one, or has been destroyed");
  require(runtime.streams[stream] < 0,
          "a stream of ordinary priority may share a queue with a kernel that waits for it");
  return emulated(stream);
}

template <class Work>
void enqueue(hipStream_t stream, Work work) {
  kshmem_cpu_launch(
      1, 1, 0, own(stream), false, [](void* call) { (*static_cast<Work*>(call))(); },
      [](void* call) { delete static_cast<Work*>(call); }, new Work(work));
}

hipError_t create_stream(hipStream_t* stream, unsigned flags, int priority) {
  require(flags == hipStreamNonBlocking, "the stream would wait for the default one");
  uses(current);
  runtime.streams[*stream = reinterpret_cast<hipStream_t>(kshmem_cpu_stream_create())] = priority;
  return hipSuccess;
}

hipMemGenericAllocationHandle_t new_handle(int fd, int device, bool exportable) {
  struct stat file{};
  require(fstat(fd, &file) == 0, "that is no descriptor");
  uses(device);
  ++runtime.handles;
  return new ihipMemGenericAllocationHandle{fd, device, static_cast<std::size_t>(file.st_size), exportable};
}

struct IpcHandle {
  pid_t owner;
  int fd;
  std::size_t bytes;
};

// At a multiple of a large page, and of nothing more.
void* map_anywhere(int fd, std::size_t bytes) {
  auto* room = static_cast<char*>(mmap(nullptr, bytes + 3 * kLargePage, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  char* at = room + (kLargePage - reinterpret_cast<uintptr_t>(room)) % (2 * kLargePage);
  munmap(room, at - room);
  munmap(at + bytes, room + 3 * kLargePage - at);
  require(mmap(at, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, fd, 0) == at, "no room");
  runtime.mapped.add(at, bytes, "memory was unmapped behind the runtime's back");
  uses(current);
  ++runtime.handles;
  return at;
}

hipError_t unmap_whole(std::map<void*, int>& kind, void* memory) {
  require(kind.contains(memory), "that memory was not got in the way that this call undoes");
  munmap(memory, runtime.mapped.remove(memory));
  close(kind.extract(memory).mapped());
  --runtime.handles;
  return hipSuccess;
}

// ROCm 7.2 adds up the reservation's mappings from its first, wherever the range begins.
bool is_a_sum_of_mappings(const void* at, std::size_t bytes) {
  const auto [first, size] = runtime.reserved.around(at);
  std::size_t sum = 0;
  for (const char* next = first; next < first + size && sum < bytes;) {
    const std::size_t piece = runtime.mapped.around(next).second;
    sum += piece;
    next += piece != 0 ? piece : kPage;
  }
  return sum == bytes;
}

[[gnu::destructor]] void report() {
  if (runtime.device < 0) return;
  require(!runtime.has_coarse_memory, "running kernels would not see what others write to coarse-grained memory");
  require(runtime.reserved.empty() && runtime.registered.empty() && runtime.streams.empty() && runtime.handles == 0,
          "memory, a stream or a handle was never given back");
  std::printf("fake HIP: GPU %d, %ld copies, %s\n", runtime.device, runtime.copies,
              runtime.flush_register != 0 ? "flushed" : "not flushed");
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
hipError_t hipGetLastError() { return std::exchange(last_error, hipSuccess); }
const char* hipGetErrorString(hipError_t status) { return status == hipErrorUnknown ? "as told" : "not possible"; }

hipError_t hipRuntimeGetVersion(int* number) {
  ENTER();
  *number = version();
  return hipSuccess;
}

hipError_t hipGetDeviceCount(int* count) {
  ENTER();
  *count = kDevices;
  return hipSuccess;
}

hipError_t hipGetDevice(int* device) {
  ENTER();
  *device = current;
  return hipSuccess;
}

// The tests' programs choose their GPU through this.
extern "C" [[gnu::visibility("default")]] void fake_gpu_choose(int device) { current = device; }
extern "C" [[gnu::visibility("default")]] int fake_gpu_in_use() { return runtime.device; }

hipError_t hipSetDevice(int device) {
  ENTER();
  require(device >= 0 && device < kDevices, "there is no such GPU");
  current = device;
  return hipSuccess;
}

hipError_t hipGetDeviceProperties(hipDeviceProp_t* properties, int /*device*/) {
  ENTER();
  *properties = {};
  std::snprintf(properties->name, sizeof(properties->name), "a fake, emulated on the CPU");
  properties->totalGlobalMem = std::size_t{4} << 30;
  properties->multiProcessorCount = kshmem_cpu_multiprocessors();
  const char* architecture = std::getenv("FAKE_HIP_ARCH");
  std::snprintf(properties->gcnArchName, sizeof(properties->gcnArchName), "%s",
                architecture != nullptr ? architecture : "gfx908");
  properties->hdpMemFlushCntl = &runtime.flush_register;
  return hipSuccess;
}

hipError_t hipDeviceGetPCIBusId(char* address, int room, int device) {
  ENTER();
  std::snprintf(address, static_cast<std::size_t>(room), "0000:c%d:00.0", device);
  return hipSuccess;
}

hipError_t hipDeviceGetByPCIBusId(int* device, const char* address) {
  ENTER();
  require(std::string_view(address).starts_with("0000:c"), "that is no bus address");
  *device = address[6] - '0';
  return hipSuccess;
}

hipError_t hipExtGetLinkTypeAndHopCount(int one, int other, uint32_t* link, uint32_t* hops) {
  ENTER();
  require(one != other, "a GPU has no link to itself");
  *link = setting("FAKE_HIP_LINK") == "pcie" ? 2 : 4;
  *hops = 1;
  return hipSuccess;
}

hipError_t hipMemGetInfo(size_t* free, size_t* total) {
  ENTER();
  uses(current);
  *free = *total = std::size_t{4} << 30;
  return hipSuccess;
}

hipError_t hipDeviceSynchronize() {
  ENTER();
  uses(current);
  lock.unlock();
  kshmem_cpu_synchronize_all();
  return hipSuccess;
}

hipError_t hipDeviceGetStreamPriorityRange(int* least, int* greatest) {
  ENTER();
  *least = 1;
  *greatest = -1;
  return hipSuccess;
}

hipError_t hipStreamCreateWithPriority(hipStream_t* stream, unsigned flags, int priority) {
  ENTER();
  return create_stream(stream, flags, priority);
}

hipError_t hipStreamCreateWithFlags(hipStream_t* stream, unsigned flags) {
  ENTER();
  return create_stream(stream, flags, 0);
}

hipError_t hipStreamDestroy(hipStream_t stream) {
  ENTER();
  require(runtime.streams.erase(stream) == 1, "that is no stream");
  kshmem_cpu_stream_destroy(emulated(stream));
  return hipSuccess;
}

hipError_t hipStreamSynchronize(hipStream_t stream) {
  ENTER();
  lock.unlock();
  require(kshmem_cpu_synchronize(emulated(stream)) == nullptr, "that is no stream");
  return hipSuccess;
}

hipError_t hipStreamQuery(hipStream_t stream) {
  ENTER();
  return kshmem_cpu_is_idle(emulated(stream)) ? hipSuccess : fail(hipErrorNotReady);
}

hipError_t hipStreamWriteValue64(hipStream_t stream, void* word, uint64_t value, unsigned flags) {
  ENTER();
  require(flags == 0 && runtime.registered.hold(word, 8) && reinterpret_cast<uintptr_t>(word) % 8 == 0,
          "the word is misaligned, or not registered");
  enqueue(stream, [=] { std::atomic_ref(*static_cast<uint64_t*>(word)).store(value); });
  return hipSuccess;
}

// With pageable memory the call returns only once the stream has run dry.
hipError_t hipMemcpyAsync(void* to, const void* from, size_t bytes, hipMemcpyKind kind, hipStream_t stream) {
  ENTER();
  require(kind == hipMemcpyDefault, "the direction is not left to the runtime");
  bool pageable = false;
  for (const void* end : {static_cast<const void*>(to), from}) {
    require(!runtime.reserved.hold(end, 1) || runtime.mapped.hold(end, bytes), "GPU memory is not mapped there");
    pageable = pageable || !(runtime.mapped.hold(end, bytes) || runtime.registered.hold(end, bytes));
  }
  ++runtime.copies;
  kshmem_cpu_copy(to, from, bytes, own(stream));
  lock.unlock();
  if (pageable) kshmem_cpu_synchronize(emulated(stream));
  return hipSuccess;
}

hipError_t hipMemsetAsync(void* gpu, int value, size_t bytes, hipStream_t stream) {
  ENTER();
  require(runtime.mapped.hold(gpu, bytes), "GPU memory is not mapped there");
  enqueue(stream, [=] { std::memset(gpu, value, bytes); });
  return hipSuccess;
}

hipError_t hipHostRegister(void* memory, size_t bytes, unsigned flags) {
  ENTER();
  require(bytes != 0 && (flags & hipHostRegisterMapped) != 0, "the range is empty, or not to be mapped");
  require((flags & hipExtHostRegisterCoarseGrained) == 0, "running kernels would not see the host's stores");
  uses(current);
  runtime.registered.add(memory, bytes, "part of it is registered already");
  return hipSuccess;
}

hipError_t hipHostUnregister(void* memory) {
  ENTER();
  require(runtime.registered.remove(memory) != 0, "no registered range begins there");
  return hipSuccess;
}

hipError_t hipHostGetDevicePointer(void** seen, void* memory, unsigned flags) {
  ENTER();
  require(flags == 0 && runtime.registered.hold(memory, 1), "it is not registered");
  *seen = memory;
  return hipSuccess;
}

hipError_t hipPointerGetAttribute(void* result, hipPointer_attribute attribute, hipDeviceptr_t pointer) {
  ENTER();
  require(attribute == HIP_POINTER_ATTRIBUTE_MEMORY_TYPE, "the fake knows no other attribute");
  if (!runtime.mapped.hold(pointer, 1) && !runtime.registered.hold(pointer, 1)) return fail(hipErrorInvalidValue);
  *static_cast<unsigned*>(result) = runtime.mapped.hold(pointer, 1) ? hipMemoryTypeDevice : hipMemoryTypeHost;
  return hipSuccess;
}

hipError_t hipExtMallocWithFlags(void** memory, size_t bytes, unsigned flags) {
  ENTER();
  constexpr unsigned kUncachedFlag = 3;
  if (flags == kUncachedFlag && version() < 50600000) return fail(hipErrorInvalidValue);
  require(flags == kUncachedFlag || flags == hipDeviceMallocFinegrained,
          "running kernels would not see what others write to coarse-grained memory");
  if (bytes > std::size_t{4} << 30) return fail(hipErrorOutOfMemory);
  const int fd = memfd_create("fake-hip", MFD_CLOEXEC);
  require(ftruncate(fd, static_cast<off_t>(bytes)) == 0, "no room");
  runtime.allocated[*memory = map_anywhere(fd, bytes)] = fd;
  return hipSuccess;
}

hipError_t hipFree(void* memory) {
  ENTER();
  return unmap_whole(runtime.allocated, memory);
}

hipError_t hipIpcGetMemHandle(hipIpcMemHandle_t* handle, void* memory) {
  ENTER();
  require(runtime.allocated.contains(memory), "no allocation begins there");
  uses(current);
  const IpcHandle made{getpid(), runtime.allocated[memory], runtime.mapped.around(memory).second};
  std::memcpy(handle, &made, sizeof(made));
  return hipSuccess;
}

hipError_t hipIpcOpenMemHandle(void** memory, hipIpcMemHandle_t handle, unsigned flags) {
  ENTER();
  IpcHandle given{};
  std::memcpy(&given, &handle, sizeof(given));
  require(flags == hipIpcMemLazyEnablePeerAccess && given.owner != getpid(),
          "the flags are wrong, or it is this process's");
  const int fd = open(("/proc/" + std::to_string(given.owner) + "/fd/" + std::to_string(given.fd)).c_str(), O_RDWR);
  require(fd >= 0, "that handle is of no memory");
  runtime.opened[*memory = map_anywhere(fd, given.bytes)] = fd;
  return hipSuccess;
}

hipError_t hipIpcCloseMemHandle(void* memory) {
  ENTER();
  return unmap_whole(runtime.opened, memory);
}

hipError_t hipMemAddressReserve(void** range, size_t bytes, size_t alignment, void* wish, unsigned long long flags) {
  ENTER();
  if (bytes == 0) return fail(hipErrorInvalidValue);
  require(bytes % kPage == 0 && (alignment & (alignment - 1)) == 0 && wish == nullptr && flags == 0,
          "the size, the alignment or the flags of a reservation are wrong");
  *range = mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (*range == MAP_FAILED) return fail(hipErrorOutOfMemory);
  runtime.reserved.add(*range, bytes, "a range was unmapped behind the runtime's back");
  return hipSuccess;
}

hipError_t hipMemAddressFree(void* range, size_t bytes) {
  ENTER();
  require(runtime.reserved.remove(range) == bytes && !runtime.mapped.any_within(range, bytes),
          "that is not one whole reservation, or part of it is still mapped");
  munmap(range, bytes);
  return hipSuccess;
}

hipError_t hipMemCreate(hipMemGenericAllocationHandle_t* handle, size_t bytes, const hipMemAllocationProp* properties,
                        unsigned long long flags) {
  ENTER();
  const bool uncached = static_cast<int>(properties->type) == kUncached;
  if (uncached && version() < 70000000) return fail(hipErrorInvalidValue);
  runtime.has_coarse_memory = runtime.has_coarse_memory || !uncached || version() < 71400000;
  require(properties->location.id == current, "the memory would be the current device's, and not the one's named");
  require(bytes != 0 && bytes % kPage == 0 && flags == 0 && properties->location.type == hipMemLocationTypeDevice,
          "the size, the flags or the place of an allocation are wrong");
  const int fd = memfd_create("fake-hip", MFD_CLOEXEC);
  if (ftruncate(fd, static_cast<off_t>(bytes)) != 0) return fail(hipErrorOutOfMemory);
  *handle =
      new_handle(fd, properties->location.id, properties->requestedHandleType == hipMemHandleTypePosixFileDescriptor);
  return hipSuccess;
}

hipError_t hipMemRelease(hipMemGenericAllocationHandle_t handle) {
  ENTER();
  close(handle->fd);
  delete handle;
  --runtime.handles;
  return hipSuccess;
}

hipError_t hipMemExportToShareableHandle(void* fd, hipMemGenericAllocationHandle_t handle,
                                         hipMemAllocationHandleType type, unsigned long long flags) {
  ENTER();
  require(handle->exportable && type == hipMemHandleTypePosixFileDescriptor && flags == 0,
          "it was not made for export");
  *static_cast<int*>(fd) = fcntl(handle->fd, F_DUPFD_CLOEXEC, 0);
  return hipSuccess;
}

hipError_t hipMemImportFromShareableHandle(hipMemGenericAllocationHandle_t* handle, void* fd,
                                           hipMemAllocationHandleType type) {
  ENTER();
  const auto number = reinterpret_cast<uintptr_t>(fd);
  const bool by_value = number < 1 << 20;
  require(type == hipMemHandleTypePosixFileDescriptor && by_value == (version() >= 70100000),
          "this version takes the descriptor the other way");
  *handle = new_handle(fcntl(by_value ? static_cast<int>(number) : *static_cast<int*>(fd), F_DUPFD_CLOEXEC, 0), current,
                       false);
  return hipSuccess;
}

hipError_t hipMemMap(void* at, size_t bytes, size_t offset, hipMemGenericAllocationHandle_t handle,
                     unsigned long long flags) {
  ENTER();
  require(offset == 0 && flags == 0 && bytes == handle->bytes && runtime.reserved.hold(at, bytes),
          "a mapping is of one whole allocation, within a reservation");
  runtime.mapped.add(at, bytes, "something is mapped there already");
  require(mmap(at, bytes, PROT_NONE, MAP_SHARED | MAP_FIXED, handle->fd, 0) == at, "the address is misaligned");
  return hipSuccess;
}

hipError_t hipMemSetAccess(void* at, size_t bytes, const hipMemAccessDesc* access, size_t count) {
  ENTER();
  require(count == 1 && access->flags == hipMemAccessFlagsProtReadWrite && runtime.mapped.hold(at, bytes),
          "access is not given in full, or to what is not mapped");
  uses(access->location.id);
  if (version() / 100000 == 702 && !is_a_sum_of_mappings(at, bytes)) return fail(hipErrorInvalidValue);
  mprotect(at, bytes, PROT_READ | PROT_WRITE);
  return hipSuccess;
}

hipError_t hipMemUnmap(void* at, size_t bytes) {
  ENTER();
  require(runtime.mapped.remove(at) == bytes, "that is not one whole mapping");
  require(mmap(at, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1, 0) == at, "no room");
  return hipSuccess;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
