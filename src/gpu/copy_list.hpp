// A list of copies in pinned memory, which one kernel carries out.
#pragma once

#include "device/abi/types.hpp"

namespace kshmem {

// The host may withdraw a list whose kernel finds no room on the GPU. A block says that it has started and then looks
// whether the list is withdrawn, and the host does the reverse, so at least one of them sees the other.
struct CopyList {
  static constexpr u32 kBlocks = 16, kThreads = 256, kMostItems = 4096;
  static constexpr u32 kItemBytes = 4096;  // the most; a warp has that much in flight

  // Block b takes the items whose number is b modulo the number of blocks.
  struct alignas(32) Item {
    char* to;
    const char* from;
    u64 bytes;
  };
  struct alignas(128) Block {
    u32 started;   // the list's serial number
    u32 finished;  // twice that, and 1 more if it has copied its items
  };
  // What its kernel is launched with.
  struct Launch {
    CopyList* list;
    u32 serial, items;

    KSHMEM_SHARED u32 blocks() const { return items < kBlocks * 4 ? (items + 3) / 4 : kBlocks; }
  };

  alignas(128) u32 offered;  // the serial number of the list, or 0 once it is withdrawn
  Block blocks[kBlocks];
  Item items[kMostItems];
};

}  // namespace kshmem
