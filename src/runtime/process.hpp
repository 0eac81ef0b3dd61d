// The one global object. It holds the runtime, and what must outlive a finalize so that init can come again.
#pragma once

#include "observers.hpp"
#include "runtime.hpp"
#include "src/bootstrap/rendezvous.hpp"
#include "src/watchdog/watchdog.hpp"

namespace kshmem {

// What is built on top of the calls, and so must end before they do.
class RpcService {
 public:
  RpcService() = default;
  RpcService(const RpcService&) = delete;
  RpcService& operator=(const RpcService&) = delete;
  virtual ~RpcService() = default;
  // Collective.
  virtual void close(const char* call) = 0;
};

// While one lives, a launch helper that fails on its thread throws, where it would end the job.
class ThrowScope {
 public:
  ThrowScope() { active_ = true; }
  ThrowScope(const ThrowScope&) = delete;
  ThrowScope& operator=(const ThrowScope&) = delete;
  ~ThrowScope() { active_ = false; }
  static bool active() { return active_; }

 private:
  static inline thread_local bool active_ = false;
};

struct Process {
  // Never destroyed, because libraries unload and exit handlers run in no order that could be relied on.
  [[gnu::always_inline]] static Process& get() {
    static Process* const process = make();
    return *process;
  }
  [[gnu::noinline, gnu::cold]] static Process* make() { return new Process; }

  // Prints the error, once however many threads and PEs of the node fail, and ends every PE.
  [[noreturn]] void fail(const char* call, const std::string& cause) noexcept;
  // The same with a cause that may be empty, and any status.
  [[noreturn]] void end_job(int status, const std::string& cause = {}) noexcept;
  // Starts the watchdog anew, on the runtime if `with_runtime`.
  void watch(const Settings& settings, bool with_runtime);
  void close_rpc(const char* call);

  Modules modules;
  Globals globals;
  Rendezvous rendezvous;
  std::shared_ptr<Bootstrap> launcher;   // neither PMIx nor MPI can be started a second time
  std::shared_ptr<Bootstrap> bootstrap;  // the launcher's, or one that lasts until finalize
  std::unique_ptr<Runtime> runtime;
  std::unique_ptr<RpcService> rpc_service;  // remote calls
  WaitList long_waits;
  Observers observers;
  std::optional<Watchdog> watchdog;
  std::array<u32, kLargeSlots> kernel_steps{};
  std::atomic<u32*> node_ending = nullptr;  // see LivenessWords
  std::atomic<int> my_pe = -1;

  std::mutex lifecycle, rpc_mutex;
  int inits = 0;         // that no finalize has matched yet
  bool has_run = false;  // for the message about a call that comes too late
  pid_t owner = 0;       // a forked child is no PE
  std::atomic<bool> exiting = false, failing = false;
  std::atomic<const char*> last_warning = nullptr;
  std::atomic<u32> team_ids = 0;
};

// Exceptions stop here, at the C boundary.
template <class Action>
auto guarded_unseen(const char* call, Action action) noexcept {
  try {
    const Caller caller(call, Process::get().long_waits);
    return action();
  } catch (const std::exception& error) {
    Process::get().fail(call, error.what());
  }
}

// The same for a step that traces should show.
template <class Action>
auto guarded(const char* call, Action action) noexcept {
  const Span span(Process::get().observers, call);
  return guarded_unseen(call, action);
}

}  // namespace kshmem
