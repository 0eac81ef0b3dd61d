// CUDA's queues: streams with memory operations, in a context of their own.
#include <algorithm>
#include <cstdlib>
#include <vector>

#include "driver.hpp"

namespace kshmem::cuda {
namespace {

// Streams take turns at this many hardware queues.
u32 connections() {
  const char* given = std::getenv("CUDA_DEVICE_MAX_CONNECTIONS");
  return static_cast<u32>(std::clamp(given != nullptr ? std::strtol(given, nullptr, 10) : 8, 1L, 32L));
}

class CudaQueues final : public Queues {
 public:
  explicit CudaQueues(CUdevice device) : device_(device), context_(make_context(device)), streams_(connections()) {
    const Within within(context_.get());
    for (OwnedStream& stream : streams_) stream = urgent_stream();
    warm_up();
  }

  u32 count() const override { return static_cast<u32>(streams_.size()); }

  void wait(u32 queue, const void* word, u64 value) override {
    const Within within(context_.get());
    check(cuStreamWaitValue64(streams_[queue].get(), device_pointer(word), value, CU_STREAM_WAIT_VALUE_GEQ),
          "cuStreamWaitValue64");
  }

  void copy(u32 queue, void* to, const void* from, u64 bytes) override {
    const Within within(context_.get());
    check(cuMemcpyDtoDAsync(device_pointer(to), device_pointer(from), bytes, streams_[queue].get()),
          "cuMemcpyDtoDAsync");
  }

  void write(u32 queue, const std::vector<Write>& writes) override {
    std::vector<CUstreamBatchMemOpParams> batch(writes.size());
    std::ranges::transform(writes, batch.begin(), [](const Write& write) {
      CUstreamBatchMemOpParams entry{};
      entry.writeValue.operation = write.size == 8 ? CU_STREAM_MEM_OP_WRITE_VALUE_64 : CU_STREAM_MEM_OP_WRITE_VALUE_32;
      entry.writeValue.address = device_pointer(write.word);
      entry.writeValue.value64 = write.value;  // the narrow value is its low half
      return entry;
    });
    const Within within(context_.get());
    check(cuStreamBatchMemOp(streams_[queue].get(), static_cast<unsigned>(batch.size()), batch.data(), 0),
          "cuStreamBatchMemOp");
  }

  bool is_empty(u32 queue) override {
    const Within within(context_.get());
    const CUresult status = query(streams_[queue].get());
    if (status != CUDA_ERROR_NOT_READY) check(status, "work in the GPU's queues");
    return status == CUDA_SUCCESS;
  }

  char* reserve(u64 bytes) override {
    const Within within(context_.get());
    CUdeviceptr range = 0;
    check(cuMemAddressReserve(&range, bytes, 0, 0, 0), "cuMemAddressReserve");
    return reinterpret_cast<char*>(range);
  }

  void release(char* range, u64 bytes) noexcept override {
    const Within within(context_.get());
    cuMemAddressFree(device_pointer(range), bytes);
  }

  void mirror(char* at, char* piece, u64 bytes) override {
    const Within within(context_.get());
    Allocation allocation;
    check(cuMemRetainAllocationHandle(&allocation.handle, piece), "cuMemRetainAllocationHandle");
    allocation.map(at, bytes, device_);
  }

  void unmap(char* at, u64 bytes) noexcept override {
    const Within within(context_.get());
    cuMemUnmap(device_pointer(at), bytes);
  }

 private:
  // The driver may load its kernels for copying at their first use, which would wait for a queue that is armed.
  void warm_up() {
    constexpr u64 kHalf = 8 << 20;
    CUdeviceptr memory = 0;
    check(cuMemAlloc(&memory, 2 * kHalf), "cuMemAlloc");
    for (const u64 bytes : {u64{8}, u64{4099}, u64{64} << 10, kHalf / 2}) {
      for (const u64 shift : {0, 1, 4}) cuMemcpyDtoDAsync(memory + kHalf, memory + shift, bytes, streams_[0].get());
    }
    const CUresult status = cuStreamSynchronize(streams_[0].get());
    cuMemFree(memory);
    check(status, "a trial copy");
  }

  CUdevice device_;
  OwnedContext context_;
  std::vector<OwnedStream> streams_;
};

}  // namespace

std::unique_ptr<Queues> make_queues(CUdevice device) { return std::make_unique<CudaQueues>(device); }

}  // namespace kshmem::cuda
