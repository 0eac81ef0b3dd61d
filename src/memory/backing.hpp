// A kind of memory that a symmetric space is made of: it can be mapped piece by piece, and passed to other processes.
#pragma once

#include "device/abi/types.hpp"
#include "src/support/descriptor.hpp"
#include "src/support/error.hpp"

namespace kshmem {

class Backing {
 public:
  Backing() = default;
  Backing(const Backing&) = delete;
  Backing& operator=(const Backing&) = delete;
  virtual ~Backing() = default;

  // The most that one PE could ever have, and what is free for it now.
  virtual u64 capacity() const = 0;
  virtual u64 available() const = 0;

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
  // Undoes one create, adopt or attach.
  virtual void detach(char* at, u64 bytes) noexcept = 0;
};

}  // namespace kshmem
