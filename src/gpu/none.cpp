#include "none.hpp"

#include <atomic>
#include <cstring>

#include "on_host_memory.hpp"

namespace kshmem {
namespace {

// The CPU reaches this heap by itself, so only start-up's trials come this way.
class PlainCopier final : public GpuCopier {
 public:
  void write(void* gpu, const void* pinned, u64 bytes) override { std::memcpy(gpu, pinned, bytes); }
  void copy(void* gpu, const void* other_gpu, u64 bytes) override { std::memmove(gpu, other_gpu, bytes); }
  void read(void* pinned, const void* gpu, u64 bytes) override { std::memcpy(pinned, gpu, bytes); }
  void serve_inbox(Control* /*control*/, Pinned* /*pinned*/) override { throw Error("a PE with no GPU has no inbox"); }
  void launch_list(Queue /*queue*/, CopyList::Launch /*launch*/) override {
    throw Error("a PE with no GPU has no kernels");
  }
  void mark(Queue /*queue*/, u64* pinned_word, u64 value) override {
    std::atomic_ref(*pinned_word).store(value, std::memory_order_release);
  }
  void poll() override {}
  void admit_network_writes() override {}
  std::unique_ptr<GpuCopier> sibling(bool /*own_queues*/) const override { return std::make_unique<PlainCopier>(); }
};

class NoGpu final : public GpuOnHostMemory {
 public:
  NoGpu(std::string absence, int pes_on_host) : GpuOnHostMemory(pes_on_host), absence_(std::move(absence)) {}

  Facts facts() const override { return {"none", {}, false, DeviceMemory::Kind::host, 0, true}; }
  std::string_view absence() const override { return absence_; }
  int multiprocessors(int /*sharers*/) const override { return 0; }
  void enter() override { throw Error(absence_); }
  void synchronize() override {}
  void synchronize(void* /*stream*/) override {}

  const char* write_state(const kshmem_module* /*module*/, const State& /*state*/) override { return nullptr; }
  std::unique_ptr<GpuCopier> open_copier(bool /*isolated*/) override { return std::make_unique<PlainCopier>(); }
  void launch(const StreamOp& /*job*/, void* /*stream*/) override { throw Error(absence_); }
  std::unique_ptr<WorkStream> open_stream() override { throw Error(absence_); }
  std::unique_ptr<Queues> open_queues() override { throw Error(absence_); }
  void* map_doorbell(void* /*page*/, u64 /*bytes*/) override { throw Error(absence_); }

 private:
  std::string absence_;
};

class NoPlatform final : public Platform {
 public:
  explicit NoPlatform(std::string absence) : absence_(std::move(absence)) {}
  int devices() const override { return 1; }
  int chosen() const override { return 0; }
  std::string bus(int /*device*/) const override { return {}; }
  std::unique_ptr<Gpu> open(int /*device*/, int pes_on_host) override {
    return std::make_unique<NoGpu>(absence_, pes_on_host);
  }

 private:
  std::string absence_;
};

}  // namespace

std::unique_ptr<Platform> make_no_platform(std::string absence) {
  return std::make_unique<NoPlatform>(std::move(absence));
}

}  // namespace kshmem
