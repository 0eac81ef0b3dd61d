#include "process.hpp"

#include <cstdio>

#include "src/diagnostics/messages.hpp"
#include "src/watchdog/peer_liveness.hpp"

namespace kshmem {
namespace {

// Output is saved unless the thread that holds its lock is one that will never come back.
void save_output() {
  if (ftrylockfile(stdout) != 0) return;
  std::fflush(stdout);
  funlockfile(stdout);
}

}  // namespace

void Process::fail(const char* call, const std::string& cause) noexcept { end_job(1, text(call, ": ", cause)); }

void Process::end_job(int status, const std::string& cause) noexcept {
  while (failing.exchange(true)) pause();
  const bool is_pe = owner == getpid();
  if (is_pe) observers.trace.flush();
  u32* word = is_pe ? node_ending.load() : nullptr;
  u32 first = 0;
  if (word != nullptr && !std::atomic_ref(*word).compare_exchange_strong(first, 256 + static_cast<u8>(status))) {
    // What befell this PE may be only a result. The first is given time to say the cause and to tell the launcher.
    save_output();
    std::this_thread::sleep_for(std::chrono::milliseconds(500));
    _exit(static_cast<int>(first % 256));
  }
  if (!cause.empty()) say("error", my_pe, cause);
  save_output();
  if (bootstrap && is_pe) bootstrap->abort(status);
  _exit(status);
}

void Process::close_rpc(const char* call) {
  if (rpc_service) rpc_service->close(call);
  rpc_service.reset();
}

void Process::watch(const Settings& settings, bool with_runtime) {
  const Watchdog::Handlers handlers{
      [this] { return my_pe.load(); },
      [this](const std::string& place, const std::string& cause) { fail(place.c_str(), cause); },
      [this](int status) { end_job(status); }, observers.trace};
  watchdog.reset();
  node_ending = with_runtime ? &liveness_of(runtime->spaces, runtime->node.pes().front()).ending : nullptr;
  if (!with_runtime) return static_cast<void>(watchdog.emplace(long_waits, settings, handlers));
  Runtime& job = *runtime;
  watchdog.emplace(
      long_waits, settings, handlers,
      WatchdogContext{job.node, job.spaces, job.teams, job.channels, !settings.many_threads,
                      [&job] { return job.gpu() != nullptr ? &job.gpu()->pinned() : nullptr; },
                      [&job] { return job.gpu() != nullptr ? &job.gpu()->gpu() : nullptr; }, kernel_steps});
}

}  // namespace kshmem
