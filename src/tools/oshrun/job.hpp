// What the command line asks for, in no launcher's words.
#pragma once

#include "hosts.hpp"
#include "launcher.hpp"

namespace kshmem::oshrun {

struct Program {
  int pes = 0;
  Words command;
  Words variables;  // its own, as NAME=VALUE
  bool has_gpu = true;
  Hosts hosts;  // if there are none, it shares those of the program before it
  bool hosts_from_file = false;
  std::string folder;
  Words passed_on;  // options for the launcher, as they are

  // The command, behind whatever sets the variables.
  Words launch(const Words& earlier_variables = {}) const;
};

struct Job {
  std::vector<Program> programs;
  int per_node = 0, nodes = 0, cores = 0, seconds = 0;  // 0 if not given
  bool cyclic = false, label = false, wants_mps = true, only_show = false, names_hosts = false;
  const Binding* binding = nullptr;
  Words exported;  // the names of variables that every PE must get

  int pes() const;
  int gpu_pes() const;
  // Whether an option of that name, given without dashes, is passed on.
  bool passes_on(std::string_view name) const;
  // Whether all PEs are sure to run on this machine.
  bool is_local() const;
  // For launchers that have no count of nodes. 0 leaves it to the launcher.
  int pes_per_node() const { return per_node != 0 || nodes == 0 ? per_node : (pes() + nodes - 1) / nodes; }
  // The host of each PE, or nothing if no hosts were named.
  Words placement() const;
};

// Also sets the job's variables in this process, from which the launcher takes them.
Job make_job(const std::vector<Segment>& segments, const Launcher& launcher);

}  // namespace kshmem::oshrun
