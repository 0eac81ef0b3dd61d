// The CPU plug-in. It emulates a GPU whose memory the host reaches only through the copier and the inbox, so that the
// paths taken are those of a real one.
#include <atomic>
#include <cstring>
#include <deque>
#include <functional>

#include "device/platform/cpu_runtime.hpp"
#include "queues.hpp"
#include "src/gpu/kernels.hpp"
#include "src/gpu/on_host_memory.hpp"
#include "src/support/error.hpp"

namespace kshmem::cpu {
namespace {

// A copy engine moves an aligned word whole, so kernels may update or await it meanwhile.
void copy_as_an_engine(void* to, const void* from, u64 bytes) {
  const auto whole = [=]<class Word>(Word /*type*/) {
    if (bytes != sizeof(Word) || (address_bits(to) | address_bits(from)) % sizeof(Word) != 0) return false;
    __atomic_store_n(static_cast<Word*>(to), __atomic_load_n(static_cast<const Word*>(from), __ATOMIC_ACQUIRE),
                     __ATOMIC_RELEASE);
    return true;
  };
  if (!whole(u64{}) && !whole(u32{}) && !whole(u16{})) std::memmove(to, from, bytes);
}

// Copies wait for the next poll, and the two directions take turns at going first. Code that forgets to wait for a
// copy then fails here too.
class CpuCopier final : public GpuCopier {
 public:
  CpuCopier() = default;
  CpuCopier(const CpuCopier&) = delete;
  CpuCopier& operator=(const CpuCopier&) = delete;
  ~CpuCopier() override {
    if (helper_ != nullptr) kshmem_cpu_stream_destroy(helper_);
  }

  std::unique_ptr<GpuCopier> sibling(bool /*own_queues*/) const override { return std::make_unique<CpuCopier>(); }

  void write(void* gpu, const void* pinned, u64 bytes) override { later(kInward, gpu, pinned, bytes); }
  void copy(void* gpu, const void* other_gpu, u64 bytes) override { later(kInward, gpu, other_gpu, bytes); }
  void read(void* pinned, const void* gpu, u64 bytes) override { later(kOutward, pinned, gpu, bytes); }

  void serve_inbox(Control* control, Pinned* pinned) override {
    if (const char* problem = kernels::launch_helper(control, pinned, helper())) throw Error(problem);
  }
  void launch_list(Queue /*queue*/, CopyList::Launch launch) override {
    if (const char* problem = kernels::launch_list(launch, helper())) throw Error(problem);
  }

  void mark(Queue queue, u64* pinned_word, u64 value) override {
    std::function<void()> store = [=] { std::atomic_ref(*pinned_word).store(value, std::memory_order_release); };
    if (queue != kHelper) return work_[queue].push_back(std::move(store));
    using Store = std::function<void()>;
    kshmem_cpu_launch(
        1, 1, 0, helper_, false, [](void* call) { (*static_cast<Store*>(call))(); },
        [](void* call) { delete static_cast<Store*>(call); }, new Store(std::move(store)));
  }

  void poll() override {
    auto& work = work_[++polls_ % 2];
    for (; !work.empty(); work.pop_front()) work.front()();
  }

  void admit_network_writes() override { std::atomic_thread_fence(std::memory_order_seq_cst); }

 private:
  kshmem_cpu_stream* helper() { return helper_ != nullptr ? helper_ : helper_ = kshmem_cpu_stream_create(); }
  void later(Queue queue, void* to, const void* from, u64 bytes) {
    work_[queue].emplace_back([=] { copy_as_an_engine(to, from, bytes); });
  }

  std::deque<std::function<void()>> work_[2];
  kshmem_cpu_stream* helper_ = nullptr;
  unsigned polls_ = 0;
};

class CpuStream final : public WorkStream {
 public:
  CpuStream() = default;
  CpuStream(const CpuStream&) = delete;
  CpuStream& operator=(const CpuStream&) = delete;
  ~CpuStream() override { kshmem_cpu_stream_destroy(stream_); }

  void* handle() const override { return stream_; }
  bool idle() override { return kshmem_cpu_is_idle(stream_); }

 private:
  kshmem_cpu_stream* stream_ = kshmem_cpu_stream_create();
};

class CpuGpu final : public GpuOnHostMemory {
 public:
  using GpuOnHostMemory::GpuOnHostMemory;

  Facts facts() const override {
    return {"emulated on the CPU", text(getpid()), false, DeviceMemory::Kind::host, 0, true};
  }
  int multiprocessors(int /*sharers*/) const override { return kshmem_cpu_multiprocessors(); }
  void enter() override {}
  void synchronize() override { kshmem_cpu_synchronize_all(); }
  void synchronize(void* stream) override { kshmem_cpu_synchronize(static_cast<kshmem_cpu_stream*>(stream)); }
  bool default_stream_is_busy() override { return !kshmem_cpu_is_idle(nullptr); }

  const char* write_state(const kshmem_module* module, const State& state) override {
    return module != nullptr ? module->write(&state, nullptr) : kernels::write_state(state, nullptr);
  }

  std::unique_ptr<GpuCopier> open_copier(bool /*isolated*/) override { return std::make_unique<CpuCopier>(); }

  void launch(const StreamOp& op, void* stream) override {
    if (const char* problem = kernels::launch(op, stream)) throw Error("cannot launch on the stream: ", problem);
  }

  std::unique_ptr<WorkStream> open_stream() override { return std::make_unique<CpuStream>(); }
  std::unique_ptr<Queues> open_queues() override { return make_queues(); }
  void* map_doorbell(void* page, u64 /*bytes*/) override { return page; }
};

class CpuPlatform final : public Platform {
 public:
  int devices() const override { return 1; }
  int chosen() const override { return 0; }
  std::string bus(int /*device*/) const override { return {}; }
  std::unique_ptr<Gpu> open(int /*device*/, int pes_on_host) override { return std::make_unique<CpuGpu>(pes_on_host); }
};

}  // namespace
}  // namespace kshmem::cpu

kshmem::Platform* kshmem_open_platform() { return new kshmem::cpu::CpuPlatform; }
