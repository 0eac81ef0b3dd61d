#include "probe.hpp"

#include <array>

namespace kshmem {
namespace {

constexpr std::chrono::seconds kProbePatience{10};
constexpr std::chrono::milliseconds kHeldUp{250};

using Data = std::array<u64, 32>;

class Trial {
 public:
  Trial(const TriggerContext& context, TriggerBackends& backends, TriggerBackend& backend, int target)
      : context_(context), backends_(backends), backend_(backend), target_(target) {}

  // Returns false if the backend has no room.
  bool fire(u32 number) {
    const u64 handle = kPlanSlots + number;
    fill(number, pattern(number));
    const Program put{{{context_.address_of(dest(number)), context_.address_of(source(number)), sizeof(Data), target_,
                        Command::of(Request::put), Step::Operand::fixed}},
                      {}};
    TriggerSlot slot{};
    slot.threshold = 1;
    if (!backends_.connect(slot_of(number), slot, 0, backend_, put)) return false;
    context_.update(&context_.slot(slot_of(number))->handle, Atomic::swap, handle);
    StreamOp job{};
    job.kind = StreamOp::Kind::fire;
    job.blocks = job.threads = 1;
    job.plan = handle;
    context_->gpu.launch(job, nullptr);
    context_->gpu.synchronize(nullptr);
    return true;
  }

  bool ends(u32 number, Clock::duration patience) const {
    return context_.await(patience, [&] { return observe(context_.doorbells(slot_of(number)).done) != 0; });
  }

  // Returns what is wrong, or nothing.
  std::string retire(u32 number) {
    const bool arrived = holds_pattern(number);
    fill(number, {});
    context_.update(&context_.slot(slot_of(number))->handle, Atomic::swap, 0);
    backend_.retire(slot_of(number));
    return !arrived ? "trial data arrived damaged" : !holds_pattern(number) ? "a retired round has written" : "";
  }

 private:
  static u32 slot_of(u32 number) { return kLearntSlots + number; }
  char* source(u32 number) const { return context_.control()->trial + number * sizeof(Data); }
  char* dest(u32 number) const { return source(number) + kTrialBytes / 2; }

  Data pattern(u32 number) const {
    Data data{};
    for (std::size_t i = 0; i < data.size(); ++i) data[i] = stir(address_bits(&backend_) + number * data.size() + i);
    return data;
  }
  void fill(u32 number, const Data& data) const { context_.write(source(number), data.data(), sizeof(data)); }
  bool holds_pattern(u32 number) const {
    Data data{};
    context_.read(data.data(), dest(number), sizeof(data), target_);
    return data == pattern(number);
  }

  const TriggerContext& context_;
  TriggerBackends& backends_;
  TriggerBackend& backend_;
  int target_;
};

}  // namespace

ProbeResult probe(const TriggerContext& context, TriggerBackends& backends, TriggerBackend& backend, int target,
                  u32 most_slots) {
  Trial trial(context, backends, backend, target);
  ProbeResult result;
  u32 fired = 0;
  result.problem = attempt([&] {
    while (result.slots == fired && fired < most_slots && trial.fire(fired)) {
      if (trial.ends(fired, fired == 0 ? Clock::duration(kProbePatience) : kHeldUp)) ++result.slots;
      ++fired;
    }
  });
  if (fired == 0 && result.problem.empty()) result.problem = "it has no room for a single trigger slot";
  // A slot that was held up goes on once those before it are gone.
  for (u32 number = 0; number < fired && !result.stuck; ++number) {
    result.stuck = result.slots == 0 || !trial.ends(number, kProbePatience);
    const std::string problem = result.stuck ? "a trial round did not end within 10 s" : trial.retire(number);
    if (result.problem.empty()) result.problem = problem;
  }
  return result;
}

}  // namespace kshmem
