// The heap for runtimes that cannot map coherent memory piece by piece: one allocation, shared by its IPC handle.
#pragma once

#include <cstring>

#include "runtime.hpp"

namespace kshmem::hip {

class IpcHeap final : public FixedBacking {
 public:
  explicit IpcHeap(int device) : device_(device) {}

  // Flags lie anywhere in the heap, so all of it must be coherent while kernels run. Before ROCm 6, only the
  // fine-grained kind is.
  char* allocate(u64 bytes) override {
    constexpr unsigned kUncachedFlag = 3;  // by number, for older headers
    const Within within(device_);
    void* memory = nullptr;
    hipError_t status = hipExtMallocWithFlags(&memory, bytes, kUncachedFlag);
    if (!succeeds(status) && status == hipErrorInvalidValue)
      status = hipExtMallocWithFlags(&memory, bytes, hipDeviceMallocFinegrained);
    check(status, "hipExtMallocWithFlags");
    return static_cast<char*>(memory);
  }

  void free(char* memory) noexcept override {
    const Within within(device_);
    succeeds(hipFree(memory));
  }

  std::string export_handle(char* memory) override {
    const Within within(device_);
    hipIpcMemHandle_t handle{};
    check(hipIpcGetMemHandle(&handle, memory), "hipIpcGetMemHandle");
    return {reinterpret_cast<const char*>(&handle), sizeof(handle)};
  }

  char* open(const std::string& bytes) override {
    const Within within(device_);
    hipIpcMemHandle_t handle{};
    std::memcpy(&handle, bytes.data(), std::min(bytes.size(), sizeof(handle)));
    void* memory = nullptr;
    check(hipIpcOpenMemHandle(&memory, handle, hipIpcMemLazyEnablePeerAccess), "hipIpcOpenMemHandle");
    return static_cast<char*>(memory);
  }

  void close(char* memory) noexcept override {
    const Within within(device_);
    succeeds(hipIpcCloseMemHandle(memory));
  }

 private:
  int device_;
};

}  // namespace kshmem::hip
