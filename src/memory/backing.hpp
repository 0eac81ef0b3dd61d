// A kind of memory that a symmetric space is made of: it can be mapped piece by piece, and passed to other processes.
#pragma once

#include "device/abi/types.hpp"
#include "src/support/descriptor.hpp"
#include "src/support/error.hpp"

namespace kshmem {

// Memory that comes in one allocation, which each process sees at an address of the driver's choice.
class FixedBacking {
 public:
  FixedBacking() = default;
  FixedBacking(const FixedBacking&) = delete;
  FixedBacking& operator=(const FixedBacking&) = delete;
  virtual ~FixedBacking() = default;

  virtual char* allocate(u64 bytes) = 0;
  virtual void free(char* memory) noexcept = 0;
  // What another process needs to open it.
  virtual std::string export_handle(char* memory) = 0;
  virtual char* open(const std::string& handle) = 0;
  virtual void close(char* memory) noexcept = 0;
};

class Backing {
 public:
  Backing() = default;
  Backing(const Backing&) = delete;
  Backing& operator=(const Backing&) = delete;
  virtual ~Backing() = default;

  // The most that one PE could ever have, and what is free for it now.
  virtual u64 capacity() const = 0;
  virtual u64 available() const = 0;
  // If it is not null, it takes the place of all that follows.
  virtual FixedBacking* fixed() { return nullptr; }

  // Address space only.
  virtual char* reserve(u64 bytes) = 0;
  virtual void release(char* range, u64 bytes) noexcept = 0;
  // Whether that also undoes all that is mapped in the range, which saves a call for each peer.
  virtual bool release_detaches() const { return false; }

  // Maps new memory into a reserved range. Returns what another process needs to attach it, if it can be shared.
  virtual Descriptor create(char* at, u64 bytes) = 0;
  // The same with memory that the program has made, and goes on owning.
  virtual Descriptor adopt(char* /*at*/, u64 /*bytes*/, void* /*memory*/) {
    throw Error("only CUDA can map the program's own memory a second time");
  }
  virtual void attach(char* at, u64 bytes, int fd) = 0;
  // The same between nodes, which no descriptor can pass.
  virtual std::string export_handle(char* /*at*/) { throw Error("this memory cannot be shared between nodes"); }
  virtual void attach_by_handle(char* /*at*/, u64 /*bytes*/, const std::string& /*handle*/) {
    throw Error("this memory cannot be shared between nodes");
  }
  // Undoes one create, adopt or attach.
  virtual void detach(char* at, u64 bytes) noexcept = 0;
};

}  // namespace kshmem
