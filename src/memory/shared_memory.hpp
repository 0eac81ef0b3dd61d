// Host memory that a descriptor passes to other processes. It needs no room in /dev/shm, and vanishes with the last
// process that maps it. It is a file in memory, or a System V segment where `ulimit -f` forbids a file of its size.
#pragma once

#include "device/abi/types.hpp"
#include "src/support/descriptor.hpp"

namespace kshmem {

// Makes zeroed memory and maps it at `at`, in place of what is there.
Descriptor create_shared_memory(char* at, u64 bytes);

// Such memory, which some process must still have mapped. It does not own the descriptor.
class SharedMemory {
 public:
  explicit SharedMemory(int fd);
  // In place of what is there. It allocates nothing, so that it can replace the pages of the program's allocator.
  void map(char* at, u64 bytes, u64 offset = 0) const;

 private:
  int fd_, segment_ = -1;
};

}  // namespace kshmem
