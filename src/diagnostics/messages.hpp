// What the runtime prints, and the words for each fault.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "device/abi/fault.hpp"
#include "device/abi/path.hpp"

namespace kshmem {

// Writes "kshmem: LEVEL: PE n: TEXT" to stderr in one piece. A negative PE is left out.
void say(std::string_view level, int pe, std::string_view message);

std::string describe(Fault fault, u64 first, u64 second);
// For a write to the global variables that meets anything else of the program.
std::string describe_constant(const std::string& what);

// Prints three lines of statistics. `whose` is "host's" or "kernels'".
void say_counts(int pe, std::string_view whose, std::span<const Count, kPaths> counts);

}  // namespace kshmem
