#include "process.hpp"

#include "output.hpp"
#include "src/diagnostics/messages.hpp"
#include "src/support/limits.hpp"
#include "src/watchdog/peer_liveness.hpp"

namespace kshmem {
namespace {

// The status, if another PE has called shmem_global_exit. That PE is then given the time to end the job.
std::optional<int> await_global_exit(LivenessWords* own) {
  const auto status = own != nullptr ? LivenessWords::status_in(own->global_exit) : std::nullopt;
  if (status) std::this_thread::sleep_for(LivenessWords::kTimeToFlush + std::chrono::seconds(1));
  return status;
}

// Other libraries pass the system's error on, and do not name the limit that has caused it.
const char* limit_behind(const std::string& cause) {
  const auto says = [&](const char* words) { return cause.find(words) != std::string::npos; };
  if (says("ulimit")) return "";
  if (says("Too many open files")) return "; raise ulimit -n";
  if (soft_limit(RLIMIT_AS) && (says("Cannot allocate memory") || says("bad_alloc") || says("ut of memory")))
    return "; raise ulimit -v";
  return "";
}

}  // namespace

void Process::fail(const char* call, const std::string& cause) noexcept {
  end_job(departure.status() != 0 ? departure.status() : 1, text(call, ": ", cause, limit_behind(cause)));
}

void Process::end_job(int status, const std::string& cause) noexcept {
  const bool is_pe = owner == getpid();
  const auto given = is_pe && !cause.empty() ? await_global_exit(own_words) : std::nullopt;
  status = given.value_or(status);
  while (failing.exchange(true)) pause();
  if (is_pe) observers.trace.flush();
  LivenessWords* words = is_pe ? node_words.load() : nullptr;
  u32 first = 0;
  if (words != nullptr &&
      !std::atomic_ref(words->ending).compare_exchange_strong(first, LivenessWords::notice_of(status))) {
    // What befell this PE may be only a result. The first is given time to say the cause and to tell the launcher.
    flush_output();
    std::this_thread::sleep_for(std::chrono::milliseconds(500));
    _exit(static_cast<u8>(first));
  }
  if (!cause.empty() && !given) say("error", my_pe, cause);
  if (!departure.disowned()) flush_output();  // a child has copies of what its parent has buffered
  if (bootstrap && is_pe) bootstrap->abort(status);
  _exit(status);
}

void Process::exit_job(int status) noexcept {
  departure.begin_global(status);
  LivenessWords* own = owner == getpid() ? own_words.load() : nullptr;
  if (own == nullptr) end_job(status);
  flush_output();
  std::atomic_ref(own->flushed).store(LivenessWords::kFlushed);
  if (const auto given = await_global_exit(own)) end_job(*given);
  flush_output_of_job(runtime->spaces, runtime->channels[0], my_pe, status);
  end_job(status);
}

void Process::end_job_at_exit() noexcept {
  const int status = departure.status();
  if (departure.global()) exit_job(status);
  end_job(status, text("exit: the program ends with status ", status, " before finalize, and so does the job"));
}

void Process::close_rpc(const char* call) {
  if (rpc_service) rpc_service->close(call);
  rpc_service.reset();
}

void Process::watch(const Settings& settings, Watched watched) {
  const bool with_runtime = watched == Watched::job;
  const Watchdog::Handlers handlers{
      [this] { return my_pe.load(); },
      [this](const std::string& place, const std::string& cause) { fail(place.c_str(), cause); },
      [this](int status) { end_job(status); },
      flush_output,
      [this] { return departure.ends_job(); },
      [this] { end_job_at_exit(); },
      observers.trace};
  watchdog.reset();
  node_words = with_runtime ? &liveness_of(runtime->spaces, runtime->node.pes().front()) : nullptr;
  own_words = with_runtime ? &liveness_of(runtime->spaces, runtime->node.my_pe()) : nullptr;
  if (watched == Watched::own_waits) return static_cast<void>(watchdog.emplace(long_waits, settings, handlers));
  Runtime& job = *runtime;
  const LinkWatch links(job.channels, job.node.my_pe(), job.node.n_pes(), Seconds(settings.link_timeout));
  if (watched == Watched::links) return static_cast<void>(watchdog.emplace(long_waits, settings, handlers, links));
  watchdog.emplace(
      long_waits, settings, handlers, links,
      WatchdogContext{job.node, job.spaces, job.teams, job.channels, !settings.many_threads,
                      [&job] { return job.gpu() != nullptr ? &job.gpu()->pinned() : nullptr; },
                      [&job] { return job.gpu() != nullptr ? &job.gpu()->gpu() : nullptr; }, kernel_steps});
}

}  // namespace kshmem
