#include "process.hpp"

#include <cstdio>

#include "src/diagnostics/messages.hpp"

namespace kshmem {

void Process::fail(const char* call, const std::string& cause) noexcept {
  while (failing.exchange(true)) pause();
  say("error", bootstrap ? bootstrap->rank() : -1, text(call, ": ", cause));
  end_job(1);
}

void Process::end_job(int status) noexcept {
  // Output is saved unless the thread that holds its lock is one that will never come back.
  if (ftrylockfile(stdout) == 0) std::fflush(stdout);
  if (bootstrap && owner == getpid()) bootstrap->abort(status);
  _exit(status);
}

}  // namespace kshmem
