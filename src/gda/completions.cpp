#include "completions.hpp"

#include <algorithm>
#include <map>

#include "src/support/thread.hpp"

namespace kshmem {
namespace {

constexpr std::chrono::milliseconds kBetweenWatches{200};

const char* name_of_request(u32 opcode) {
  switch (opcode) {
    case wqe::kWrite: return "an RDMA write to";
    case wqe::kRead: return "an RDMA read from";
    case wqe::kFetchAdd: return "an atomic add on";
    case wqe::kCompareSwap: return "an atomic compare-and-swap on";
    default: return "a request to";
  }
}

const char* meaning_of_syndrome(u32 syndrome) {
  switch (syndrome) {
    case 0x01: return "local length error";
    case 0x02: return "local queue pair operation error";
    case 0x04: return "local protection error; can the NIC reach this GPU's memory?";
    case wqe::Entry::kFlushed: return "flushed, since the queue pair has failed";
    case 0x10: return "bad response";
    case 0x11: return "local access error";
    case 0x12: return "remote invalid request";
    case 0x13: return "remote access error";
    case 0x14: return "remote operation error; can that PE's NIC reach its GPU's memory?";
    case 0x15: return "transport retry count exceeded; that PE has ended, or the two ports do not reach each other";
    case 0x16: return "receiver not ready";
    case 0x22: return "remote abort";
    default: return "unknown error";
  }
}

}  // namespace

// The requests behind the one that is to blame are only flushed.
void GdaCompletions::throw_any_failure(u32 queue) const {
  std::vector<wqe::Entry> entries(kGdaDepth);
  read_(entries.data(), state_.queues[queue].completions, kGdaDepth * sizeof(wqe::Entry));
  if (std::ranges::none_of(entries, &wqe::Entry::failed)) return;
  // The NIC may have been writing it during the first copy.
  read_(entries.data(), state_.queues[queue].completions, kGdaDepth * sizeof(wqe::Entry));
  const wqe::Entry& entry = *std::ranges::max_element(entries, {}, [](const wqe::Entry& one) {
    return !one.failed() ? 0 : one.syndrome() == wqe::Entry::kFlushed ? 1 : 2;
  });
  throw Error("the NIC has failed ", name_of_request(entry.opcode()), " PE ", state_.pe_of(queue, n_pes_),
              ", with syndrome 0x", std::hex, entry.syndrome(), " and vendor syndrome 0x", entry.vendor_syndrome(),
              ": ", meaning_of_syndrome(entry.syndrome()));
}

// An owner bit tells only two laps apart, and running kernels may be further ahead.
bool GdaCompletions::is_complete(u32 queue, u32 end) const {
  u32 completed = 0;
  read_(&completed, &state_.cursors[queue].completed, sizeof(completed));
  if (reached(completed, end) || end - completed > kGdaDepth) return reached(completed, end);
  u64 status = 0;
  read_(&status, &state_.queues[queue].completions[(end - 1) % kGdaDepth].status, sizeof(status));
  return wqe::Entry::succeeded(status, (end - 1) / kGdaDepth);
}

// Returns whether it has come to the end. It takes the queues in turn, so that one that stalls hides no failure.
bool GdaCompletions::await(u32 first, u32 end, u32 step, const Interrupt& interrupt) const {
  std::vector<GdaCursors> cursors(end - first);
  read_(cursors.data(), state_.cursors + first, cursors.size() * sizeof(GdaCursors));
  std::map<u32, u32> goals;
  for (u32 queue = first; queue < end; queue += step) {
    const GdaCursors& seen = cursors[queue - first];
    if (seen.awaits(seen.reserved)) goals[queue] = seen.reserved;
  }
  WaitScope scope;
  Clock::time_point searched = Clock::now();
  for (Backoff backoff;; backoff.pause()) {
    std::erase_if(goals, [&](const auto& goal) { return is_complete(goal.first, goal.second); });
    if (goals.empty()) return true;
    if (Clock::now() - searched > kBetweenWatches / 2) {
      for (const auto& goal : goals) throw_any_failure(goal.first);
      searched = Clock::now();
    }
    if (interrupt && interrupt(goals.begin()->first)) return false;
    scope.note(Stall::of(Stall::operations));
  }
}

void GdaCompletions::settle(u32 first, u32 end, u32 step, const Interrupt& interrupt) {
  std::unique_lock lock(mutex_);
  std::atomic_ref used(*state_.used);
  if (used.load(std::memory_order_relaxed) != 0 && used.exchange(0) != 0) ++uses_;
  const u64 uses = uses_;
  if (settled_ == uses) return;
  lock.unlock();
  if (!await(first, end, step, interrupt) || first != 0 || end != state_.end_of_quiet(0) || step != 1) return;
  lock.lock();
  settled_ = std::max(settled_, uses);
}

void GdaCompletions::quiet(u32 channel) { settle(state_.first_queue(channel), state_.end_of_quiet(channel), 1, {}); }

void GdaCompletions::quiet(u32 channel, int pe) {
  if (const u32 peer = state_.peer(pe, n_pes_); peer < state_.peers)
    settle(state_.first_queue(channel) + peer, state_.end_of_quiet(channel), state_.peers, {});
}

void GdaCompletions::await_trial(Clock::duration patience) const {
  const Clock::time_point deadline = Clock::now() + patience;
  await(0, state_.end_of_quiet(0), 1, [&](u32 queue) {
    if (Clock::now() < deadline) return false;
    throw Error("the NIC has not completed a kernel's requests to PE ", state_.pe_of(queue, n_pes_), " in ",
                std::chrono::duration_cast<std::chrono::seconds>(patience).count(), " s");
  });
}

void GdaCompletions::start_watching(WaitList& long_waits, std::function<void(const char* cause)> failure) {
  watcher_ = start_thread("kshmem-gda", [this, &long_waits, failure = std::move(failure)](const std::stop_token& stop) {
    const Caller caller("a kernel's put, get or atomic", long_waits);  // so that the watchdog sees a NIC stall
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any stopping;
    const auto stops_within = [&](Clock::duration time) {
      return stopping.wait_for(lock, stop, time, [&] { return stop.stop_requested(); });
    };
    const std::string problem = attempt([&] {
      while (!stops_within(kBetweenWatches))
        settle(0, state_.end_of_quiet(0), 1, [&](u32 /*queue*/) { return stops_within(kBetweenWatches / 4); });
    });
    if (!problem.empty()) failure(problem.c_str());
  });
}

}  // namespace kshmem
