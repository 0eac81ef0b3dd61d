// Puts a job into the words of its launcher.
#pragma once

#include "job.hpp"

namespace kshmem::oshrun {

// The command, which begins with the name that the launcher is to see as its own. It may set variables for it too.
Words translate(const Job& job, const Launcher& launcher);

}  // namespace kshmem::oshrun
