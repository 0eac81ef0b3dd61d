// The paths that an operation can take, and what KSHMEM_STATS counts of each.
#pragma once

#include "types.hpp"

namespace kshmem {

enum Path : u32 { kDirect, kProxy, kTriggered, kGda, kPaths };

struct Count {
  u64 words, transfers, bytes;
};

}  // namespace kshmem
