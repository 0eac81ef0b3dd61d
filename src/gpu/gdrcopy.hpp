// A copier that makes small writes with the CPU, through GDRCopy's mapping of the GPU heap, and leaves the rest to
// another. It has not run on hardware.
#pragma once

#include "gpu.hpp"

namespace kshmem {

class GdrCopier final : public GpuCopier {
 public:
  class Mappings;

  // Throws if the library or its kernel module is missing.
  explicit GdrCopier(std::unique_ptr<GpuCopier> others);
  GdrCopier(std::unique_ptr<GpuCopier> others, std::shared_ptr<Mappings> mappings)
      : others_(std::move(others)), mappings_(std::move(mappings)) {}

  // For its siblings too. Throws if the chunk cannot be mapped. Writes to it then go the other way.
  void map(char* chunk, u64 bytes);

  void write(void* gpu, const void* pinned, u64 bytes) override;
  void write_to_heap(void* gpu, const void* pinned, u64 bytes) override;
  void copy(void* gpu, const void* other_gpu, u64 bytes) override;
  void mark(Queue queue, u64* pinned_word, u64 value) override;
  void read(void* pinned, const void* gpu, u64 bytes) override { others_->read(pinned, gpu, bytes); }
  void serve_inbox(Control* control, Pinned* pinned) override { others_->serve_inbox(control, pinned); }
  bool serve_inbox_promptly(Control* control, Pinned* pinned, u64* done, u64 value) override {
    return others_->serve_inbox_promptly(control, pinned, done, value);
  }
  void launch_list(Queue queue, CopyList::Launch launch) override { others_->launch_list(queue, launch); }
  void poll() override { others_->poll(); }
  void admit_network_writes() override { others_->admit_network_writes(); }
  std::unique_ptr<GpuCopier> sibling(bool own_queues) const override {
    return std::make_unique<GdrCopier>(others_->sibling(own_queues), mappings_);
  }

 private:
  struct Mapping;

  bool others_are_idle() const;
  void drain();

  std::unique_ptr<GpuCopier> others_;
  std::shared_ptr<Mappings> mappings_;
  const Mapping* undrained_ = nullptr;
  bool unmarked_ = false;  // of the other copier's inward queue, as are these
  u64* mark_word_ = nullptr;
  u64 mark_value_ = 0;
};

}  // namespace kshmem
