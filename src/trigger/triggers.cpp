#include "triggers.hpp"

#include <algorithm>

#include "probe.hpp"
#include "src/diagnostics/messages.hpp"

namespace kshmem {
namespace {

const char* nature(const TriggerBackend& backend) { return backend.in_hardware() ? "in hardware" : "emulated"; }

// Destroying it would wait for work that never ends.
template <class T>
void abandon_if(bool stuck, std::unique_ptr<T> backend) {
  if (stuck) [[maybe_unused]]
    const T* abandoned = backend.release();
}

}  // namespace

std::string nature_of(const Verdict& backend) { return backend.detail.substr(0, backend.detail.find(',')); }

Triggers::Triggers(TriggerContext::Parts parts, const VaReservation& reservation)
    : context_(std::move(parts)),
      reservation_(reservation),
      backends_(context_),
      learner_(context_, backends_, mutex_),
      plans_(context_, backends_, learner_, mutex_) {
  heap_has_grown();
}

// These two are collective. They return what the backend runs on, or throw on every PE.
std::string Triggers::try_queue() {
  const std::vector<int>& pes = context_->node.pes();
  const int me = context_->node.my_pe();
  const auto after = std::ranges::upper_bound(pes, me);
  const int next = after != pes.end() ? *after : pes.front();
  const bool all_mapped = context_->node.bootstrap().all(reservation_.maps(next));
  std::unique_ptr<QueueBackend> backend;
  ProbeResult result;
  const std::string problem = context_->node.bootstrap().first_problem(attempt([&] {
    backend = std::make_unique<QueueBackend>(context_);
    result = probe(context_, backends_, *backend, all_mapped ? next : me, backend->queues());
    if (!result.problem.empty()) throw Error(result.problem);
  }));
  if (!problem.empty()) {
    const bool stuck = backend && backend->has_work();
    abandon_if(stuck, std::move(backend));
    throw Error(problem);
  }
  backend->begin_service(result.slots);
  std::string description = text(nature(*backend), ", ", result.slots, " of the GPU's queues, for the PEs of the node");
  backends_.set_queue(std::move(backend));
  return description;
}

std::string Triggers::try_nic(const NetworkRequest& request, const std::string& provider) {
  const Node& node = context_->node;
  int sharers = 1;
  auto queue = open_deferred(request, provider, sharers);
  std::unique_ptr<NicBackend> made;
  node.bootstrap().together([&] { made = std::make_unique<NicBackend>(context_, std::move(queue), sharers); });
  NicBackend& backend = *made;
  backends_.set_nic(std::move(made));
  node.bootstrap().barrier();
  const ProbeResult result = probe(context_, backends_, backend, (node.my_pe() + 1) % node.n_pes(), 1);
  const std::string problem = node.bootstrap().first_problem(result.problem);
  if (problem.empty()) return text(nature(backend), ", ", backend.description());
  auto failed = backends_.set_nic(nullptr);
  node.bootstrap().barrier();  // a connection must not close while its other end is still polling
  abandon_if(result.stuck, std::move(failed));
  throw Error(problem);
}

void Triggers::choose_backends(const NetworkRequest& request, const std::string& transport) {
  const Settings& settings = request.settings;
  const bool forced = settings.path == "triggered";
  const auto judge = [&](const char* name, std::string obstacle, const char* cure,
                         const std::function<std::string()>& trial) {
    const bool passed_over = settings.trigger != "auto" && settings.trigger != name;
    Verdict verdict{name, false, passed_over ? "KSHMEM_TRIGGER=" + settings.trigger : std::move(obstacle), {}};
    if (verdict.detail.empty()) {
      const std::string problem = attempt([&] { verdict.detail = trial(); });
      verdict.works = problem.empty();
      if (!verdict.works) verdict.detail = problem;
    }
    if (!verdict.works && !passed_over) verdict.cure = cure;
    if (!verdict.works && settings.trigger == name)
      throw Error("KSHMEM_TRIGGER=", name, " cannot be had: ", verdict.detail, ". Cure: ", cure);
    verdicts_.push_back(verdict);
  };

  judge("queue", forced ? "" : "it is used only when asked for, since the PEs that it reaches can be mapped",
        "it needs KSHMEM_PATH=triggered, and CUDA or the CPU platform", [&] { return try_queue(); });
  const char* obstacle = settings.path != "auto" && !forced ? "KSHMEM_PATH names another path"
                         : transport.empty()                ? "every PE is reached directly"
                         : transport != "ofi:cxi" && transport != "ofi:sockets"
                             ? "the transport has no triggered operations"
                         : transport != "ofi:cxi" && !forced ? "sockets only emulates them"
                                                             : "";
  judge("ofi", obstacle, "it needs KSHMEM_TRANSPORT=ofi:cxi, or ofi:sockets with KSHMEM_PATH=triggered and no real GPU",
        [&] { return try_nic(request, transport.substr(transport.find(':') + 1)); });
  verdicts_.push_back({"soft", true, "emulated, by the proxy", {}});

  // The soft backend gains an ordinary call nothing, so it takes them only when there is no other.
  std::vector<TriggerBackend*> backends = backends_.armed_backends();
  if (backends.empty() && forced) backends.push_back(&backends_.soft());
  learns_ = !backends.empty();
  if (learns_) learner_.start(std::move(backends));
}

void Triggers::retire_touching(Address address, u64 bytes, Plans::Ending ending) {
  const std::lock_guard lock(mutex_);
  plans_.retire_touching(address, bytes, ending);
  learner_.retire_touching(address, bytes);
}

void Triggers::wind_up() {
  learner_.halt();
  retire_touching(0, make_address(kSpaces, 0), Plans::Ending::finalized);
}

void Triggers::halt() {
  learner_.halt();
  backends_.halt();
}

void Triggers::say_statistics() const {
  const int me = context_->node.my_pe();
  Count counts[kPaths];
  context_.read(counts, context_.control()->counts, sizeof(counts), me);
  say_counts(me, "kernels'", counts);
  const auto of = [](const Tally& tally, const std::string& name) { return tally.contains(name) ? tally.at(name) : 0; };
  if (plans_.tally().contains("direct"))
    say("stats", me, text("direct plans: ", of(plans_.tally(), "direct"), " rounds"));
  for (const Verdict& verdict : verdicts_) {
    const u64 calls = of(learner_.tally(), verdict.candidate), rounds = of(plans_.tally(), verdict.candidate);
    if (calls + rounds == 0) continue;
    say("stats", me,
        text("engine ", verdict.candidate, " (", nature_of(verdict), "): ", calls, " ordinary calls, ", rounds,
             " rounds of plans"));
  }
}

}  // namespace kshmem
