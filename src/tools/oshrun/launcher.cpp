#include "launcher.hpp"

#include <algorithm>
#include <filesystem>

namespace kshmem::oshrun {
namespace {

// Anything may be called mpirun, so the file behind the name decides, or else what it says of itself.
Dialect dialect_of(const std::string& file) {
  std::error_code ignored;
  const std::string real = std::filesystem::canonical(file, ignored).filename();
  if (real == "orterun" || real == "prte" || real == "prterun") return kOpenMpi;
  if (real == "mpiexec.hydra") return kHydra;
  if (real == "srun" || file.ends_with("/srun")) return kSlurm;
  std::string version;
  run({"timeout", "10", file, "--version"}, &version);
  const auto says = [&](const char* name) { return version.find(name) != std::string::npos; };
  if (says("Open MPI") || says("OpenRTE") || says("PRRTE") || says("Spectrum MPI")) return kOpenMpi;
  if (says("HYDRA") || says("Intel(R) MPI")) return kHydra;
  return version.starts_with("slurm") ? kSlurm : kUnknown;
}

// Null if there is none.
template <class Test>
const Option* find_option(const std::vector<Segment>& segments, Test test) {
  for (const Segment& segment : segments) {
    if (const auto found = std::ranges::find_if(segment.options, test); found != segment.options.end()) return &*found;
  }
  return nullptr;
}

// Why the launcher cannot serve, or nothing.
std::string objection(const Launcher& launcher, const std::vector<Segment>& segments) {
  const Option* foreign =
      find_option(segments, [&](const Option& one) { return (one.dialects & launcher.dialect) == 0; });
  if (foreign == nullptr || launcher.dialect == kUnknown) return {};
  const char* owner = (foreign->dialects & kOpenMpi) != 0 ? "Open MPI's mpirun"
                      : (foreign->dialects & kHydra) != 0 ? "mpiexec.hydra"
                                                          : "srun";
  return text(for_shell(foreign->typed), " is an option of ", owner, " that has no counterpart in ", launcher.file,
              "; leave it out, or name that launcher in KSHMEM_LAUNCHER");
}

// Inside a step, such as a shell from srun --pty, another step would wait for the cores that this one has. Slurm's
// special steps have numbers beyond an int.
bool srun_comes_first(const std::vector<Segment>& segments) {
  const auto for_mpirun = [](const Option& one) {
    return one.meaning == Option::unknown || one.meaning == Option::mca;
  };
  return !allocated_cores().empty() && whole_number(text_in("SLURM_STEP_ID")) < 0 &&
         find_option(segments, for_mpirun) == nullptr;
}

}  // namespace

Launcher choose_launcher(const std::vector<Segment>& segments) {
  const std::string named = text_in("KSHMEM_LAUNCHER");
  Words names = {"prterun", "mpirun.openmpi", "mpirun", "mpiexec.hydra", "mpiexec", "srun"};
  const bool others =
      std::any_of(names.begin(), names.end() - 1, [](auto& name) { return !find_program(name).empty(); });
  const bool srun_first = named.empty() && srun_comes_first(segments);
  if (srun_first) std::rotate(names.begin(), names.end() - 1, names.end());
  if (!named.empty()) names = {named};

  std::string first_objection;
  for (const std::string& name : names) {
    const std::string file = find_program(name);
    if (file.empty()) continue;
    Launcher launcher{file, dialect_of(file), srun_first && others};
    const std::string problem = objection(launcher, segments);
    if (problem.empty()) return launcher;
    if (first_objection.empty()) first_objection = problem;
  }
  if (!first_objection.empty()) throw Error(first_objection);
  if (!named.empty()) throw Error("cannot run the launcher ", std::quoted(named), " that KSHMEM_LAUNCHER names");
  throw Error("found no launcher; install Open MPI (openmpi-bin), PRRTE or MPICH, or set KSHMEM_LAUNCHER");
}

// Slurm writes 8(x2),4 for two nodes of 8 cores and one of 4.
std::vector<int> allocated_cores() {
  std::vector<int> cores;
  if (text_in("SLURM_JOB_ID").empty()) return cores;
  for (const std::string& group : split(text_in("SLURM_JOB_CPUS_PER_NODE"), ",")) {
    const Words numbers = split(group, "(x)");
    const int nodes = numbers.size() > 1 ? whole_number(numbers[1]) : 1;
    if (!numbers.empty() && nodes > 0) cores.insert(cores.end(), nodes, std::max(1, whole_number(numbers[0])));
  }
  return cores;
}

}  // namespace kshmem::oshrun
