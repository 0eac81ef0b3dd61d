#include "probe.hpp"

#include <array>

namespace kshmem {
namespace {

constexpr std::chrono::seconds kProbePatience{10};
constexpr std::chrono::milliseconds kHeldUp{250};

using Data = std::array<u64, 32>;

class Trial {
 public:
  Trial(const Site& site, const Switchboard& board, TriggerEngine& engine, int target)
      : site_(site), board_(board), engine_(engine), target_(target) {}

  // Returns false if the engine has no room.
  bool fire(u32 number) {
    const u64 handle = kPlanLanes + number;
    fill(number, pattern(number));
    const Program put{{{site_.address_of(dest(number)), site_.address_of(source(number)), sizeof(Data), target_,
                        Command::of(Request::put_symmetric), Step::Operand::fixed}},
                      {}};
    Lane lane{};
    lane.threshold = 1;
    if (!board_.connect(lane_of(number), lane, 0, engine_, put)) return false;
    site_.update(&site_.lane(lane_of(number))->handle, Atomic::swap, handle);
    StreamOp job{};
    job.kind = StreamOp::Kind::fire;
    job.blocks = job.threads = 1;
    job.plan = handle;
    site_->gpu.launch(job, nullptr);
    site_->gpu.synchronize(nullptr);
    return true;
  }

  bool ends(u32 number, Clock::duration patience) const {
    return site_.await(patience, [&] { return observe(site_.bells(lane_of(number)).done) != 0; });
  }

  // Returns what is wrong, or nothing.
  std::string retire(u32 number) {
    const bool arrived = holds_pattern(number);
    fill(number, {});
    site_.update(&site_.lane(lane_of(number))->handle, Atomic::swap, 0);
    engine_.retire(lane_of(number));
    return !arrived ? "trial data arrived damaged" : !holds_pattern(number) ? "a retired round has written" : "";
  }

 private:
  static u32 lane_of(u32 number) { return kLearntLanes + number; }
  char* source(u32 number) const { return site_.control()->trial + number * sizeof(Data); }
  char* dest(u32 number) const { return source(number) + kTrialBytes / 2; }

  Data pattern(u32 number) const {
    Data data{};
    for (std::size_t i = 0; i < data.size(); ++i) data[i] = stir(address_bits(&engine_) + number * data.size() + i);
    return data;
  }
  void fill(u32 number, const Data& data) const { site_.write(source(number), data.data(), sizeof(data)); }
  bool holds_pattern(u32 number) const {
    Data data{};
    site_.read(data.data(), dest(number), sizeof(data), target_);
    return data == pattern(number);
  }

  const Site& site_;
  const Switchboard& board_;
  TriggerEngine& engine_;
  int target_;
};

}  // namespace

ProbeResult probe(const Site& site, const Switchboard& board, TriggerEngine& engine, int target, u32 most_lanes) {
  Trial trial(site, board, engine, target);
  ProbeResult result;
  u32 fired = 0;
  result.problem = attempt([&] {
    while (result.lanes == fired && fired < most_lanes && trial.fire(fired)) {
      if (trial.ends(fired, fired == 0 ? Clock::duration(kProbePatience) : kHeldUp)) ++result.lanes;
      ++fired;
    }
  });
  if (fired == 0 && result.problem.empty()) result.problem = "it has no room for a single lane";
  // A lane that was held up goes on once those before it are gone.
  for (u32 number = 0; number < fired && !result.stuck; ++number) {
    result.stuck = result.lanes == 0 || !trial.ends(number, kProbePatience);
    const std::string problem = result.stuck ? "a trial round did not end within 10 s" : trial.retire(number);
    if (result.problem.empty()) result.problem = problem;
  }
  return result;
}

}  // namespace kshmem
