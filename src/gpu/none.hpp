// What stands in for the GPU on a PE that has none. The GPU heap is host memory, and nothing can be launched.
#pragma once

#include "gpu.hpp"

namespace kshmem {

// `absence` is the error that a launch gets.
std::unique_ptr<Platform> make_no_platform(std::string absence);

}  // namespace kshmem
