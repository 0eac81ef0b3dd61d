// The memory of a "GPU" that has none of its own: the CPU platform's, and the stand-in on a PE with no GPU.
#pragma once

#include <cstring>

#include "gpu.hpp"
#include "src/memory/host_backing.hpp"

namespace kshmem {

class GpuOnHostMemory : public Gpu {
 public:
  explicit GpuOnHostMemory(int pes_on_host) : memory_(pes_on_host) {}

  u64 capacity() const override { return memory_.capacity(); }
  u64 available() const override { return memory_.available(); }
  char* reserve(u64 bytes) override { return memory_.reserve(bytes); }
  void release(char* range, u64 bytes) noexcept override { memory_.release(range, bytes); }
  Descriptor create(char* at, u64 bytes) override { return memory_.create(at, bytes); }
  void attach(char* at, u64 bytes, int fd) override { memory_.attach(at, bytes, fd); }
  void detach(char* at, u64 bytes) noexcept override { memory_.detach(at, bytes); }

  // It addresses all of the process's memory as it is.
  void pin(void* /*memory*/, u64 /*bytes*/) override {}
  void unpin(void* /*memory*/) noexcept override {}
  Memory classify(const void* /*pointer*/) const override { return Memory::pinned; }

  void copy(void* to, const void* from, u64 bytes) override { std::memcpy(to, from, bytes); }
  void clear(void* gpu, u64 bytes) override { std::memset(gpu, 0, bytes); }

 private:
  HostBacking memory_;
};

}  // namespace kshmem
