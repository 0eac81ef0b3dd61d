// HIP's copier. There is one context for each device, so it is three streams.
#include <array>

#include "runtime.hpp"
#include "src/gpu/kernels.hpp"

namespace kshmem::hip {
namespace {

#ifdef __HIP_PLATFORM_NVIDIA__
using Within = WithinSecondContext;  // see test/hip-on-nvidia/gaps.h
#endif

class HipCopier final : public GpuCopier {
 public:
  using SharedStream = std::shared_ptr<OwnedStream::element_type>;
  using Streams = std::array<SharedStream, kQueues>;

  HipCopier(int device, volatile unsigned* flush_register, Streams streams)
      : device_(device), streams_(std::move(streams)), flush_register_(flush_register) {}
  HipCopier(int device, volatile unsigned* flush_register) : device_(device), flush_register_(flush_register) {
    const Within within(device_);
    for (SharedStream& stream : streams_) stream = urgent_stream(device);
  }

  // ROCm gives a process four hardware queues of each priority, so further streams would only wait for each other.
  std::unique_ptr<GpuCopier> sibling(bool /*own_queues*/) const override {
    return std::make_unique<HipCopier>(device_, flush_register_, streams_);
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

  void launch_list(Queue /*queue*/, CopyList::Launch launch) override {
    const Within within(device_);
    if (const char* problem = kernels::launch_list(launch, streams_[kHelper].get()))
      throw Error("cannot launch the kernel that copies records: ", problem);
  }

  void mark(Queue queue, u64* pinned_word, u64 value) override {
    const Within within(device_);
    check(hipStreamWriteValue64(streams_[queue].get(), pinned_word, value, 0), "hipStreamWriteValue64");
  }

  void poll() override {
    if (++polls_ % 4096 != 0) return;
    const Within within(device_);
    for (const SharedStream& stream : streams_) is_idle(stream.get(), "a copy to or from GPU memory");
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
  Streams streams_;
  volatile unsigned* flush_register_;
  unsigned polls_ = 0;
};

}  // namespace

std::unique_ptr<GpuCopier> make_copier(int device, volatile unsigned* flush_register) {
  return std::make_unique<HipCopier>(device, flush_register);
}

}  // namespace kshmem::hip
