// Chooses the GPU platform by trying each plug-in.
#pragma once

#include <vector>

#include "gpu.hpp"
#include "src/diagnostics/verdict.hpp"

namespace kshmem {

// `of_kernels` is the platform that the program's kernels were built for, if it has any, and `wanted` is the value of
// KSHMEM_PLATFORM. If nothing works it is "none", whose launches fail with all that was tried. The last verdict names
// the one chosen.
std::unique_ptr<Platform> choose_platform(const std::string& of_kernels, const std::string& wanted, bool may_emulate,
                                          std::vector<Verdict>& verdicts);

}  // namespace kshmem
