#include "translation.hpp"

#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <ranges>

namespace kshmem::oshrun {
namespace {

// The variables that Open MPI must be told to carry to other hosts.
Words forwarded_names(const Job& job) {
  Words names = job.exported;
  names.emplace_back("LD_LIBRARY_PATH");
  for (char** variable = environ; *variable != nullptr; ++variable) {
    const std::string_view assignment = *variable;
    for (const char* prefix : {"KSHMEM_", "SHMEM_", "SMA_", "NVSHMEM_", "FI_", "UCX_"}) {
      if (assignment.starts_with(prefix)) names.emplace_back(assignment.substr(0, assignment.find('=')));
    }
  }
  std::ranges::sort(names);
  names.erase(std::unique(names.begin(), names.end()), names.end());
  return names;
}

// Only in a file does a host without a count stand for all its cores. This one is in memory, and stays open for mpirun.
std::string open_mpi_host_file(const Hosts& hosts) {
  std::string lines;
  for (const Host& host : hosts) {
    Words line{host.name};
    if (host.slots != 0) line.push_back(text("slots=", host.slots));
    lines += join(line += host.extras, " ") + '\n';
  }
  const int fd = memfd_create("hosts", 0);
  if (fd < 0 || write(fd, lines.data(), lines.size()) != std::ssize(lines))
    throw_system_error("cannot write the hosts");
  return text("/proc/", getpid(), "/fd/", fd);
}

// Open MPI would add up the slots that the programs give a host, and let the first program take them all. So where
// several name hosts, each gets a list with the host of each of its PEs.
bool maps_in_sequence(const Job& job) {
  return std::ranges::any_of(job.programs | std::views::drop(1),
                             [](const Program& one) { return !one.hosts.empty(); }) &&
         !job.passes_on("map-by") && !job.passes_on("rank-by") && !job.passes_on("host");
}

Words open_mpi_placement(const Job& job, const Launcher& launcher) {
  // A PE has a proxy thread beside its own, so it must not be bound to one core unasked.
  Words words;
  if (job.binding != nullptr) {
    words += {"--bind-to", text(job.binding->mpi, job.binding->mpi == "none" ? "" : ":overload-allowed")};
  } else if (!job.passes_on("bind-to")) {
    words += {"--bind-to", "none"};
  }
  if (job.passes_on("map-by") || job.passes_on("nooversubscribe")) return words;
  if (maps_in_sequence(job)) {
    words += {"--map-by", "seq:oversubscribe"};
  } else if (const int per_node = job.pes_per_node(); per_node != 0) {
    words += {"--map-by", text("ppr:", per_node, ":node:oversubscribe")};
    if (job.cyclic) words += {"--rank-by", "node"};
  } else if (job.cyclic || launcher.name() == "prterun") {
    words += {"--map-by", job.cyclic ? "node:oversubscribe" : ":oversubscribe"};
  } else {
    words += {"--oversubscribe"};
  }
  return words;
}

Words for_open_mpi(const Job& job, const Launcher& launcher) {
  // Called by its path, mpirun takes that for its prefix. It needs one to find itself on other hosts, but it also puts
  // it first on each PE's PATH, which is put right again there.
  const bool local = job.is_local();
  Words words{local ? launcher.name() : launcher.file}, restored;
  if (launcher.dialect == kOpenMpi && !job.passes_on("prefix")) {
    if (local) words += {"--noprefix"};
    if (!local && !text_in("PATH").empty()) restored = {"PATH=" + text_in("PATH")};
  }
  if (geteuid() == 0) words += {"--allow-run-as-root"};
  words += open_mpi_placement(job, launcher);
  if (job.label) words += launcher.name() == "prterun" ? Words{"--output", "tag"} : Words{"--tag-output"};
  if (job.seconds != 0) words += {"--timeout", text(job.seconds)};
  // Otherwise each failure waits a second for each of two signals. PEs hold nothing that needs the time.
  setenv("OMPI_MCA_odls_base_sigkill_timeout", "0", 0);
  // From 32 PEs on, Open MPI 4 would start them from several threads, and then often hangs if one ends at once.
  setenv("OMPI_MCA_odls_base_cutoff", "1000000000", 0);
  // PMIx would keep its keys in files of several MiB, and mpirun would die of the limit on their size.
  if (rlimit size{}; getrlimit(RLIMIT_FSIZE, &size) == 0 && size.rlim_cur < rlim_t{1} << 30)
    setenv("PMIX_MCA_gds", "hash", 0);

  const Words placement = maps_in_sequence(job) ? job.placement() : Words{};
  auto placed = placement.begin();
  for (const Program& program : job.programs) {
    if (&program != job.programs.data()) words += {":"};
    for (const std::string& name : local ? Words{} : forwarded_names(job)) words += {"-x", name};
    words += {"-n", text(program.pes)};
    if (!placement.empty()) {
      words += {"--host", join({placed, placed + program.pes}, ",")};
      placed += program.pes;
    } else if (program.hosts_from_file) {
      words += {"--hostfile", open_mpi_host_file(program.hosts)};
    } else if (!program.hosts.empty()) {
      words += {"--host", list_of(program.hosts)};
    }
    if (!program.folder.empty()) words += {"--wdir", program.folder};
    words += program.passed_on;
    words += program.launch(restored);
  }
  return words;
}

// Hydra carries the whole environment to every host, and binds nothing unasked.
Words for_hydra(const Job& job, const Launcher& launcher) {
  Words words{launcher.file};
  if (job.names_hosts) {
    words += {"-hosts", list_of(runs_of(job.placement()))};
  } else if (job.pes_per_node() != 0 || job.cyclic) {
    words += {"-ppn", text(job.cyclic ? 1 : job.pes_per_node())};
  }
  if (job.binding != nullptr) words += {"-bind-to", std::string(job.binding->mpi)};
  if (job.label) words += {"-prepend-rank"};
  if (job.seconds != 0) setenv("MPIEXEC_TIMEOUT", text(job.seconds).c_str(), 1);
  for (const Program& program : job.programs) words += program.passed_on;
  for (const Program& program : job.programs) {
    if (&program != job.programs.data()) words += {":"};
    words += {"-n", text(program.pes)};
    if (!program.folder.empty()) words += {"-wdir", program.folder};
    words += program.launch();
  }
  return words;
}

// The plug-in for PMIx is optional, and that for PMI-2 is always there.
std::string slurm_plugin(const Launcher& launcher) {
  std::string plugins;
  run({"timeout", "10", launcher.file, "--mpi=list"}, &plugins);
  return plugins.find("pmix") == std::string::npos && plugins.find("pmi2") != std::string::npos ? "pmi2" : "pmix";
}

// Each PE gets an even share of its node's cores, or srun would bind it and its proxy thread to one.
Words slurm_cores(const Job& job, const Words& placement) {
  if (job.cores != 0) return {text("--cpus-per-task=", job.cores)};
  if (job.passes_on("cpus-per-gpu")) return {};
  const std::vector<int> cores = allocated_cores();
  if (cores.empty()) return {"--cpus-per-task=2"};
  const auto nodes = static_cast<int>(cores.size());
  int crowd = job.pes_per_node() != 0 ? job.pes_per_node() : (job.pes() + nodes - 1) / nodes;
  if (!placement.empty()) crowd = 0;
  for (const Host& run : runs_of(placement)) crowd = std::max<int>(crowd, std::ranges::count(placement, run.name));
  const int share = std::ranges::min(cores) / std::max(1, crowd);
  if (share == 0) return {"--overcommit"};
  const int asked = whole_number(text_in("SLURM_CPUS_PER_TASK"));
  return {text("--cpus-per-task=", asked > 0 ? std::min(asked, share) : share)};
}

// To srun a colon begins a heterogeneous job, with nodes of its own. So a shell chooses each PE's program by its rank.
// It also changes the folder, since srun goes on in /tmp if that fails.
Words slurm_command(const Job& job) {
  if (job.programs.size() == 1 && job.programs[0].folder.empty()) return job.programs[0].launch();
  std::string script;
  int end = 0;
  for (const Program& program : job.programs) {
    script += text("if [ \"$SLURM_PROCID\" -lt ", end += program.pes, " ]; then ");
    if (!program.folder.empty()) script += text("cd -- ", for_shell({program.folder}), " || exit; ");
    script += text("exec ", for_shell(program.launch()), "; fi; ");
  }
  return {"/bin/sh", "-c", script + "exit 1"};
}

Words for_slurm(const Job& job, const Launcher& launcher) {
  // Without the last two, the others wait for a PE that has failed, and a batch job's --export=NONE drops the settings.
  Words words{launcher.file, text("--ntasks=", job.pes()), "--kill-on-bad-exit=1", "--export=ALL"};
  if (!job.passes_on("mpi") && text_in("SLURM_MPI_TYPE").empty()) words += {"--mpi=" + slurm_plugin(launcher)};
  const Words placement = job.placement();
  if (!placement.empty()) {
    words += {"--distribution=arbitrary", "--nodelist=" + join(placement, ",")};
    // srun would take the allocation's shape for this step's.
    for (const char* name : {"SLURM_NNODES", "SLURM_JOB_NUM_NODES", "SLURM_NTASKS_PER_NODE"}) unsetenv(name);
  } else {
    const int per_node = job.per_node;
    const int nodes = job.nodes != 0 || per_node == 0 ? job.nodes : (job.pes() + per_node - 1) / per_node;
    if (nodes != 0) words += {text("--nodes=", nodes)};
    if (per_node != 0) words += {text("--ntasks-per-node=", per_node)};
    if (per_node == 0) unsetenv("SLURM_NTASKS_PER_NODE");
    if (job.cyclic) words += {"--distribution=cyclic"};
  }
  words += slurm_cores(job, placement);
  if (job.binding != nullptr) words += {text("--cpu-bind=", job.binding->slurm)};
  if (job.label) words += {"--label"};
  if (job.seconds != 0) words += {text("--time=", job.seconds / 60, ':', job.seconds % 60)};
  for (const Program& program : job.programs) words += program.passed_on;
  return words += slurm_command(job);
}

// The MPI standard's mpiexec has -n and the colon, and nothing else can be assumed.
Words for_unknown(const Job& job, const Launcher& launcher) {
  Words words{launcher.file};
  for (const Program& program : job.programs) {
    if (&program != job.programs.data()) words += {":"};
    words += {"-n", text(program.pes)};
    words += program.passed_on;
    words += program.launch();
  }
  return words;
}

}  // namespace

Words translate(const Job& job, const Launcher& launcher) {
  if (launcher.dialect == kHydra) return for_hydra(job, launcher);
  if (launcher.dialect == kSlurm) return for_slurm(job, launcher);
  if (launcher.dialect == kOpenMpi || launcher.name() == "mpirun") return for_open_mpi(job, launcher);
  return for_unknown(job, launcher);
}

}  // namespace kshmem::oshrun
