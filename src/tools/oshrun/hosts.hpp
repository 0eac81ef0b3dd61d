// Lists and files of hosts, as Open MPI, Hydra and Slurm write them.
#pragma once

#include "system.hpp"

namespace kshmem::oshrun {

struct Host {
  std::string name;
  int slots = 0;  // 0 if no count was given
  Words extras;   // the further NAME=VALUE words of its line that Open MPI knows
};
using Hosts = std::vector<Host>;

// Such as a:4,b:4 or node[01-03,07].
Hosts read_host_list(const std::string& list);
Hosts read_host_file(const std::string& path);

// The host of each PE in turn. Hosts without counts get equal runs, and more PEs than slots go round again.
Words place(const Hosts& hosts, int pes, int per_node, bool cyclic);
// Merges neighbours of one name.
Hosts runs_of(const Words& placement);
// As a:4,b.
std::string list_of(const Hosts& hosts);

}  // namespace kshmem::oshrun
