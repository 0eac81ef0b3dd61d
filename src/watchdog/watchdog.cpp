#include "watchdog.hpp"

#include <cmath>

#include "src/delivery/copy_tracker.hpp"
#include "src/diagnostics/messages.hpp"
#include "src/support/thread.hpp"

namespace kshmem {
namespace {

constexpr std::chrono::milliseconds kBetweenLooks{100}, kLongWait{kLongWaitMs};
// The PE that ends the job gets this many looks to do it through the launcher.
constexpr int kLooksToFollow = 10;
constexpr Seconds kLongestWaitAtExit{2};
// Time for a wait to be listed, and for another node to be asked for it.
constexpr Seconds kTimeToFindRoot{1};
// A whole grid may wait, each thread for a word of its own.
constexpr std::size_t kMostReported = 4;

}  // namespace

Watchdog::Watchdog(const WaitList& long_waits, const Settings& settings, Handlers handlers,
                   std::optional<LinkWatch> links, std::optional<WatchdogContext> context)
    : long_waits_(long_waits),
      patience_(settings.patience),
      timeout_(settings.timeout),
      handlers_(std::move(handlers)),
      context_(std::move(context)),
      links_(std::move(links)),
      thread_(start_thread("kshmem-watchdog", [this](const std::stop_token& stop) {
        if (const std::string problem = attempt([&] { run(stop); }); !problem.empty())
          handlers_.fail("the watchdog", problem);
      })) {}

std::vector<Wait> Watchdog::gather() {
  const Clock::time_point now = Clock::now();
  std::vector<Wait> waits;
  for (const WaitList::Entry& entry : long_waits_.all()) {
    if (now - entry.since >= kLongWait)
      waits.push_back({entry.call, kOnHost, entry.stall, now - entry.since, entry.serial});
  }
  if (!context_) return waits;
  const bool for_operations =
      std::ranges::any_of(waits, [](const Wait& wait) { return wait.stall.kind() == Stall::operations; });
  Pinned* pinned = context_->pinned();
  if (pinned != nullptr) kernel_waits_.look(*pinned, waits);
  if (const auto wait = held_up(*context_, pinned, now); wait && !for_operations) waits.push_back(*wait);
  return waits;
}

// Kernels that wait for their own operations say nothing, and nobody at all waits for one that does not block.
std::optional<Wait> Watchdog::held_up(const WatchdogContext& context, Pinned* pinned, Clock::time_point now) {
  Standstill longest{0, now};
  const auto look = [&](Standstill& last, u64 mark) {
    if (last.mark != mark) last = {mark, now};
    if (mark != 0 && last.since < longest.since) longest = last;
  };
  for (u32 number = 0; number < context.channels.count(); ++number)
    look(oldest_operations_[number], context.channels[number].backlog().oldest);
  for (u32 slot = 0; pinned != nullptr && slot < kLearntSlots; ++slot) {
    const u64 fired = observe(pinned->doorbells[slot].fired);
    look(slots_[slot], fired > observe(pinned->doorbells[slot].done) ? fired : 0);
  }
  if (now - longest.since < kLongWait) return std::nullopt;
  return Wait{"a put, get or atomic", kOnHost, Stall::of(Stall::operations), now - longest.since, ~longest.mark};
}

// The launcher may kill this PE at any moment, so the trace is written out at each look.
void Watchdog::trace(const std::vector<Wait>& waits) {
  const Clock::time_point now = Clock::now(), before = std::exchange(traced_until_, now);
  if (const auto wait = std::ranges::find(waits, kInKernel, &Wait::side); wait != waits.end())
    handlers_.trace.add(Trace::kKernels, wait->call, before, now);
  handlers_.trace.flush();
}

// A wait for other PEs or for kernels may only follow from another, which gets some time to report itself.
void Watchdog::apply_timeout(const std::vector<Wait>& waits, HangAnalyzer* analyzer) {
  constexpr const char* kEnding = ". That is KSHMEM_TIMEOUT, so the job ends";
  const auto oldest = std::ranges::max_element(waits, {}, &Wait::age);
  if (timeout_.count() == 0 || oldest == waits.end() || oldest->age < timeout_) return;
  // Among equals, a kernel's wait explains the host's.
  const Wait& own = *std::ranges::max_element(
      waits, {}, [](const Wait& wait) { return std::tuple{wait.root_rank(), wait.side, wait.age}; });
  const bool follows = own.root_rank() <= 1 && analyzer != nullptr;
  const bool for_own_gpu = own.stall.kind() == Stall::kernels || own.stall.kind() == Stall::driver;
  const auto root = follows && !for_own_gpu ? analyzer->root_of(own) : std::nullopt;
  const Seconds grace = follows || own.age < timeout_ ? kTimeToFindRoot : Seconds(0);
  if (oldest->age < timeout_ + grace) return;
  const auto tenths = [](double seconds) { return std::floor(seconds * 10) / 10; };
  if (root) {
    handlers_.fail(text("PE ", root->pe, " in ", root->wait.place.data()),
                   text("has waited ", tenths(root->wait.age_ms / 1000.0), " s for ", root->wait.awaited.data(),
                        ", and this PE has waited ", timeout_.count(), " s behind it", kEnding));
  }
  const std::string what = analyzer != nullptr ? analyzer->explain(own) : awaited(own.stall);
  if (own.age >= timeout_) handlers_.fail(own.place(), text("has waited ", timeout_.count(), " s for ", what, kEnding));
  handlers_.fail(own.place(), text("has waited ", tenths(own.age.count()), " s for ", what,
                                   ", and another call of this PE has waited ", timeout_.count(), " s", kEnding));
}

void Watchdog::report(const std::vector<Wait>& waits, HangAnalyzer* analyzer) {
  const auto words = [&](const Wait& wait, Seconds limit) {
    return text("has waited ", limit.count(), " s for ",
                analyzer != nullptr ? analyzer->explain(wait) : awaited(wait.stall));
  };
  // A kernel's wait explains the host's, so it comes first.
  for (const Wait& wait : std::vector(waits.rbegin(), waits.rend())) {
    if (patience_.count() != 0 && wait.age >= patience_ && reported_.size() < kMostReported &&
        reported_.insert(wait.identity).second)
      say("warning", handlers_.my_pe(), text(wait.place(), ": ", words(wait, patience_), ". It goes on waiting"));
  }
}

bool Watchdog::job_is_ending(const WatchdogContext& context, const PeerLiveness& liveness) {
  LivenessWords& own = liveness_of(context.spaces, context.node.my_pe());
  const auto global_exit = LivenessWords::status_in(own.global_exit), ending = liveness.ending();
  if (global_exit) {
    handlers_.flush_output();
    handlers_.trace.flush();
    std::atomic_ref(own.flushed).store(LivenessWords::kFlushed);
    if (++looks_since_global_exit_ == LivenessWords::kTimeToFlush / kBetweenLooks + kLooksToFollow)
      handlers_.follow(*global_exit);
  }
  if (ending && ++looks_since_ending_ == kLooksToFollow) handlers_.follow(*ending);
  return global_exit || ending;
}

void Watchdog::run(const std::stop_token& stop) {
  std::optional<PeerLiveness> liveness;
  std::optional<HangAnalyzer> analyzer;
  if (context_) {
    liveness.emplace(context_->node, context_->spaces);
    analyzer.emplace(*context_);
  }
  std::unique_lock lock(mutex_);
  for (int calm = 0; !stopping_.wait_for(lock, stop, kBetweenLooks, [&] { return stop.stop_requested(); });) {
    if (context_ && liveness && job_is_ending(*context_, *liveness)) continue;
    if (const auto pe = liveness ? liveness->dead_pe() : std::nullopt)
      handlers_.fail("the job ends", text("PE ", *pe, " has ended without finalizing"));
    const std::vector<Wait> waits = gather();
    trace(waits);
    // The program's exit handlers may wait for PEs that are not leaving. It posts no status, so that those do not blame
    // it.
    if (handlers_.exits()) {
      if (std::ranges::any_of(waits, [](const Wait& wait) { return wait.age >= kLongestWaitAtExit; }))
        handlers_.cut_exit_short();
      continue;
    }
    // It comes before the analyzer, which would take the answers to its questions.
    const auto held = std::ranges::find(waits, Stall::operations, [](const Wait& wait) { return wait.stall.kind(); });
    if (const auto cause = links_ ? links_->examine(held != waits.end()) : std::nullopt)
      handlers_.fail(held != waits.end() ? held->place() : "the job ends", *cause);
    if (const auto finding = analyzer ? analyzer->examine(waits) : std::nullopt)
      handlers_.fail(finding->place, finding->cause);
    apply_timeout(waits, analyzer ? &*analyzer : nullptr);
    report(waits, analyzer ? &*analyzer : nullptr);
    // A kernel's report may come late, so one look without a wait does not show that it is over.
    calm = std::ranges::any_of(waits, [&](const Wait& wait) { return wait.age >= patience_; }) ? 0 : calm + 1;
    if (calm == 30) reported_.clear();
  }
}

}  // namespace kshmem
