// oshrun: starts a job through the launcher that is at hand, with a private MPS daemon when PEs share a GPU.
#include <sys/resource.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <filesystem>

#include "include/kshmem/version.h"
#include "mps.hpp"
#include "translation.hpp"

// The way from bindir to libdir, which make gives.
#ifndef KSHMEM_LIB_FROM_BIN
#define KSHMEM_LIB_FROM_BIN "../lib"
#endif

namespace kshmem::oshrun {
namespace {

constexpr const char* kUsage =
    R"(usage: oshrun -n PES [OPTIONS] PROGRAM [ARGUMENTS] [: -n PES [OPTIONS] PROGRAM [ARGUMENTS]]...

  -n, -np PES          how many PEs to start
  -ppn PES             how many of them on each node
  --hosts A:4,B:4      the hosts; -f FILE reads them from a file
  -genv NAME VALUE     a variable for every PE; -x NAME=VALUE is for this program's
  --no-gpu             hide the GPUs from this program's PEs, whose GPU heap is then host memory
  --no-mps             do not start an MPS daemon, even if PEs share a GPU
  --showme             print the launcher's command instead of running it

Options may be spelt as for Open MPI's mpirun, Hydra's mpiexec or srun, and are translated for the launcher in use.
KSHMEM_LAUNCHER names that. `man oshrun` has the details.
)";

// True if the command line asks only for help or the version. Beside a program, status 0 would say that it had run.
bool answers_question(const std::vector<Segment>& segments) {
  for (const Segment& segment : segments) {
    for (const Option& option : segment.options) {
      if (option.meaning != Option::help && option.meaning != Option::version) continue;
      if (segments.size() > 1 || !segment.command.empty())
        throw Error(option.name, " runs no program, so give it alone");
      std::fputs(option.meaning == Option::help ? kUsage : "oshrun (kshmem) " KSHMEM_VERSION "\n", stdout);
      return true;
    }
  }
  if (std::ranges::none_of(segments, [](const Segment& one) { return one.command.empty(); })) return false;
  std::fputs(kUsage, stderr);
  throw Error("no program was given");
}

// A program that was linked as NVSHMEM's are has no record of where the library is.
void add_library_folder(Job& job) {
  std::error_code ignored;
  const std::filesystem::path here = std::filesystem::read_symlink("/proc/self/exe", ignored).parent_path();
  const bool in_build = std::filesystem::exists(here / "../.libs", ignored);
  const std::string folder =
      std::filesystem::weakly_canonical(here / (in_build ? "../.libs" : KSHMEM_LIB_FROM_BIN), ignored);
  // The loader would take such a name for two folders, one of them relative.
  if (folder.find_first_of(":;") != std::string::npos) return;
  const auto with_folder = [&](const std::string& path) { return path.empty() ? folder : text(path, ':', folder); };
  constexpr std::string_view kAssignment = "LD_LIBRARY_PATH=";
  setenv("LD_LIBRARY_PATH", with_folder(text_in("LD_LIBRARY_PATH")).c_str(), 1);
  for (Program& program : job.programs) {
    for (std::string& variable : program.variables) {
      if (variable.starts_with(kAssignment))
        variable = text(kAssignment, with_folder(variable.substr(kAssignment.size())));
    }
  }
}

// A launcher holds several descriptors for each PE, and hangs or blames something else when they run out. The limit is
// raised no further than is useful, since PEs inherit it.
void make_room_for_descriptors(const Job& job, bool here) {
  const auto pes = static_cast<rlim_t>(job.pes());
  const rlim_t least = 4 * pes + 32, ample = 8 * pes + 256;
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0 || limit.rlim_cur >= ample) return;
  if (here && limit.rlim_max < least) {
    throw Error("the launcher needs about ", least, " open files for ", pes,
                " PEs, and the hard limit of ulimit -n is ", limit.rlim_max,
                "; have that raised, or start fewer PEs on this machine");
  }
  limit.rlim_cur = std::min(ample, limit.rlim_max);
  setrlimit(RLIMIT_NOFILE, &limit);
}

int start(const Words& arguments) {
  const std::vector<Segment> segments = read_command_line(arguments);
  if (answers_question(segments)) return 0;
  std::signal(SIGCHLD, SIG_DFL);  // if the caller ignores it, no child's status can be had
  const Launcher launcher = choose_launcher(segments);
  Job job = make_job(segments, launcher);
  // Outside an allocation, srun asks for nodes of its own.
  const bool here = job.is_local() && (launcher.dialect != kSlurm || !text_in("SLURM_JOB_ID").empty());
  add_library_folder(job);
  unsetenv("TORCHELASTIC_RUN_ID");  // or the PEs of a job that a torchrun worker starts would take that worker's rank
  const Words command = translate(job, launcher);
  if (job.only_show) return std::puts(for_shell(command).c_str()) < 0 ? 1 : 0;
  make_room_for_descriptors(job, here && launcher.dialect != kSlurm);
  const std::string mps_folder = here ? start_mps(job) : "";
  if (mps_folder.empty()) become(launcher.file, command);
  return run_under_mps(mps_folder, launcher.file, command);
}

}  // namespace
}  // namespace kshmem::oshrun

int main(int argc, char** argv) {
  int status = 2;
  const std::string problem = kshmem::attempt([&] { status = kshmem::oshrun::start({argv + 1, argv + argc}); });
  if (!problem.empty()) kshmem::oshrun::note(problem);
  return status;
}
