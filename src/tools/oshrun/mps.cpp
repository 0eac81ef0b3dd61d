#include "mps.hpp"

#include <fcntl.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <fstream>

#include "src/support/descriptor.hpp"

namespace kshmem::oshrun {
namespace {

constexpr const char* kControl = "nvidia-cuda-mps-control";

// Those that the PEs will see. No GPU runtime is loaded for this.
int count_gpus() {
  const std::string folder = text_in("KSHMEM_DEVICE_FOLDER");
  std::error_code ignored;
  int count = 0;
  for (const auto& entry : std::filesystem::directory_iterator(folder.empty() ? "/dev" : folder, ignored)) {
    const std::string name = entry.path().filename();
    if (name.starts_with("nvidia") && whole_number(name.substr(6)) >= 0) ++count;
  }
  if (count == 0 || std::getenv("CUDA_VISIBLE_DEVICES") == nullptr) return count;
  const Words visible = split(text_in("CUDA_VISIBLE_DEVICES"), ", ");
  return static_cast<int>(std::ranges::find(visible, "-1") - visible.begin());
}

bool asks_for_triggers(const Job& job) {
  Words settings{"KSHMEM_PATH=" + text_in("KSHMEM_PATH")};
  for (const Program& program : job.programs) settings += program.variables;
  return std::ranges::any_of(settings, [](const std::string& one) {
    return one.starts_with("KSHMEM_PATH=") && lowered(one).find("triggered") != std::string::npos;
  });
}

void stop_mps(const std::string& folder) {
  if (!run({"/bin/sh", "-c", text("echo quit | timeout 20 ", kControl)})) {
    pid_t daemon = 0;
    std::ifstream(text(folder, '/', kControl, ".pid")) >> daemon;
    if (daemon > 0) kill(daemon, SIGTERM);
  }
  std::error_code ignored;
  std::filesystem::remove_all(folder, ignored);
}

// The pipe ends when oshrun does, however that is killed. A byte comes first if the job has ended.
[[noreturn]] void watch(const Descriptor& pipe, pid_t job, const std::string& folder) {
  for (const int number : {SIGINT, SIGTERM, SIGHUP, SIGPIPE}) std::signal(number, SIG_IGN);
  if (char byte = 0; read(pipe.get(), &byte, 1) != 1) {
    note("the job ends: the launcher has gone");
    kill(job, SIGTERM);
  }
  attempt([&] { stop_mps(folder); });
  _exit(0);
}

// A terminal's signals reach the launcher by themselves, and a second one would cut its cleaning up short.
int await_job(pid_t job, const sigset_t& awaited) {
  int status = 0;
  while (waitpid(job, &status, WNOHANG) == 0) {
    siginfo_t signal{};
    if (sigwaitinfo(&awaited, &signal) > 0 && signal.si_signo != SIGCHLD && signal.si_code != SI_KERNEL)
      kill(job, SIGTERM);
  }
  return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

}  // namespace

std::string start_mps(const Job& job) {
  const int gpus = count_gpus(), pes = job.gpu_pes();
  std::error_code ignored;
  // A daemon that the user or the site has set up is left to do its job.
  if (!job.wants_mps || gpus == 0 || pes <= gpus || std::getenv("CUDA_MPS_PIPE_DIRECTORY") != nullptr ||
      std::filesystem::is_socket("/tmp/nvidia-mps/control", ignored) || find_program(kControl).empty()) {
    return {};
  }
  // A socket's path must be short, so this is not under TMPDIR.
  std::string folder = "/tmp/kshmem-mps.XXXXXX";
  if (mkdtemp(folder.data()) == nullptr) throw_system_error("cannot make a folder for MPS in /tmp");
  const auto variables = {"CUDA_MPS_PIPE_DIRECTORY", "CUDA_MPS_LOG_DIRECTORY"};
  for (const char* name : variables) setenv(name, folder.c_str(), 1);
  if (!run({kControl, "-d"})) {
    note("MPS did not start, so the PEs will take turns on the GPU");
    std::filesystem::remove_all(folder, ignored);
    for (const char* name : variables) unsetenv(name);
    return {};
  }
  // The daemon has taken the visible GPUs, and numbers them from 0 for its clients.
  unsetenv("CUDA_VISIBLE_DEVICES");
  const auto by_default = [](const char* name, int value) { setenv(name, text(value).c_str(), text_in(name).empty()); };
  // Under MPS a context has few hardware queues, and each trigger slot of the queue engine needs its own.
  if (asks_for_triggers(job)) by_default("CUDA_DEVICE_MAX_CONNECTIONS", 8);
  by_default("CUDA_MPS_ACTIVE_THREAD_PERCENTAGE", std::max(1, 100 / ((pes + gpus - 1) / gpus)));
  return folder;
}

int run_under_mps(const std::string& folder, const std::string& launcher, const Words& command) {
  sigset_t awaited, before;
  sigemptyset(&awaited);
  for (const int number : {SIGINT, SIGTERM, SIGHUP, SIGCHLD}) sigaddset(&awaited, number);
  sigprocmask(SIG_BLOCK, &awaited, &before);

  int ends[2] = {-1, -1};
  const pid_t job = pipe2(ends, O_CLOEXEC) == 0 ? fork() : -1;
  const Descriptor reader(ends[0]);
  Descriptor writer(ends[1]);
  if (job == 0) {
    sigprocmask(SIG_SETMASK, &before, nullptr);
    note(attempt([&] { become(launcher, command); }));
    _exit(127);
  }
  const pid_t watcher = job > 0 ? fork() : -1;
  if (watcher == 0) {
    writer = Descriptor();
    sigprocmask(SIG_SETMASK, &before, nullptr);
    watch(reader, job, folder);
  }
  if (watcher < 0) {
    const std::string cause = std::generic_category().message(errno);
    if (job > 0) kill(job, SIGTERM);
    stop_mps(folder);
    throw Error("cannot start the launcher: ", cause);
  }
  const int status = await_job(job, awaited);
  if (write(writer.get(), "", 1) == 1) waitpid(watcher, nullptr, 0);
  return status;
}

}  // namespace kshmem::oshrun
