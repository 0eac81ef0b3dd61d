// The GPU's own queues, in which work can wait for a word that a kernel writes. They are apart from the application's
// streams and from the copier. One thread at a time adds work, and another may map meanwhile.
#pragma once

#include <vector>

#include "device/abi/types.hpp"

namespace kshmem {

class Queues {
 public:
  struct Write {
    void* word;
    u64 value;
    u32 size;
  };

  Queues() = default;
  Queues(const Queues&) = delete;
  Queues& operator=(const Queues&) = delete;
  virtual ~Queues() = default;

  // The hardware may have fewer, and then one that waits holds up another.
  virtual u32 count() const = 0;
  // Until the word less the value, taken as signed, is not negative.
  virtual void wait(u32 queue, const void* word, u64 value) = 0;
  virtual void copy(u32 queue, void* to, const void* from, u64 bytes) = 0;
  // All that came before a write in the queue is visible first.
  virtual void write(u32 queue, const std::vector<Write>& writes) = 0;
  // Throws if its work has failed.
  virtual bool is_empty(u32 queue) = 0;

  // Work cannot be taken back, but the addresses that it writes through can be mapped to something else.
  virtual char* reserve(u64 bytes) = 0;
  virtual void release(char* range, u64 bytes) noexcept = 0;
  // Maps the whole of one piece of a Backing a second time.
  virtual void mirror(char* at, char* piece, u64 bytes) = 0;
  virtual void unmap(char* at, u64 bytes) noexcept = 0;
};

}  // namespace kshmem
