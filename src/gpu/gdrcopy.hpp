// A copier that makes small writes with the CPU, through GDRCopy's mapping of the GPU heap, and leaves the rest to
// another. It has not run on hardware.
#pragma once

#include <map>

#include "gpu.hpp"

namespace kshmem {

class GdrCopier final : public GpuCopier {
 public:
  // Throws if the library or its kernel module is missing.
  explicit GdrCopier(GpuCopier& others);
  ~GdrCopier() override;

  // Throws if the chunk cannot be mapped. Writes to it then go the other way.
  void map(char* chunk, u64 bytes);

  void write(void* gpu, const void* pinned, u64 bytes) override;
  void copy(void* gpu, const void* other_gpu, u64 bytes) override;
  void mark(Queue queue, u64* pinned_word, u64 value) override;
  void read(void* pinned, const void* gpu, u64 bytes) override { others_.read(pinned, gpu, bytes); }
  void serve_inbox(Control* control, Pinned* pinned) override { others_.serve_inbox(control, pinned); }
  void poll() override { others_.poll(); }
  void admit_network_writes() override { others_.admit_network_writes(); }

 private:
  // GDRCopy's interface, which has been the same since 2.0.
  struct Handle {
    unsigned long value;
  };
  struct Calls {
    void* (*open)();
    int (*close)(void* session);
    int (*pin_buffer)(void* session, unsigned long address, size_t bytes, uint64_t token, uint32_t space,
                      Handle* handle);
    int (*unpin_buffer)(void* session, Handle handle);
    int (*map)(void* session, Handle handle, void** mapping, size_t bytes);
    int (*unmap)(void* session, Handle handle, void* mapping, size_t bytes);
    int (*copy_to_mapping)(Handle handle, void* mapped, const void* host, size_t bytes);
    int (*copy_from_mapping)(Handle handle, void* host, const void* mapped, size_t bytes);
  };
  struct Mapping {
    u64 bytes;
    Handle handle;
    char* start;
  };

  bool others_are_idle() const;
  void drain();

  GpuCopier& others_;
  Calls calls_{};
  void* session_ = nullptr;
  std::map<const char*, Mapping> mappings_;
  const Mapping* undrained_ = nullptr;
  bool unmarked_ = false;  // of the other copier's inward queue, as are these
  u64* mark_word_ = nullptr;
  u64 mark_value_ = 0;
};

}  // namespace kshmem
