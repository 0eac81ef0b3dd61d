// The fake CUDA driver's memory. An allocation is a file in memory, whose last bytes say whose it is.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>

#include "driver.hpp"

using namespace fake;

namespace {

constexpr std::size_t kGranule = 2 << 20;
constexpr int kUnused = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;

// A handle and a mapping each hold a reference.
struct Allocation {
  int fd;
  std::size_t bytes;
  Gpu owner;
  int exportable_as, references = 1;
};

struct FabricHandle {
  pid_t process;
  int fd;
};

Allocation& allocation_of(CUmemGenericAllocationHandle handle) { return *reinterpret_cast<Allocation*>(handle); }

CUmemGenericAllocationHandle new_handle(const Allocation& allocation) {
  ++driver.allocations;
  return reinterpret_cast<CUmemGenericAllocationHandle>(new Allocation(allocation));
}

void drop(CUmemGenericAllocationHandle handle) {
  if (--allocation_of(handle).references != 0) return;
  close(allocation_of(handle).fd);
  delete &allocation_of(handle);
  --driver.allocations;
}

bool is_whole(CUdeviceptr at, std::size_t bytes) { return bytes != 0 && (at | bytes) % kGranule == 0; }

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
CUresult cuMemGetInfo(size_t* free, size_t* total) {
  ENTER();
  needs_context();
  *free = *total = std::size_t{4} << 30;
  return CUDA_SUCCESS;
}

CUresult cuMemAddressReserve(CUdeviceptr* range, size_t bytes, size_t alignment, CUdeviceptr wish,
                             unsigned long long flags) {
  ENTER();
  require(is_whole(0, bytes) && alignment == 0 && wish == 0 && flags == 0, "a reservation's size or flags are wrong");
  if (bytes >> 30 > static_cast<std::size_t>(number("FAKE_CUDA_ADDRESS_GIB", 1 << 20))) return CUDA_ERROR_OUT_OF_MEMORY;
  auto* room = static_cast<char*>(mmap(nullptr, bytes + kGranule, PROT_NONE, kUnused, -1, 0));
  if (room == MAP_FAILED) return CUDA_ERROR_OUT_OF_MEMORY;
  char* start = room + -reinterpret_cast<uintptr_t>(room) % kGranule;
  munmap(room, start - room);
  munmap(start + bytes, room + kGranule - start);
  driver.reserved.add(start, bytes, "a range was unmapped behind the driver's back");
  *range = reinterpret_cast<CUdeviceptr>(start);
  return CUDA_SUCCESS;
}

CUresult cuMemAddressFree(CUdeviceptr range, size_t bytes) {
  ENTER();
  require(driver.reserved.remove(host_pointer(range)) == bytes && !driver.mapped.any_within(host_pointer(range), bytes),
          "that is not one whole reservation, or part of it is still mapped");
  munmap(host_pointer(range), bytes);
  return CUDA_SUCCESS;
}

CUresult cuMemCreate(CUmemGenericAllocationHandle* handle, size_t bytes, const CUmemAllocationProp* properties,
                     unsigned long long flags) {
  ENTER();
  require(is_whole(0, bytes) && flags == 0 && properties->type == CU_MEM_ALLOCATION_TYPE_PINNED &&
              properties->location.type == CU_MEM_LOCATION_TYPE_DEVICE,
          "the size, the flags or the place of an allocation are wrong");
  uses(properties->location.id);
  const int types = properties->requestedHandleTypes;
  if ((types & CU_MEM_HANDLE_TYPE_FABRIC) != 0) {
    require(has_fabric(), "a fabric handle was asked for on a machine that is in no NVLink domain");
    if (setting("FAKE_CUDA_FABRIC") == "no-channel") return CUDA_ERROR_NOT_PERMITTED;
  }
  const Allocation made{memfd_create("fake-cuda", MFD_CLOEXEC), bytes, gpu_of(properties->location.id), types};
  require(pwrite(made.fd, &made.owner, sizeof(Gpu), static_cast<off_t>(bytes)) == sizeof(Gpu), "no room");
  *handle = new_handle(made);
  return CUDA_SUCCESS;
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle) {
  ENTER();
  drop(handle);
  return CUDA_SUCCESS;
}

CUresult cuMemRetainAllocationHandle(CUmemGenericAllocationHandle* handle, void* address) {
  ENTER();
  const auto found = driver.mappings.find(const_cast<char*>(driver.mapped.around(address).first));
  if (found == driver.mappings.end()) return CUDA_ERROR_INVALID_VALUE;
  ++allocation_of(*handle = found->second.allocation).references;
  return CUDA_SUCCESS;
}

CUresult cuMemGetAddressRange(CUdeviceptr* start, size_t* bytes, CUdeviceptr address) {
  ENTER();
  const auto [first, size] = driver.mapped.around(host_pointer(address));
  *start = reinterpret_cast<CUdeviceptr>(first);
  *bytes = size;
  return size != 0 ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

CUresult cuMemExportToShareableHandle(void* result, CUmemGenericAllocationHandle handle, CUmemAllocationHandleType type,
                                      unsigned long long flags) {
  ENTER();
  const Allocation& allocation = allocation_of(handle);
  require(flags == 0, "the flags must be 0");
  if ((allocation.exportable_as & type) == 0) return CUDA_ERROR_INVALID_VALUE;
  if (type == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR) {
    *static_cast<int*>(result) = fcntl(allocation.fd, F_DUPFD_CLOEXEC, 0);
  } else {
    const FabricHandle made{getpid(), allocation.fd};
    std::memcpy(std::memset(result, 0, sizeof(CUmemFabricHandle)), &made, sizeof(made));
  }
  return CUDA_SUCCESS;
}

CUresult cuMemImportFromShareableHandle(CUmemGenericAllocationHandle* handle, void* given,
                                        CUmemAllocationHandleType type) {
  ENTER();
  needs_context();
  const bool by_fabric = type == CU_MEM_HANDLE_TYPE_FABRIC;
  if (by_fabric && setting("FAKE_CUDA_FABRIC") != "rack" && setting("FAKE_CUDA_FABRIC") != "cliques")
    return CUDA_ERROR_NOT_PERMITTED;
  FabricHandle place{getpid(), static_cast<int>(reinterpret_cast<intptr_t>(given))};
  if (by_fabric) std::memcpy(&place, given, sizeof(place));
  const std::string path = "/proc/" + std::to_string(place.process) + "/fd/" + std::to_string(place.fd);
  Allocation found{open(path.c_str(), O_RDWR | O_CLOEXEC), 0, {}, 0};
  struct stat file{};
  require(found.fd >= 0 && fstat(found.fd, &file) == 0, "that handle is of no memory");
  found.bytes = static_cast<std::size_t>(file.st_size) / kGranule * kGranule;
  const bool is_memory = pread(found.fd, &found.owner, sizeof(Gpu), static_cast<off_t>(found.bytes)) == sizeof(Gpu);
  const bool is_near = found.owner.machine == machine();
  require(!is_memory || is_near || (by_fabric && wire_between(gpu_of(driver.device), found.owner) == Wire::nvlink),
          "that memory is on a host outside this one's NVLink domain");
  if (!is_memory || (is_near && !may_open(found.owner))) {
    close(found.fd);
    return is_memory ? CUDA_ERROR_INVALID_DEVICE : CUDA_ERROR_INVALID_VALUE;
  }
  *handle = new_handle(found);
  return CUDA_SUCCESS;
}

CUresult cuMemMap(CUdeviceptr at, size_t bytes, size_t offset, CUmemGenericAllocationHandle handle,
                  unsigned long long flags) {
  ENTER();
  Allocation& allocation = allocation_of(handle);
  char* start = host_pointer(at);
  require(is_whole(at, bytes) && offset == 0 && flags == 0 && bytes == allocation.bytes &&
              driver.reserved.hold(start, bytes),
          "a mapping is of one whole allocation, within a reservation");
  driver.mapped.add(start, bytes, "something is mapped there already");
  driver.mappings[start] = {bytes, handle, allocation.owner};
  ++allocation.references;
  require(mmap(start, bytes, PROT_NONE, MAP_SHARED | MAP_FIXED, allocation.fd, 0) == start, "no room");
  return CUDA_SUCCESS;
}

CUresult cuMemSetAccess(CUdeviceptr at, size_t bytes, const CUmemAccessDesc* access, size_t count) {
  ENTER();
  const auto found = driver.mappings.find(host_pointer(at));
  require(count == 1 && access->flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE && found != driver.mappings.end() &&
              found->second.bytes == bytes,
          "access is not given in full, or not to one whole mapping");
  uses(access->location.id);
  if (wire_to(host_pointer(at)) == Wire::none) return CUDA_ERROR_INVALID_DEVICE;
  found->second.accessible = mprotect(host_pointer(at), bytes, PROT_READ | PROT_WRITE) == 0;
  return CUDA_SUCCESS;
}

CUresult cuMemUnmap(CUdeviceptr at, size_t bytes) {
  ENTER();
  char* start = host_pointer(at);
  require(driver.mapped.remove(start) == bytes, "that is not one whole mapping");
  drop(driver.mappings.extract(start).mapped().allocation);
  require(mmap(start, bytes, PROT_NONE, kUnused | MAP_FIXED, -1, 0) == start, "no room");
  return CUDA_SUCCESS;
}

CUresult cuMemHostRegister(void* memory, size_t bytes, unsigned flags) {
  ENTER();
  needs_context();
  require(bytes != 0 && (flags & CU_MEMHOSTREGISTER_DEVICEMAP) != 0, "the range is empty, or not to be mapped");
  driver.registered.add(memory, bytes, "part of it is registered already");
  return CUDA_SUCCESS;
}

CUresult cuMemHostUnregister(void* memory) {
  ENTER();
  needs_context();
  require(driver.registered.remove(memory) != 0, "no registered range begins there");
  return CUDA_SUCCESS;
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr* seen, void* memory, unsigned flags) {
  ENTER();
  require(flags == 0 && driver.registered.hold(memory, 1), "it is not registered");
  *seen = reinterpret_cast<CUdeviceptr>(memory);
  return CUDA_SUCCESS;
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute* asked, void** answers, CUdeviceptr pointer) {
  ENTER();
  require(count == 1 && *asked == CU_POINTER_ATTRIBUTE_MEMORY_TYPE, "the fake knows no other attribute");
  unsigned& type = *static_cast<unsigned*>(*answers) = 0;
  if (driver.mapped.hold(host_pointer(pointer), 1)) type = CU_MEMORYTYPE_DEVICE;
  if (driver.registered.hold(host_pointer(pointer), 1)) type = CU_MEMORYTYPE_HOST;
  return CUDA_SUCCESS;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
