// Init and finalize.
#include "exit.hpp"
#include "host_calls.hpp"
#include "refusable.hpp"
#include "src/diagnostics/messages.hpp"
#include "src/support/limits.hpp"
#include "src/support/signals.hpp"

namespace kshmem::calls {
namespace {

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
  if (fault == Fault::global_exit) Process::get().exit_job(static_cast<int>(first));
  Process::get().fail(text(call, " in a kernel").c_str(), describe(fault, first, second));
}

void proxy_failure(const char* cause) { Process::get().fail("the proxy", cause); }

void gda_failure(const char* cause) { Process::get().fail("a kernel's put, get or atomic", cause); }

void trace_proxy(u32 thread, Clock::time_point from, Clock::time_point to) {
  Process::get().observers.trace.add(Trace::proxy(thread), "at work", from, to);
}

void gpu_is_bound() {
  if (!std::exchange(Process::get().has_bound_gpu, true)) watch_for_exit();
}

// A peer takes a connection or two for each channel and stripe, and the program keeps as many as it had.
void make_room_for_descriptors(int pes) {
  constexpr u64 kOwn = 256, kForEachPeer = 64;
  static const u64 programs = soft_limit(RLIMIT_NOFILE).value_or(0);
  raise_soft_limit(RLIMIT_NOFILE, programs + kOwn + kForEachPeer * static_cast<u64>(pes));
}

bool may_pin_variables(const Runtime& runtime) {
  const Transport* transport = runtime.channels[0].transport();
  return !runtime.settings.as_nvshmem && transport != nullptr &&
         (transport->facts().has_nic || runtime.settings.registration == "on");
}

void join_job(const StartUp& how, const Settings& settings) {
  Process& process = Process::get();
  const WaitScope scope(Stall::bootstrap);
  make_room_for_descriptors(0);
  process.bootstrap = how.bootstrap ? how.bootstrap() : nullptr;
  if (!process.bootstrap) process.bootstrap = process.launcher;
  if (!process.bootstrap) {
    process.bootstrap = start_bootstrap(settings, ending_with_the_job());
    if (process.bootstrap->outlasts_finalize()) process.launcher = process.bootstrap;
  }
  process.my_pe = process.bootstrap->rank();
  make_room_for_descriptors(process.bootstrap->size());
}

}  // namespace

Ending ending_with_the_job() {
  return [](const std::string& cause, int status) {
    Process::get().end_job(status, cause.empty() ? cause : "the job ends: " + cause);
  };
}

int start(const HostAgent& agent, const StartUp& how) {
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
    process.watch(settings, Process::Watched::own_waits);
    settings.as_nvshmem = how.as_nvshmem;
    join_job(how, settings);
    if (!problem.empty()) throw Error(problem);
    for (const std::string& hint : first&& process.my_pe == 0 ? hints_for(environ) : std::vector<std::string>{})
      say("warning", -1, hint);
    // One thread's call must get through while another is blocked in the GPU runtime.
    if (how.thread_level == SHMEM_THREAD_MULTIPLE) settings.private_context = true;
    settings.many_threads = settings.private_context;
    Runtime::Handlers handlers{{kernel_fault, proxy_failure, nullptr}, gpu_is_bound, gda_failure, process.long_waits};
    if (!settings.trace.empty()) handlers.proxy.worked = trace_proxy;
    const SignalsBlocked blocked;  // for the threads of the transports and of the GPU's runtime
    process.runtime =
        std::make_unique<Runtime>(std::move(settings), *process.bootstrap, process.globals, process.modules, handlers);
    if (may_pin_variables(*process.runtime)) process.globals.expect_pinning();
    process.watch(process.runtime->settings, Process::Watched::job);
    process.observers.start(process.runtime->settings, process.runtime->node, agent.call);
    if (!first) return;
    if (process.bootstrap->rank() == 0) print_greeting(process.runtime->settings);
    watch_for_exit();
    pthread_atfork(nullptr, nullptr, [] {
      if (Process::get().runtime) Process::get().departure.disown();
    });
  });
  return 0;
}

void init(const HostAgent& agent) { start(agent, {}); }

void finalize(const HostAgent& agent) {
  Process& process = Process::get();
  // A program's exit handler may call it a second time, during a global exit, or in a forked child.
  if (process.departure.global() || process.departure.disowned() || process.has_left ||
      (process.has_run && !process.runtime))
    return;
  refusable(agent.call, [&] {
    require_in_step(agent.call);
    const std::lock_guard lock(process.lifecycle);
    if (process.inits <= 1) return shut_down(agent);
    --process.inits;
    agent.sync_team(kWorldSlot, signature_of(InternalCollective::inner_finalize));
  });
}

int init_thread(const HostAgent& agent, int requested, int* provided) {
  const int status = start(agent, {requested, false, nullptr});
  if (status == 0) query_thread(agent, provided);
  return status;
}

void query_thread(const HostAgent& agent, int* provided) {
  const bool many = agent.runtime().settings.many_threads;
  if (provided != nullptr) *provided = many ? SHMEM_THREAD_MULTIPLE : SHMEM_THREAD_SERIALIZED;
}

void query_initialized(const HostAgent& /*agent*/, int* initialized) {
  const std::lock_guard lock(Process::get().lifecycle);
  *initialized = Process::get().runtime ? 1 : 0;
}

void start_pes(const HostAgent& agent, int /*npes*/) {
  if (!Process::get().runtime) init(agent);
}

}  // namespace kshmem::calls
