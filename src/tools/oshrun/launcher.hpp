// Finds the launcher, and the dialect that it speaks.
#pragma once

#include "command_line.hpp"

namespace kshmem::oshrun {

struct Launcher {
  std::string file;
  Dialect dialect = kUnknown;
  bool before_others = false;  // srun, chosen for the allocation's sake although another is at hand

  std::string name() const { return file.substr(file.rfind('/') + 1); }
};

// That of KSHMEM_LAUNCHER, or the first on the PATH that can do what the options ask.
Launcher choose_launcher(const std::vector<Segment>& segments);

// The cores of each node of the Slurm allocation that this process is in; none outside one.
std::vector<int> allocated_cores();

}  // namespace kshmem::oshrun
