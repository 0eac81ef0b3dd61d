// A process exits in two steps. An exit handler learns the status, and completes the GPU's work while the GPU's runtime
// is still there. The runtime itself ends with the library, after all handlers and destructors of the program.
#include "exit.hpp"

#include "host_calls.hpp"
#include "src/diagnostics/messages.hpp"
#include "src/runtime/process.hpp"
#include "src/support/plugin.hpp"

namespace kshmem::calls {
namespace {

constexpr const char* kAtExit = "exit (without finalize)";

void say_host_counts(const Runtime& runtime) {
  if (!runtime.settings.stats) return;
  say_counts(runtime.node.my_pe(), "host's", Process::get().observers.counts());
  for (const std::string& line : runtime.channels.statistics()) say("stats", runtime.node.my_pe(), line);
  const OfferedWork* offered = runtime.gpu() != nullptr ? runtime.gpu()->offered_work() : nullptr;
  if (offered != nullptr && offered->count() != 0)
    say("stats", runtime.node.my_pe(),
        text("host's reductions: ", offered->done(), " of ", offered->count(), " by the GPU"));
}

// Collective. Afterwards no PE needs this one's GPU.
void complete_gpu_work(const HostAgent& agent) {
  Process& process = Process::get();
  Runtime& runtime = agent.runtime();
  const GpuSession* session = runtime.gpu();
  if (session == nullptr || std::exchange(process.gpu_work_complete, true)) return;
  process.close_rpc(agent.call);
  {
    const WaitScope scope(Stall::kernels);
    session->gpu().synchronize();
    process.kernel_steps = session->steps();
  }
  say_host_counts(runtime);
  runtime.triggers()->wind_up();
  if (runtime.settings.stats) runtime.triggers()->say_statistics();
  agent.sync_team(kWorldSlot, signature_of(InternalCollective::finalize));
  runtime.triggers()->halt();
}

// A PE that leaves without finalize does so together with the others if all is well, and else takes them with it.
__attribute__((destructor)) void when_libraries_end() {
  Process& process = Process::get();
  if (process.owner != getpid() || std::exchange(process.has_left, true)) return;
  if (process.runtime && process.departure.ends_job()) {
    if (process.departure.global() || process.bootstrap->size() > 1) process.end_job_at_exit();
    process.rpc_service.reset();
    process.watchdog.reset();
    process.runtime->stop();
    process.observers.finish(process.runtime->node);
    return;
  }
  if (process.runtime) guarded(kAtExit, [] { shut_down(HostAgent{kAtExit}); });
  process.bootstrap.reset();
  process.launcher.reset();
}

bool has_gpu_runtime(const Runtime& runtime) {
  return !runtime.platforms.empty() && runtime.platforms.back().candidate != "cpu" &&
         runtime.platforms.back().candidate != "none";
}

void when_exit_begins(int status, void* /*unused*/) {
  Process& process = Process::get();
  if (!process.departure.begin(status) || process.owner != getpid() || !process.runtime) return;
  if (!process.departure.ends_job()) return guarded(kAtExit, [] { complete_gpu_work(HostAgent{kAtExit}); });
  // A GPU's runtime could wait for ever for kernels that wait for other PEs.
  if (has_gpu_runtime(*process.runtime)) when_libraries_end();
}

}  // namespace

void shut_down(const HostAgent& agent) {
  Process& process = Process::get();
  Runtime& runtime = agent.runtime();
  complete_gpu_work(agent);
  process.close_rpc(agent.call);
  if (runtime.gpu() == nullptr) say_host_counts(runtime);
  agent.sync_team(kWorldSlot, signature_of(InternalCollective::finalize));
  process.watch(runtime.settings, Process::Watched::links);
  agent.quiet();  // the barrier's own signals
  runtime.stop();
  process.watch(runtime.settings, Process::Watched::own_waits);
  process.observers.finish(runtime.node);
  // Giving the GPU's resources back would call a runtime that has ended.
  if (process.departure.under_way() && process.has_bound_gpu) process.abandoned = process.runtime.release();
  process.runtime.reset();
  process.watchdog.reset();
  process.bootstrap = process.launcher;
  process.kernel_steps = {};
  process.gpu_work_complete = false;
  process.inits = 0;
}

void watch_for_exit() {
  if (on_exit(when_exit_begins, nullptr) != 0) throw Error("cannot register an exit handler");
  before_any_plugin_ends(when_libraries_end);
}

}  // namespace kshmem::calls
