// CUDA's memory. The PE exports a whole allocation, and the NIC maps it in a context of its own and uses copy engines.
#include <cuda.h>

#include "context.hpp"
#include "memory.hpp"

// cuda.h renames some functions by macros, so the name is expanded before it is quoted.
#define QUOTED(name) #name
#define DRIVER(name) reinterpret_cast<decltype(&name)>(dlsym(model::driver(), QUOTED(name)))
#define CHECKED(name, ...) check_cuda(DRIVER(name)(__VA_ARGS__), #name)

namespace model {
namespace {

constexpr const char* kDriver = "libcuda.so.1";
// Without MPS, a plain copy of up to this size to the GPU waits for a time slice, and a copy of several rows does not.
constexpr u64 kLargestQueuedCopy = 24 << 10, kStagingBytes = 1 << 20;

void* driver() {
  static void* const library = dlopen(kDriver, RTLD_NOW);
  return library;
}

void check_cuda(CUresult status, const char* call) {
  if (status != CUDA_SUCCESS) throw Refusal(EFAULT, text("the model's ", call, " failed with CUDA error ", status));
}

// Its stream is idle between calls.
class CopyEngine {
 public:
  // One for the process, on the GPU of the first allocation. It lasts as long.
  static CopyEngine& on(int gpu) {
    static CopyEngine engine(gpu);
    return engine;
  }
  int gpu() const { return gpu_; }

  void read(void* to, CUdeviceptr from, u64 bytes) {
    CHECKED(cuMemcpyDtoHAsync, staging_, from, bytes, stream_);
    CHECKED(cuStreamSynchronize, stream_);
    std::memcpy(to, staging_, bytes);
  }

  void write(CUdeviceptr to, const void* from, u64 bytes) {
    std::memcpy(staging_, from, bytes);
    const u64 head = std::min<u64>(-to % 8, bytes), words = (bytes - head) / 8;
    write_part_of_word(to, 0, head);
    write_words(to, head, words);
    write_part_of_word(to, head + 8 * words, (bytes - head) % 8);
    CHECKED(cuStreamSynchronize, stream_);
  }

 private:
  explicit CopyEngine(int gpu) : gpu_(gpu) {
    CUdevice device = 0;
    CUcontext context = nullptr;
    CHECKED(cuDeviceGet, &device, gpu);
    CHECKED(cuDevicePrimaryCtxRetain, &context, device);
    CHECKED(cuCtxSetCurrent, context);
    CHECKED(cuStreamCreate, &stream_, CU_STREAM_NON_BLOCKING);
    CHECKED(cuMemHostAlloc, reinterpret_cast<void**>(&staging_), kStagingBytes, 0);
  }

  // Rows would split a single word.
  void write_words(CUdeviceptr to, u64 offset, u64 words) {
    if (words == 1) {
      u64 word = 0;
      std::memcpy(&word, staging_ + offset, sizeof(word));
      CHECKED(cuStreamWriteValue64, stream_, to + offset, word, 0);
    } else if (words > 1) {
      const u64 rows = 8 * words > kLargestQueuedCopy ? 1 : words;
      write_rows(to, offset, rows, 8 * words / rows);
    }
  }

  void write_part_of_word(CUdeviceptr to, u64 offset, u64 bytes) {
    if (bytes == 4 && (to + offset) % 4 == 0) {
      u32 half = 0;
      std::memcpy(&half, staging_ + offset, sizeof(half));
      CHECKED(cuStreamWriteValue32, stream_, to + offset, half, 0);
    } else if (bytes != 0) {
      write_rows(to, offset, bytes, 1);
    }
  }

  void write_rows(CUdeviceptr to, u64 offset, u64 count, u64 width) {
    CUDA_MEMCPY2D rows{};  // NOLINT(*invalid-enum-default-initialization)
    rows.srcMemoryType = CU_MEMORYTYPE_HOST;
    rows.srcHost = staging_ + offset;
    rows.dstMemoryType = CU_MEMORYTYPE_DEVICE;
    rows.dstDevice = to + offset;
    rows.srcPitch = rows.dstPitch = rows.WidthInBytes = width;
    rows.Height = count;
    CHECKED(cuMemcpy2DAsync, &rows, stream_);
  }

  int gpu_;
  CUstream stream_ = nullptr;
  char* staging_ = nullptr;
};

class CudaMemory final : public Memory {
 public:
  explicit CudaMemory(const Backing& backing) : backing_(backing) {}
  ~CudaMemory() override {
    if (start_ != 0) DRIVER(cuMemUnmap)(start_, backing_.whole_bytes);
    if (start_ != 0) DRIVER(cuMemAddressFree)(start_, backing_.whole_bytes);
    if (allocation_ != 0) DRIVER(cuMemRelease)(allocation_);
  }

  void map(const Descriptor& file) {
    CHECKED(cuInit, 0);
    engine_ = &CopyEngine::on(backing_.gpu);
    CHECKED(cuMemImportFromShareableHandle, &allocation_, reinterpret_cast<void*>(std::intptr_t{file.get()}),
            CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);
    CHECKED(cuMemAddressReserve, &start_, backing_.whole_bytes, 0, 0, 0);
    CHECKED(cuMemMap, start_, backing_.whole_bytes, 0, allocation_, 0);
    const CUmemAccessDesc access{{CU_MEM_LOCATION_TYPE_DEVICE, engine_->gpu()}, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CHECKED(cuMemSetAccess, start_, backing_.whole_bytes, &access, 1);
  }

  void read(u64 offset, void* to, u64 bytes) override {
    for (u64 done = 0; done < bytes; done += kStagingBytes)
      engine_->read(static_cast<char*>(to) + done, at(offset + done), std::min(bytes - done, kStagingBytes));
  }
  void write(u64 offset, const void* from, u64 bytes) override {
    for (u64 done = 0; done < bytes; done += kStagingBytes)
      engine_->write(at(offset + done), static_cast<const char*>(from) + done, std::min(bytes - done, kStagingBytes));
  }

 private:
  CUdeviceptr at(u64 offset) const { return start_ + backing_.offset + offset; }

  Backing backing_;
  CopyEngine* engine_ = nullptr;
  CUmemGenericAllocationHandle allocation_ = 0;
  CUdeviceptr start_ = 0;
};

}  // namespace

Descriptor export_from_cuda(Message& range) {
  CUmemGenericAllocationHandle allocation = 0;
  if (dlopen(kDriver, RTLD_NOW | RTLD_NOLOAD) == nullptr ||
      DRIVER(cuMemRetainAllocationHandle)(&allocation, reinterpret_cast<void*>(range.address)) != CUDA_SUCCESS)
    return Descriptor();
  CUdeviceptr start = 0;
  std::size_t bytes = 0;
  int fd = -1, gpu = 0;
  CUpointer_attribute asked[] = {CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR, CU_POINTER_ATTRIBUTE_MAPPING_SIZE,
                                 CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL};
  void* answers[] = {&start, &bytes, &gpu};
  try {
    for (std::size_t index = 0; index < std::size(asked); ++index)
      CHECKED(cuPointerGetAttribute, answers[index], asked[index], range.address);
    CHECKED(cuMemExportToShareableHandle, &fd, allocation, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0);
    CHECKED(cuMemRelease, allocation);
  } catch (const Refusal& failure) {
    give_up(failure.what());
  }
  if (range.address + range.bytes > start + bytes) give_up("the model cannot register several CUDA allocations as one");
  range.backing = {Backing::cuda, range.address - start, bytes, gpu};
  return Descriptor(fd);
}

std::shared_ptr<Memory> import_from_cuda(const Backing& backing, const Descriptor& file) {
  if (driver() == nullptr) throw Refusal(EFAULT, text("the model cannot load ", kDriver));
  auto memory = std::make_shared<CudaMemory>(backing);
  memory->map(file);
  return memory;
}

}  // namespace model

// The model's doorbell registers are ordinary memory, which the driver does not take for a device's.
INTERPOSED CUresult cuMemHostRegister(void* start, size_t bytes, unsigned flags) {
  if (model::is_uar_page(start)) flags &= ~CU_MEMHOSTREGISTER_IOMEMORY;
  return DRIVER(cuMemHostRegister)(start, bytes, flags);
}
