#include "observers.hpp"

#include <atomic>

#include "src/bootstrap/node.hpp"
#include "src/diagnostics/messages.hpp"
#include "src/diagnostics/settings.hpp"
#include "src/support/error.hpp"
#include "src/support/plugin.hpp"

namespace kshmem {
namespace {

thread_local Span* outermost = nullptr;

// Only the time of day is alike on all machines.
Clock::duration lead_of_calendar() {
  return std::chrono::system_clock::now().time_since_epoch() - Clock::now().time_since_epoch();
}

}  // namespace

void Observers::prepare(const Settings& settings) {
  if (settings.nvtx == "on" && !plugin_built("nvtx"))
    throw Error("KSHMEM_NVTX=on cannot be had: kshmem was built without CUDA; configure it with --with-cuda");
  if (settings.nvtx != "off" && plugin_built("nvtx"))
    range_ = reinterpret_cast<decltype(range_)>(plugin_entry("nvtx", "kshmem_nvtx_range"));
  want_spans_ = range_ != nullptr || !settings.trace.empty();
  counting_ = settings.stats;
  counts_ = {};
  prepared_ = Clock::now();
}

void Observers::start(const Settings& settings, const Node& node, const char* call) {
  if (settings.trace.empty()) return;
  Bootstrap& bootstrap = node.bootstrap();
  const std::vector<std::string> hosts = bootstrap.allgather(node.host());
  const auto first_pe = std::ranges::find(hosts, node.host()) - hosts.begin();
  file_ = first_pe == 0 ? settings.trace : text(settings.trace, '.', first_pe);

  const Clock::duration lead = lead_of_calendar();
  long long earliest = std::numeric_limits<long long>::max();
  for (const std::string& time :
       bootstrap.allgather(text((origin_.value_or(prepared_) + lead).time_since_epoch().count())))
    earliest = std::min(earliest, std::stoll(time));
  bootstrap.together([&] {
    if (node.rank_on_host() == 0) file_ = trace.start_file(file_, origin_.has_value());
  });
  file_ = bootstrap.allgather(file_)[first_pe];
  const Clock::time_point origin = origin_.emplace(Clock::duration(earliest) - lead);
  trace.open(file_, node.my_pe(), origin);
  if (trace.begin(call, {}, prepared_)) trace.end();
}

void Observers::finish(const Node& node) {
  if (file_.empty()) return;
  if (outermost != nullptr && std::exchange(outermost->traced_, false)) trace.end();
  trace.close();
  node.bootstrap().barrier();
  const std::string problem = node.rank_on_host() == 0 ? attempt([&] { Trace::finish_file(file_); }) : "";
  if (!problem.empty()) say("warning", node.my_pe(), problem);
  file_.clear();
}

void Observers::count(Path path, u64 bytes) {
  if (!counting_) return;
  Count& count = counts_[path];
  std::atomic_ref(bytes > 8 ? count.transfers : count.words).fetch_add(1, std::memory_order_relaxed);
  std::atomic_ref(count.bytes).fetch_add(bytes, std::memory_order_relaxed);
}

void Span::begin(Observers& observers, const char* call, int pe, u64 bytes) {
  if (outermost != nullptr) return;
  outermost = this;
  observers_ = &observers;
  if (observers.range_ != nullptr) observers.range_(call);
  std::string arguments = bytes != 0 ? R"("bytes":)" + std::to_string(bytes) : "";
  if (pe >= 0) arguments += (bytes != 0 ? R"(,"pe":)" : R"("pe":)") + std::to_string(pe);
  traced_ = observers.trace.begin(call, arguments);
}

void Span::end() {
  if (traced_) observers_->trace.end();
  if (observers_->range_ != nullptr) observers_->range_(nullptr);
  outermost = nullptr;
}

}  // namespace kshmem
