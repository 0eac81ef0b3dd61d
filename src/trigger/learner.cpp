#include "learner.hpp"

#include <algorithm>

#include "src/support/thread.hpp"

namespace kshmem {
namespace {

// A lane that has been rung within this time is not given to another call, or two would push each other out for ever.
constexpr std::chrono::milliseconds kLeastIdle{100};

}  // namespace

void Learner::start(std::vector<TriggerEngine*> engines) {
  using std::chrono::microseconds;
  engines_ = std::move(engines);
  thread_ = start_thread("kshmem-learn", [this](const std::stop_token& stop) {
    const std::string problem = attempt([&] {
      for (bool moved = false; !stop.stop_requested(); moved = look())
        std::this_thread::sleep_for(microseconds(moved ? 50 : 1000));
    });
    if (!problem.empty()) site_->fail(problem.c_str());
  });
}

// Kernels wish before they check, so a cue may be of a call that is about to fail.
std::optional<Program> Learner::program_for(const Cue& cue) const {
  const Command command = cue.command();
  const int pe = cue.pe();
  if (pe >= site_->node.n_pes() || site_.direct(pe)) return std::nullopt;
  const Address far = make_address(kGpuHeap, cue.far()), near = make_address(kGpuHeap, cue.near());
  if (!site_->spaces.holds(far, cue.bytes()) || !site_->spaces.holds(near, cue.bytes())) return std::nullopt;
  if (command.request() == Request::word) {
    if (!is_word(far, cue.bytes())) return std::nullopt;
    return Program{{{far, 0, 0, pe, command, Step::Operand::from_lane}}, {}};
  }
  Program program;
  if (cue.bytes() != 0)
    program.steps.push_back({far, near, cue.bytes(), pe, Command::of(command.request()), Step::Operand::fixed});
  if (const Address signal = make_address(kGpuHeap, cue.signal()); cue.signal() != 0) {
    if (!site_->spaces.holds(signal, sizeof(u64))) return std::nullopt;
    program.steps.push_back(
        {signal, 0, 0, pe, Command::word(command.op(), 8, Command::kOrdered), Step::Operand::from_lane});
  }
  return program.steps.empty() ? std::nullopt : std::optional(program);
}

void Learner::set_tags(u32 index, u8 tag, u8 word_tag) const {
  Board& board = site_.control()->board;
  site_.update(&board.word_tags[index], Atomic::store, word_tag, 1);
  site_.update(&board.tags[index], Atomic::store, tag, 1);
}

bool Learner::arm(TriggerEngine& engine, const Wish& wish, const Program& program) {
  const auto index = static_cast<u32>(std::ranges::find(lanes_, nullptr, &Learnt::engine) - lanes_.begin());
  if (index == kLearntLanes) return false;
  const u64 origin = lanes_[index].origin;
  Lane lane{};
  lane.cue = wish.cue;
  lane.arrivals = origin | Lane::kClosed;
  if (!board_.connect(index, lane, origin, engine, program)) return false;
  lanes_[index] = {&engine, wish.hash, program, origin, origin, Clock::now()};
  site_->engine.expect_rounds();
  set_tags(index, Cue::tag(wish.hash), wish.cue.word_tag());
  site_.update(&site_.lane(index)->arrivals, Atomic::swap, origin);
  return true;
}

// A call that cannot be armed stays with the proxy, whatever the cause.
bool Learner::grant(const Wish& wish) {
  if (std::ranges::any_of(lanes_, [&](const Learnt& one) { return one.engine != nullptr && one.hash == wish.hash; }))
    return false;
  const std::optional<Program> program = program_for(wish.cue);
  for (TriggerEngine* engine : engines_) {
    if (!program || Clock::now() < full_until_[engine] || !engine->can_do(*program)) continue;
    bool armed = false;
    attempt([&] {
      const bool no_lane = std::ranges::count(lanes_, nullptr, &Learnt::engine) == 0;
      armed = arm(*engine, wish, *program) ||
              (retire_idlest(no_lane ? nullptr : engine, kLeastIdle) && arm(*engine, wish, *program));
    });
    if (armed) return true;
    full_until_[engine] = Clock::now() + kLeastIdle / 4;
  }
  return false;
}

bool Learner::look() {
  const std::lock_guard lock(mutex_);
  for (u32 index = 0; index < kLearntLanes; ++index) {
    const u64 rung = observe(site_.bells(index).rung);
    if (std::exchange(lanes_[index].seen, rung) != rung) lanes_[index].used = Clock::now();
  }
  bool moved = false;
  for (Wish& place : site_->pinned.wishes) {
    if (observe(place.hash) == 0) continue;
    const Wish wish{{observe(place.cue.a), observe(place.cue.b), observe(place.cue.c)},
                    std::atomic_ref(place.hash).exchange(0)};
    if (wish.cue.hash() == wish.hash) moved |= grant(wish);
  }
  return moved;
}

// Of one engine, or with null of any.
bool Learner::retire_idlest(const TriggerEngine* engine, Clock::duration least_idle) {
  std::optional<u32> idlest;
  for (u32 index = 0; index < kLearntLanes; ++index) {
    const Learnt& lane = lanes_[index];
    if (lane.engine == nullptr || (engine != nullptr && lane.engine != engine)) continue;
    if (observe(site_.bells(index).rung) != lane.seen && least_idle.count() != 0) continue;
    if (Clock::now() - lane.used >= least_idle && (!idlest || lane.used < lanes_[*idlest].used)) idlest = index;
  }
  if (idlest) retire(*idlest);
  return idlest.has_value();
}

void Learner::retire_touching(Address address, u64 bytes) {
  for (u32 index = 0; index < kLearntLanes; ++index) {
    if (lanes_[index].engine != nullptr && lanes_[index].program.touches(address, bytes)) retire(index);
  }
}

// The tag goes after the last round, since a quiet looks only at lanes that have one.
void Learner::retire(u32 index) {
  Learnt& lane = lanes_[index];
  const u64 last = site_.update(&site_.lane(index)->arrivals, Atomic::bit_or, Lane::kClosed);
  site_.await(Clock::duration::max(), [&] { return observe(site_.bells(index).done) >= last; });
  set_tags(index, 0, 0);
  tally_[lane.engine->name()] += last - lane.origin;
  lane.origin = lane.engine->retire(index) + 1;
  lane.engine = nullptr;
  full_until_.clear();
}

}  // namespace kshmem
