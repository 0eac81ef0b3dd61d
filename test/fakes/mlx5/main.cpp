// mlx5-model: the NIC of one job, in a process of its own. fake-mlx5.so starts it with a listening socket as its input.
#include <sys/resource.h>

#include <csignal>

#include "protocol.hpp"

int main() {
  // It is no PE's child and in no PE's process group, so that it runs on when they are stopped.
  if (const pid_t child = fork(); child != 0) _exit(child < 0 ? 1 : 0);
  setsid();
  closefrom(STDERR_FILENO + 1);
  std::signal(SIGPIPE, SIG_IGN);
  if (rlimit files{}; getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
  }
  model::serve(model::Descriptor(STDIN_FILENO), model::Descriptor());
}
