// A private MPS daemon for a job whose PEs outnumber the NVIDIA GPUs.
#pragma once

#include "job.hpp"

namespace kshmem::oshrun {

// Starts the daemon if the job needs one, and sets the variables that lead PEs to it. Returns its folder, or nothing.
std::string start_mps(const Job& job);

// Runs the launcher, and returns its status. The daemon is stopped afterwards, however this process ends.
int run_under_mps(const std::string& folder, const std::string& launcher, const Words& command);

}  // namespace kshmem::oshrun
