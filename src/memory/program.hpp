// Tells executables apart, since only PEs that run the same one have global variables in common.
#pragma once

#include <string>

namespace kshmem {

// Equal for two processes only if their main programs are the same build. It may hold any bytes.
std::string program_identity();

}  // namespace kshmem
