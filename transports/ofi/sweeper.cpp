#include "sweeper.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <string>

namespace kshmem::ofi {

// A shell waits for the end of a pipe. It is no child of the program's, and is out of reach of the launcher's signals.
void Sweeper::watch(std::string_view address) {
  constexpr std::string_view kPrefix = "fi_shm://";
  int ends[2];
  if (!address.starts_with(kPrefix) || pipe2(ends, O_CLOEXEC) != 0) return;
  pipe_ = ends[1];
  const std::string file = "/dev/shm/" + std::string(address.substr(kPrefix.size()));
  const char* arguments[] = {
      "sh", "-c", R"(exec 3<&0; { read -r _ <&3; rm -f -- "$1"; } &)", "kshmem-sweeper", file.c_str(), nullptr};
  const char* environment[] = {"PATH=/usr/bin:/bin", nullptr};

  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, ends[0], STDIN_FILENO);
  posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
  posix_spawn_file_actions_adddup2(&files, STDOUT_FILENO, STDERR_FILENO);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
  if (pid_t shell = 0; posix_spawn(&shell, "/bin/sh", &files, &attributes, const_cast<char**>(arguments),
                                   const_cast<char**>(environment)) == 0)
    waitpid(shell, nullptr, 0);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  close(ends[0]);
}

Sweeper::~Sweeper() {
  if (pipe_ >= 0) close(pipe_);
}

}  // namespace kshmem::ofi
