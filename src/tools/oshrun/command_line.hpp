// Splits the command line into programs and their options, in the spellings of Open MPI, Hydra and srun.
#pragma once

#include "system.hpp"

namespace kshmem::oshrun {

// The kinds of launcher, as bits of a set. PRRTE counts as Open MPI.
enum Dialect : unsigned { kUnknown = 0, kOpenMpi = 1, kHydra = 2, kSlurm = 4, kEveryDialect = 7 };

struct Option {
  enum Meaning {
    pes,
    per_node,
    nodes,
    nodes_or_per_node,  // -N
    cores,
    hosts,
    host_file,
    job_variable,
    program_variable,
    export_one,
    export_list,
    mca,
    folder,
    binding,
    mapping,
    label,
    seconds,
    slurm_time,
    no_gpu,
    no_mps,
    show,
    help,
    version,
    implied,    // oshrun does so anyway
    runs_none,  // the launcher would end well without running the program
    native,     // it has no counterpart in the other dialects
    unknown,
  };

  Meaning meaning;
  unsigned dialects;  // those in which it can be said
  std::string name;   // as typed, with its dashes
  Words values;
  Words typed;
};

struct Segment {
  std::vector<Option> options;
  Words command;  // empty if no program was given
};

// A segment for each side of a colon.
std::vector<Segment> read_command_line(const Words& arguments);

// What the values of --bind-to and --cpu-bind are called in each dialect.
struct Binding {
  std::string_view mpi, slurm;
};
// Null for a value that only one launcher has.
const Binding* find_binding(const std::string& value);

// What --map-by and --distribution can say in every dialect.
struct Mapping {
  bool cyclic = false;
  int per_node = 0;
};
std::optional<Mapping> find_mapping(const std::string& value);

}  // namespace kshmem::oshrun
