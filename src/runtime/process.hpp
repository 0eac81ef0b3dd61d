// The one global object. It holds the runtime, and what must outlive a finalize so that init can come again.
#pragma once

#include "departure.hpp"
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
  // For shmem_global_exit: the same with no cause, once every PE has flushed its output.
  [[noreturn]] void exit_job(int status) noexcept;
  // In the way that the departure asks for.
  [[noreturn]] void end_job_at_exit() noexcept;
  // Starts the watchdog anew. It sees more while the runtime has channels, and most while all PEs have a runtime.
  enum class Watched : u8 { own_waits, links, job };
  void watch(const Settings& settings, Watched watched);
  void close_rpc(const char* call);

  Modules modules;
  Globals globals;
  Rendezvous rendezvous;
  std::shared_ptr<Bootstrap> launcher;   // neither PMIx nor MPI can be started a second time
  std::shared_ptr<Bootstrap> bootstrap;  // the launcher's, or one that lasts until finalize
  std::unique_ptr<Runtime> runtime;
  Runtime* abandoned = nullptr;             // one that has been stopped at exit, and cannot be destroyed
  std::unique_ptr<RpcService> rpc_service;  // remote calls
  WaitList long_waits;
  Observers observers;
  std::optional<Watchdog> watchdog;
  std::array<u32, kLargeSlots> kernel_steps{};
  std::atomic<LivenessWords*> node_words = nullptr, own_words = nullptr;  // the former are its first PE's
  std::atomic<int> my_pe = -1;

  std::mutex lifecycle, rpc_mutex;
  int inits = 0;         // that no finalize has matched yet
  bool has_run = false;  // for the message about a call that comes too late
  pid_t owner = 0;       // a forked child is no PE
  bool has_bound_gpu = false, gpu_work_complete = false, has_left = false;
  Departure departure;
  std::atomic<bool> failing = false;
  std::atomic<const char*> last_warning = nullptr;
  std::atomic<const char*> abandoned_call = nullptr;  // a collective or a lock that was interrupted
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
  if (Process::get().departure.disowned()) Process::get().fail(call, "called in the child of a fork, which is no PE");
  const Span span(Process::get().observers, call);
  return guarded_unseen(call, action);
}

}  // namespace kshmem
