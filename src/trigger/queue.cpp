#include "queue.hpp"

#include <algorithm>

#include "src/diagnostics/wait_scope.hpp"
#include "src/support/thread.hpp"

namespace kshmem {
namespace {

// That wait in one queue. The driver blocks whoever adds to a full one, and an armed round may never be fired.
constexpr std::size_t kMostCommands = 288;
constexpr int kGatePe = -1;

std::unique_ptr<Queues> open_queues(Gpu& gpu) {
  const WaitScope scope(Stall::driver);
  return gpu.open_queues();
}

}  // namespace

QueueBackend::Scratch::Scratch(Gpu& gpu) : gpu_(gpu), start_(gpu.reserve(2 * kGranule)) {
  const std::string problem = attempt([&] {
    gpu.create(sink(), kGranule);
    gpu.create(open_gate(), kGranule);
    gpu.copy(open_gate(), std::vector<char>(kGranule, 0x3f).data(), kGranule);
  });
  if (problem.empty()) return;
  gpu.detach(sink(), kGranule);
  gpu.release(start_, 2 * kGranule);
  throw Error(problem);
}

QueueBackend::Scratch::~Scratch() {
  gpu_.detach(sink(), kGranule);
  gpu_.detach(open_gate(), kGranule);
  gpu_.release(start_, 2 * kGranule);
}

QueueBackend::QueueBackend(const TriggerContext& context)
    : context_(context), queues_(open_queues(context->gpu)), scratch_(context->gpu), taken_(queues_->count()) {}

void QueueBackend::begin_service(u32 independent_queues) {
  taken_.resize(independent_queues);
  serving_ = true;
  thread_ = start_thread("kshmem-arm", [this](const std::stop_token& stop) { keep_armed(stop); });
}

bool QueueBackend::can_do(const Program& program) const {
  const std::vector<Step> steps = context_.pieces(program, ~u64{0});
  return !steps.empty() && steps.size() < kMostCommands / 2 && (!program.gate || context_.chunk_at(*program.gate)) &&
         std::ranges::all_of(
             steps,
             [&](const Step& step) {
               const Command command = step.command;
               return context_->spaces[kGpuHeap].mapped(step.pe) &&
                      (!step.is_amo() || (command.op() == Atomic::store && !command.fetches()));
             });
}

char* QueueBackend::through_alias(ArmedSlot& armed, int pe, Address address, u64 bytes) {
  const VaReservation::Chunk chunk =
      context_.chunk_at(address).value();  // NOLINT(bugprone-unchecked-optional-access): can_do
  char* heap = context_->spaces[kGpuHeap].of(pe == kGatePe ? context_->node.my_pe() : pe);
  const auto alias = armed.aliases.try_emplace({pe, chunk.offset}, *queues_, heap + chunk.offset, chunk.bytes,
                                               pe == kGatePe ? scratch_.open_gate() : scratch_.sink());
  return alias.first->second.use(offset_of(address) - chunk.offset, bytes);
}

// Whatever is written goes through an alias. Reading does no harm.
void QueueBackend::translate(ArmedSlot& armed, const Program& program) {
  const Segment& heap = context_->spaces[kGpuHeap];
  if (program.gate) armed.gate = through_alias(armed, kGatePe, *program.gate, sizeof(u64));
  for (const Step& step : context_.pieces(program, ~u64{0})) {
    if (step.is_get()) {
      armed.copies.push_back({through_alias(armed, context_->node.my_pe(), step.local, step.amount),
                              heap.of(step.pe) + offset_of(step.remote), step.amount});
      continue;
    }
    const u64 bytes = length_of(step);
    char* to = through_alias(armed, step.pe, step.remote, bytes);
    if (!step.is_amo()) {
      armed.copies.push_back({to, heap.base + offset_of(step.local), bytes});
    } else if (step.operand == Step::Operand::from_slot) {
      armed.copies.push_back({to, &context_.slot(armed.slot)->operand, bytes});
    } else {
      armed.stores.push_back({to, step});
    }
  }
}

std::optional<TriggerBackend::Wiring> QueueBackend::arm(u32 slot, const Program& program, u64 done) {
  const auto queue = static_cast<u32>(std::ranges::find(taken_, false) - taken_.begin());
  if (queue == taken_.size()) return std::nullopt;
  ArmedSlot armed{slot, queue, 0, done, nullptr, {}, {}, {}};
  arming_step([&] { translate(armed, program); });
  const std::size_t commands = (program.gate ? 3 : 2) + armed.copies.size() + armed.stores.size() / 2;
  armed.depth = serving_ ? static_cast<u32>(std::max<std::size_t>(1, kMostCommands / commands)) : 2;
  taken_[queue] = true;
  const std::lock_guard lock(mutex_);
  top_up(armed_.emplace(slot, std::move(armed)).first->second);
  return Wiring{TriggerSlot::kHasBackend | TriggerSlot::kOnGpu, 0, true};
}

bool QueueBackend::top_up(ArmedSlot& armed) {
  TriggerSlot* slot = context_.slot(armed.slot);
  Doorbells& doorbells = context_.doorbells(armed.slot);
  const u64 before = armed.last_armed;
  for (const u64 goal = observe(doorbells.done) + armed.depth; armed.last_armed < goal;) {
    const u64 round = ++armed.last_armed;
    queues_->wait(armed.queue, &slot->fired, round);
    if (armed.gate != nullptr) queues_->wait(armed.queue, armed.gate, round);
    for (const Copy& copy : armed.copies) queues_->copy(armed.queue, copy.to, copy.from, copy.bytes);
    std::vector<Queues::Write> writes;
    writes.reserve(armed.stores.size() + 2);
    for (const auto& [word, step] : armed.stores) writes.push_back({word, step.value_in(round), step.command.size()});
    writes.push_back({&slot->done, round, sizeof(u64)});
    writes.push_back({&doorbells.done, round, sizeof(u64)});
    queues_->write(armed.queue, writes);
  }
  return armed.last_armed != before;
}

// It sleeps between passes, so that a busy host wakes it promptly.
void QueueBackend::keep_armed(const std::stop_token& stop) {
  using std::chrono::microseconds;
  const std::string problem = attempt([&] {
    for (Clock::time_point moved = Clock::now(); !stop.stop_requested();) {
      const Clock::duration idle = Clock::now() - moved;
      std::this_thread::sleep_for(std::clamp<Clock::duration>(idle / 16, microseconds(50), microseconds(500)));
      const std::lock_guard lock(mutex_);
      for (auto& [slot, armed] : armed_) {
        if (top_up(armed)) moved = Clock::now();
        Doorbells& doorbells = context_.doorbells(slot);
        if (idle > std::chrono::seconds(1) && observe(doorbells.fired) > observe(doorbells.done))
          queues_->is_empty(armed.queue);
      }
    }
  });
  if (!problem.empty()) context_->fail(problem.c_str());
}

u64 QueueBackend::retire(u32 slot) {
  std::unique_lock lock(mutex_);
  auto entry = armed_.extract(slot);
  lock.unlock();
  ArmedSlot& armed = entry.mapped();
  for (auto& [place, alias] : armed.aliases) alias.divert();
  context_.update(&context_.slot(slot)->fired, Atomic::swap, armed.last_armed);
  if (!context_.await(kTimeToRetire, [&] { return queues_->is_empty(armed.queue); }))
    context_->fail("the GPU has not run a queue's retired rounds in 30 s; does a grid leave it no room?");
  taken_[armed.queue] = false;
  return armed.last_armed;
}

}  // namespace kshmem
