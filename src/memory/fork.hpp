// Gives the child of a fork global variables of its own, where the kernel would share them with it or leave them out.
#pragma once

#include <functional>

#include "program.hpp"

namespace kshmem {

// Runs `change` while no thread forks, and has every later fork copy the image's variables. `file` is the shared memory
// that holds them, or negative. Pages that are `pinned` are also kept out of the kernel's copy-on-write, which would
// part the parent from what a NIC sees. The image must last as long as the process.
void copy_variables_at_fork(const Image& image, int file, bool pinned, const std::function<void()>& change);

// Copies whole pages into zeroed memory. Pages of zeros are left out, so a large array that is unused costs no memory.
void copy_pages(char* to, const char* from, u64 bytes) noexcept;

}  // namespace kshmem
