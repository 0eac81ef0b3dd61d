// Plain host code: no kernels, but the memory operations that the shared algorithms are written in.
#pragma once

#include "builtin_memory.hpp"
#include "software_half.hpp"

namespace kshmem {
namespace platform {

inline u32 arbitrary() {
  static thread_local u64 seed = 0;
  seed = seed * 6364136223846793005ULL + 1442695040888963407ULL;
  return static_cast<u32>(seed >> 40);
}

}  // namespace platform
}  // namespace kshmem
