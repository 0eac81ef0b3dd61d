// The backend of torch.distributed._symmetric_memory: tensors on a symmetric heap, and their handles.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <torch/csrc/distributed/c10d/GroupRegistry.hpp>
#include <torch/csrc/distributed/c10d/symm_mem/SymmetricMemory.hpp>

#include "queues.hpp"

namespace kshmem::pytorch {

namespace symm = c10d::symmetric_memory;

// An allocation: the tensor's bytes, PyTorch's signal pad, and the words of a handle's own signals and barriers. Those
// cannot be the pad's, since the library's signals are twice as wide.
struct Block {
  Block(size_t tensor_bytes, c10::Device place) : bytes(tensor_bytes), device(place) {}

  size_t pad_offset() const { return (bytes + 255) / 256 * 256; }
  size_t words() const { return pad_bytes / sizeof(uint32_t); }
  size_t signals_offset() const { return pad_offset() + (pad_bytes + 255) / 256 * 256; }
  size_t total_bytes() const { return signals_offset() + 2 * words() * sizeof(uint64_t); }
  uint64_t* signals() const { return reinterpret_cast<uint64_t*>(base + signals_offset()); }
  uint64_t* barriers() const { return signals() + words(); }

  size_t bytes;
  c10::Device device;
  size_t pad_bytes = symm::get_signal_pad_size();
  char* base = nullptr;
};

class Handle : public symm::SymmetricMemory {
 public:
  Handle(std::shared_ptr<const Block> block, char* buffer, int rank, std::vector<int> pes)
      : block_(std::move(block)),
        bytes_(block_->bytes - static_cast<size_t>(buffer - block_->base)),
        rank_(rank),
        pes_(std::move(pes)) {
    for (const int pe : pes_) {
      buffers_.push_back(shmem_ptr(buffer, pe));
      pads_.push_back(shmem_ptr(block_->base + block_->pad_offset(), pe));
    }
    buffers_on_device_ = on_device(buffers_);
    pads_on_device_ = on_device(pads_);
    pes_on_device_ = on_device(pes_);
  }

  std::vector<void*> get_buffer_ptrs() override { return buffers_; }
  std::vector<void*> get_signal_pad_ptrs() override { return pads_; }
  void** get_buffer_ptrs_dev() override { return static_cast<void**>(buffers_on_device_.data_ptr()); }
  void** get_signal_pad_ptrs_dev() override { return static_cast<void**>(pads_on_device_.data_ptr()); }
  size_t get_buffer_size() override { return bytes_; }
  size_t get_offset() override { return 0; }
  bool has_multicast_support() override { return false; }
  void* get_multicast_ptr() override { return nullptr; }
  int get_rank() override { return rank_; }
  int get_world_size() override { return static_cast<int>(pes_.size()); }
  c10::Device get_device() override { return block_->device; }
  const std::vector<int>& get_rank_to_global_rank() override { return pes_; }
  int* get_rank_to_global_rank_dev() override { return static_cast<int*>(pes_on_device_.data_ptr()); }
  bool world_within_direct_access() override { return std::ranges::find(buffers_, nullptr) == buffers_.end(); }

  // A member's signal for the next barrier may be counted for this one, but it is sent only once all have come.
  void barrier(int channel, size_t timeout_ms) override {
    uint64_t* word = block_->barriers() + checked_channel("barrier", channel);
    Calls calls = calls_with(timeout_ms);
    calls.quiet();
    for (size_t step = 1; step < pes_.size(); ++step)
      calls.signal(word, 1, NVSHMEM_SIGNAL_ADD, pes_[(static_cast<size_t>(rank_) + step) % pes_.size()]);
    take(calls, word, pes_.size() - 1);
  }

  void put_signal(int to, int channel, size_t timeout_ms) override {
    uint64_t* word = signal_word("put_signal", channel, rank_);
    const int pe = pes_[checked_rank("put_signal", to)];
    Calls calls = calls_with(timeout_ms);
    calls.quiet();
    calls.signal(word, 1, NVSHMEM_SIGNAL_ADD, pe);
  }

  void wait_signal(int from, int channel, size_t timeout_ms) override {
    uint64_t* word = signal_word("wait_signal", channel, from);
    Calls calls = calls_with(timeout_ms);
    take(calls, word, 1);
  }

 private:
  template <class T>
  at::Tensor on_device(std::vector<T>& values) const {
    const auto bytes = static_cast<int64_t>(values.size() * sizeof(T));
    return at::from_blob(static_cast<void*>(values.data()), {bytes}, at::kByte).to(block_->device);
  }

  Calls calls_with(size_t timeout_ms) const {
    require_running();
    if (block_->device.is_cpu()) return {Mode::host, nullptr, Duration(timeout_ms)};
    return {Mode::stream, current_stream(block_->device).native_handle(), Duration::zero()};
  }

  static void take(Calls& calls, uint64_t* word, uint64_t count) {
    calls.wait(word, NVSHMEM_CMP_GE, count);
    calls.signal(word, -count, NVSHMEM_SIGNAL_ADD, nvshmem_my_pe());
    calls.quiet();
  }

  size_t checked_rank(const char* call, int rank) const {
    TORCH_CHECK_VALUE(static_cast<size_t>(rank) < pes_.size(), call, ": rank ", rank, " is out of range; use 0 to ",
                      pes_.size() - 1);
    return static_cast<size_t>(rank);
  }
  size_t checked_channel(const char* call, int channel) const {
    const size_t channels = block_->words() / pes_.size();
    TORCH_CHECK_VALUE(static_cast<size_t>(channel) < channels, call, ": channel ", channel,
                      " is out of range; the signal pad has room for ", channels);
    return static_cast<size_t>(channel);
  }
  uint64_t* signal_word(const char* call, int channel, int sender) const {
    return block_->signals() + checked_channel(call, channel) * pes_.size() + checked_rank(call, sender);
  }

  std::shared_ptr<const Block> block_;
  size_t bytes_;
  int rank_;
  std::vector<int> pes_;
  std::vector<void*> buffers_, pads_;  // null for a member that is not mapped
  at::Tensor buffers_on_device_, pads_on_device_, pes_on_device_;
};

// Garbage collection frees a tensor at another time on each rank, so freeing only notes that. Each allocation, which is
// collective anyway, gives back the blocks that all ranks have let go of.
class Allocator : public symm::SymmetricMemoryAllocator {
 public:
  explicit Allocator(c10::DeviceType type) : type_(type) {}

  void* alloc(size_t bytes, int index, const std::optional<std::string>& /*group*/) override {
    require_running();
    const c10::Device device = checked_device(index);
    Calls calls(Mode::host, nullptr, Duration::zero());
    give_back_unused(calls, device);
    auto block = std::make_shared<Block>(bytes, device);
    calls.make([&] {
      block->base = static_cast<char*>((device.is_cpu() ? shmem_calloc : shmemx_calloc_gpu)(block->total_bytes(), 1));
    });
    allocated_.emplace_back(block->base, block);
    const std::lock_guard lock(mutex_);
    live_[block->base].block = block;
    return block->base;
  }

  void free(void* pointer) override {
    const std::lock_guard lock(mutex_);
    live_.erase(static_cast<char*>(pointer));
  }

  size_t get_alloc_size(void* pointer) override {
    const std::lock_guard lock(mutex_);
    return entry_of(pointer).block->bytes;
  }

  c10::intrusive_ptr<symm::SymmetricMemory> rendezvous(void* pointer, const std::optional<std::string>& name) override {
    TORCH_CHECK_VALUE(name.has_value(), "rendezvous: kshmem needs a process group");
    std::unique_lock lock(mutex_);
    Entry& entry = entry_of(pointer);  // the caller's tensor keeps it
    c10::intrusive_ptr<Handle>& handle = entry.handles[{pointer, name.value_or("")}];
    lock.unlock();
    if (!handle) {
      const auto group = c10d::resolve_process_group(name.value_or(""));
      handle = c10::make_intrusive<Handle>(entry.block, static_cast<char*>(pointer), group->getRank(), pes_of(*group));
    }
    return handle;
  }

  bool has_multicast_support(int /*index*/) override { return false; }
  c10::DeviceType supported_device_type() override { return type_; }
  std::string name() override { return "KSHMEM"; }

 private:
  static constexpr size_t kVotes = 4096;

  struct Entry {
    std::shared_ptr<const Block> block;
    std::map<std::pair<void*, std::string>, c10::intrusive_ptr<Handle>> handles;
  };

  c10::Device checked_device(int index) const {
    if (type_ == c10::kCPU) return c10::kCPU;
    if (index < 0) index = static_cast<unsigned char>(c10::impl::VirtualGuardImpl(type_).getDevice().index());
    const c10::Device device(type_, static_cast<c10::DeviceIndex>(index));
    const c10::DeviceGuard guard(device);
    TORCH_CHECK_VALUE(index == shmemx_gpu_device(), "empty: kshmem cannot allocate on ", device,
                      ", since this rank uses GPU ", shmemx_gpu_device(), "; call torch.cuda.set_device first of all");
    return device;
  }

  // A memory pool hands out addresses within a block.
  Entry& entry_of(void* pointer) {
    const auto found = live_.lower_bound(static_cast<char*>(pointer));
    const bool inside = found != live_.end() && pointer <= found->first + found->second.block->bytes;
    TORCH_CHECK_VALUE(inside, "rendezvous: the tensor is not symmetric; make it with symmetric memory's empty");
    return found->second;
  }

  static std::vector<int> pes_of(c10d::ProcessGroup& group) {
    const auto store = group.getStore();
    const auto key = [](int rank) { return "kshmem/pe/" + std::to_string(rank); };
    store->set(key(group.getRank()), std::to_string(nvshmem_my_pe()));
    std::vector<int> pes(static_cast<size_t>(group.getSize()));
    for (size_t rank = 0; rank < pes.size(); ++rank)
      pes[rank] = std::stoi(store->get_to_str(key(static_cast<int>(rank))));
    return pes;
  }

  void give_back_unused(Calls& calls, c10::Device device) {
    if (votes_ == nullptr) calls.make([&] { votes_ = static_cast<uint8_t*>(shmem_malloc(kVotes)); });
    for (size_t first = 0; first < allocated_.size(); first += kVotes) {
      const size_t count = std::min(kVotes, allocated_.size() - first);
      for (size_t i = 0; i < count; ++i) votes_[i] = allocated_[first + i].second.expired() ? 1 : 0;
      calls.make([&] { shmem_uint8_and_reduce(SHMEM_TEAM_WORLD, votes_, votes_, count); });
      if (std::find(votes_, votes_ + count, 1) == votes_ + count) continue;
      // Kernels may still use them.
      if (!device.is_cpu()) c10::impl::VirtualGuardImpl(type_).synchronizeDevice(device.index());
      for (size_t i = 0; i < count; ++i) {
        if (votes_[i] != 0) calls.make([&] { shmem_free(std::exchange(allocated_[first + i].first, nullptr)); });
      }
    }
    std::erase_if(allocated_, [](const auto& block) { return block.first == nullptr; });
  }

  c10::DeviceType type_;
  std::vector<std::pair<char*, std::weak_ptr<const Block>>> allocated_;  // the same on every rank
  uint8_t* votes_ = nullptr;
  std::mutex mutex_;
  std::map<char*, Entry, std::greater<>> live_;
};

}  // namespace kshmem::pytorch
