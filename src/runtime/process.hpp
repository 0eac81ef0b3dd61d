// The one global object. It holds the runtime, and what must outlive a finalize so that init can come again.
#pragma once

#include "runtime.hpp"
#include "src/bootstrap/rendezvous.hpp"

namespace kshmem {

struct Process {
  // Never destroyed, because libraries unload and exit handlers run in no order that could be relied on.
  [[gnu::always_inline]] static Process& get() {
    static Process* const process = make();
    return *process;
  }
  [[gnu::noinline, gnu::cold]] static Process* make() { return new Process; }

  // Prints the error, once however many threads fail, and ends every PE.
  [[noreturn]] void fail(const char* call, const std::string& cause) noexcept;
  [[noreturn]] void end_job(int status) noexcept;

  Modules modules;
  Globals globals;
  Rendezvous rendezvous;
  std::shared_ptr<Bootstrap> launcher;   // neither PMIx nor MPI can be started a second time
  std::shared_ptr<Bootstrap> bootstrap;  // the launcher's, or one that lasts until finalize
  std::unique_ptr<Runtime> runtime;

  std::mutex lifecycle;
  int inits = 0;         // that no finalize has matched yet
  bool has_run = false;  // for the message about a call that comes too late
  pid_t owner = 0;       // a forked child is no PE
  std::atomic<bool> exiting = false, failing = false;
  std::atomic<const char*> last_warning = nullptr;
  std::atomic<u32> team_ids = 0;
};

// Exceptions stop here, at the C boundary.
template <class Action>
auto guarded(const char* call, Action action) noexcept {
  try {
    return action();
  } catch (const std::exception& error) {
    Process::get().fail(call, error.what());
  }
}

}  // namespace kshmem
