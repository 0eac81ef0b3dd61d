#include "learner.hpp"

#include <algorithm>

#include "src/support/thread.hpp"

namespace kshmem {
namespace {

// A slot that has been fired within this time is not given to another call, or two would push each other out for ever.
constexpr std::chrono::milliseconds kLeastIdle{100};

}  // namespace

void Learner::start(std::vector<TriggerBackend*> backends) {
  using std::chrono::microseconds;
  backends_tried_ = std::move(backends);
  thread_ = start_thread("kshmem-learn", [this](const std::stop_token& stop) {
    const std::string problem = attempt([&] {
      for (bool moved = false; !stop.stop_requested(); moved = look())
        std::this_thread::sleep_for(microseconds(moved ? 50 : 1000));
    });
    if (!problem.empty()) context_->fail(problem.c_str());
  });
}

// Kernels ask before they check, so a key may be of a call that is about to fail.
std::optional<Program> Learner::program_for(const OpKey& key) const {
  const Command command = key.command();
  const int pe = key.pe();
  if (pe >= context_->node.n_pes() || context_.direct(pe)) return std::nullopt;
  const Address remote = make_address(kGpuHeap, key.remote()), local = make_address(kGpuHeap, key.local());
  if (!context_->spaces.holds(remote, key.bytes()) || !context_->spaces.holds(local, key.bytes())) return std::nullopt;
  if (command.request() == Request::amo) {
    if (!is_word(remote, key.bytes())) return std::nullopt;
    return Program{{{remote, 0, 0, pe, command, Step::Operand::from_slot}}, {}};
  }
  Program program;
  if (key.bytes() != 0)
    program.steps.push_back({remote, local, key.bytes(), pe, Command::of(command.request()), Step::Operand::fixed});
  if (const Address signal = make_address(kGpuHeap, key.signal()); key.signal() != 0) {
    if (!context_->spaces.holds(signal, sizeof(u64))) return std::nullopt;
    program.steps.push_back(
        {signal, 0, 0, pe, Command::amo(command.op(), 8, Command::kOrdered), Step::Operand::from_slot});
  }
  return program.steps.empty() ? std::nullopt : std::optional(program);
}

void Learner::set_tags(u32 index, u8 tag, u8 word_tag) const {
  TriggerTable& table = context_.control()->triggers;
  context_.update(&table.word_tags[index], Atomic::store, word_tag, 1);
  context_.update(&table.tags[index], Atomic::store, tag, 1);
}

bool Learner::arm(TriggerBackend& backend, const ArmRequest& request, const Program& program) {
  const auto index = static_cast<u32>(std::ranges::find(slots_, nullptr, &Learnt::backend) - slots_.begin());
  if (index == kLearntSlots) return false;
  const u64 origin = slots_[index].origin;
  TriggerSlot slot{};
  slot.key = request.key;
  slot.arrivals = origin | TriggerSlot::kClosed;
  if (!backends_.connect(index, slot, origin, backend, program)) return false;
  slots_[index] = {&backend, request.hash, program, origin, origin, Clock::now()};
  context_->channels.expect_rounds();
  set_tags(index, OpKey::tag(request.hash), request.key.word_tag());
  context_.update(&context_.slot(index)->arrivals, Atomic::swap, origin);
  return true;
}

// A call that cannot be armed stays with the proxy.
bool Learner::grant(const ArmRequest& request) {
  if (std::ranges::any_of(slots_,
                          [&](const Learnt& one) { return one.backend != nullptr && one.hash == request.hash; }))
    return false;
  const std::optional<Program> program = program_for(request.key);
  for (TriggerBackend* backend : backends_tried_) {
    if (!program || Clock::now() < full_until_[backend] || !backend->can_do(*program)) continue;
    const bool no_slot = std::ranges::count(slots_, nullptr, &Learnt::backend) == 0;
    const auto arm_or_evict = [&] {
      return arm(*backend, request, *program) ||
             (retire_idlest(no_slot ? nullptr : backend, kLeastIdle) && arm(*backend, request, *program));
    };
    if (unless_it_cannot_arm(arm_or_evict)) return true;
    full_until_[backend] = Clock::now() + kLeastIdle / 4;
  }
  return false;
}

bool Learner::look() {
  const std::lock_guard lock(mutex_);
  for (u32 index = 0; index < kLearntSlots; ++index) {
    const u64 fired = observe(context_.doorbells(index).fired);
    if (std::exchange(slots_[index].seen, fired) != fired) slots_[index].used = Clock::now();
  }
  bool moved = false;
  for (ArmRequest& place : context_->pinned.arm_requests) {
    if (observe(place.hash) == 0) continue;
    const ArmRequest request{{observe(place.key.a), observe(place.key.b), observe(place.key.c)},
                             std::atomic_ref(place.hash).exchange(0)};
    if (request.key.hash() == request.hash) moved |= grant(request);
  }
  return moved;
}

// Of one backend, or with null of any.
bool Learner::retire_idlest(const TriggerBackend* backend, Clock::duration least_idle) {
  std::optional<u32> idlest;
  for (u32 index = 0; index < kLearntSlots; ++index) {
    const Learnt& slot = slots_[index];
    if (slot.backend == nullptr || (backend != nullptr && slot.backend != backend)) continue;
    if (observe(context_.doorbells(index).fired) != slot.seen && least_idle.count() != 0) continue;
    if (Clock::now() - slot.used >= least_idle && (!idlest || slot.used < slots_[*idlest].used)) idlest = index;
  }
  if (idlest) retire(*idlest);
  return idlest.has_value();
}

void Learner::retire_touching(Address address, u64 bytes) {
  for (u32 index = 0; index < kLearntSlots; ++index) {
    if (slots_[index].backend != nullptr && slots_[index].program.touches(address, bytes)) retire(index);
  }
}

// The tag goes after the last round, since a quiet looks only at slots that have one.
void Learner::retire(u32 index) {
  Learnt& slot = slots_[index];
  const u64 last = context_.update(&context_.slot(index)->arrivals, Atomic::bit_or, TriggerSlot::kClosed);
  context_.await(Clock::duration::max(), [&] { return observe(context_.doorbells(index).done) >= last; });
  set_tags(index, 0, 0);
  tally_[slot.backend->name()] += last - slot.origin;
  slot.origin = slot.backend->retire(index) + 1;
  slot.backend = nullptr;
  full_until_.clear();
}

}  // namespace kshmem
