// Init, finalize, and what happens at a fork and at exit.
#include <pthread.h>

#include "host_calls.hpp"
#include "src/diagnostics/messages.hpp"
#include "src/runtime/process.hpp"

namespace kshmem::calls {
namespace {

constexpr const char* kAtExit = "exit (without finalize)";

void print_greeting(const Settings& settings) {
  if (settings.print_version || settings.print_info) {
    std::printf("%s, OpenSHMEM %d.%d\n", SHMEM_VENDOR_STRING, SHMEM_MAJOR_VERSION, SHMEM_MINOR_VERSION);
  }
  if (settings.print_info) {
    for (const Setting& setting : settings_table()) {
      std::printf("  %s=%s\n      %s\n", setting.name, setting.value(std::getenv).c_str(), setting.meaning);
    }
  }
  std::fflush(stdout);
}

void kernel_fault(const char* call, Fault fault, u64 first, u64 second) {
  if (fault == Fault::global_exit) Process::get().end_job(static_cast<int>(first));
  Process::get().fail(text(call, " in a kernel").c_str(), describe(fault, first, second));
}

void proxy_failure(const char* cause) { Process::get().fail("the proxy", cause); }

void trace_proxy(u32 thread, Clock::time_point from, Clock::time_point to) {
  Process::get().observers.trace.add(Trace::proxy(thread), "at work", from, to);
}

void shut_down(const HostAgent& agent) {
  Process& process = Process::get();
  Runtime& runtime = agent.runtime();
  process.close_rpc(agent.call);
  process.kernel_steps = {};
  if (const GpuSession* session = runtime.gpu()) {
    const WaitScope scope(Stall::kernels);
    session->gpu().synchronize();
    process.kernel_steps = session->steps();
  }
  if (runtime.settings.stats) say_counts(runtime.node.my_pe(), "host's", process.observers.counts());
  if (Triggers* triggers = runtime.triggers()) {
    triggers->wind_up();
    if (runtime.settings.stats) triggers->say_statistics();
  }
  agent.sync_team(kWorldSlot, signature_of(InternalCollective::finalize));
  process.watch(runtime.settings, false);
  agent.quiet();  // the barrier's own signals
  runtime.stop();
  process.observers.finish(runtime.node);
  process.runtime.reset();
  process.watchdog.reset();
  process.bootstrap = process.launcher;
  process.inits = 0;
}

// A PE that leaves without finalize does so together with the others if all is well, and else takes them with it.
void at_exit(int status, void* /*unused*/) {
  Process& process = Process::get();
  if (process.owner != getpid()) return;
  if (process.runtime && (status != 0 || process.exiting)) {
    std::fflush(nullptr);
    if (process.exiting) process.end_job(status);
    if (process.bootstrap->size() > 1)
      process.end_job(status,
                      text("exit: the program ends with status ", status, " before finalize, and so does the job"));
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

// A GPU runtime that starts after init has added its own exit handlers, and ours must run before those.
void gpu_is_bound() {
  static const int registered = on_exit(at_exit, nullptr);
  if (registered != 0) throw Error("cannot register an exit handler");
}

void join_job(const StartUp& how, const Settings& settings) {
  Process& process = Process::get();
  const WaitScope scope(Stall::bootstrap);
  process.bootstrap = how.bootstrap ? how.bootstrap() : nullptr;
  if (!process.bootstrap) process.bootstrap = process.launcher;
  if (!process.bootstrap) {
    process.bootstrap = start_bootstrap(settings, ending_with_the_job());
    if (process.bootstrap->outlasts_finalize()) process.launcher = process.bootstrap;
  }
  process.my_pe = process.bootstrap->rank();
}

}  // namespace

Ending ending_with_the_job() {
  return [](const std::string& cause, int status) {
    Process::get().end_job(status, cause.empty() ? cause : "the job ends: " + cause);
  };
}

int start(const HostAgent& agent, const StartUp& how) noexcept {
  if (how.thread_level < SHMEM_THREAD_SINGLE || how.thread_level > SHMEM_THREAD_MULTIPLE) {
    say("error", -1,
        text(agent.call, ": ", how.thread_level, " is no thread level; use one of the SHMEM_THREAD_ constants"));
    return 1;
  }
  guarded(agent.call, [&] {
    Process& process = Process::get();
    const std::lock_guard lock(process.lifecycle);
    if (process.inits++ > 0) return;
    const bool first = !std::exchange(process.has_run, true);
    process.owner = getpid();
    // A bad setting is refused once the bootstrap is there to end the other PEs.
    Settings settings;
    const std::string problem = attempt([&] { process.observers.prepare(settings = Settings::from_environment()); });
    const Span span(process.observers, agent.call);
    process.watch(settings, false);
    settings.as_nvshmem = how.as_nvshmem;
    join_job(how, settings);
    if (!problem.empty()) throw Error(problem);
    for (const std::string& hint : first&& process.my_pe == 0 ? hints_for(environ) : std::vector<std::string>{})
      say("warning", -1, hint);
    // One thread's call must get through while another is blocked in the GPU runtime.
    if (how.thread_level == SHMEM_THREAD_MULTIPLE) settings.private_context = true;
    settings.many_threads = settings.private_context;
    Runtime::Handlers handlers{{kernel_fault, proxy_failure, nullptr}, gpu_is_bound};
    if (!settings.trace.empty()) handlers.proxy.worked = trace_proxy;
    process.runtime =
        std::make_unique<Runtime>(std::move(settings), *process.bootstrap, process.globals, process.modules, handlers);
    process.watch(process.runtime->settings, true);
    process.observers.start(process.runtime->settings, process.runtime->node, agent.call);
    if (!first) return;
    if (process.bootstrap->rank() == 0) print_greeting(process.runtime->settings);
    // Last, so that it runs before the handlers of the GPU runtime and of the transport.
    on_exit(at_exit, nullptr);
    pthread_atfork([] { Process::get().globals.before_fork(); }, [] { Process::get().globals.after_fork(false); },
                   [] { Process::get().globals.after_fork(true); });
  });
  return 0;
}

void init(const HostAgent& agent) noexcept { start(agent, {}); }

void finalize(const HostAgent& agent) noexcept {
  guarded(agent.call, [&] {
    Process& process = Process::get();
    // A program's own exit handler may come after ours, during a global exit, or in a forked child.
    if (process.exiting || (process.has_run && (!process.runtime || process.owner != getpid()))) return;
    const std::lock_guard lock(process.lifecycle);
    if (process.inits <= 1) return shut_down(agent);
    --process.inits;
    agent.sync_team(kWorldSlot, signature_of(InternalCollective::inner_finalize));
  });
}

int init_thread(const HostAgent& agent, int requested, int* provided) noexcept {
  const int status = start(agent, {requested, false, nullptr});
  if (status == 0) query_thread(agent, provided);
  return status;
}

void query_thread(const HostAgent& agent, int* provided) noexcept {
  const bool many = agent.runtime().settings.many_threads;
  if (provided != nullptr) *provided = many ? SHMEM_THREAD_MULTIPLE : SHMEM_THREAD_SERIALIZED;
}

void query_initialized(const HostAgent& /*agent*/, int* initialized) noexcept {
  const std::lock_guard lock(Process::get().lifecycle);
  *initialized = Process::get().runtime ? 1 : 0;
}

void start_pes(const HostAgent& agent, int /*npes*/) noexcept {
  if (!Process::get().runtime) init(agent);
}

}  // namespace kshmem::calls
