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

QueueEngine::Scratch::Scratch(Gpu& gpu) : gpu_(gpu), start_(gpu.reserve(2 * kGranule)) {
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

QueueEngine::Scratch::~Scratch() {
  gpu_.detach(sink(), kGranule);
  gpu_.detach(open_gate(), kGranule);
  gpu_.release(start_, 2 * kGranule);
}

QueueEngine::QueueEngine(const Site& site)
    : site_(site), queues_(open_queues(site->gpu)), scratch_(site->gpu), taken_(queues_->count()) {}

void QueueEngine::begin_service(u32 independent_queues) {
  taken_.resize(independent_queues);
  serving_ = true;
  thread_ = start_thread("kshmem-arm", [this](const std::stop_token& stop) { keep_armed(stop); });
}

bool QueueEngine::can_do(const Program& program) const {
  const std::vector<Step> steps = site_.pieces(program, ~u64{0});
  return !steps.empty() && steps.size() < kMostCommands / 2 && (!program.gate || site_.chunk_at(*program.gate)) &&
         std::ranges::all_of(
             steps,
             [&](const Step& step) {
               const Command command = step.command;
               return site_->spaces[kGpuHeap].mapped(step.pe) &&
                      (!step.is_word() || (command.op() == Atomic::store && !command.fetches()));
             });
}

char* QueueEngine::through_alias(Track& track, int pe, Address address, u64 bytes) {
  const VaReservation::Chunk chunk =
      site_.chunk_at(address).value();  // NOLINT(bugprone-unchecked-optional-access): can_do
  char* heap = site_->spaces[kGpuHeap].of(pe == kGatePe ? site_->node.my_pe() : pe);
  const auto alias = track.aliases.try_emplace({pe, chunk.offset}, *queues_, heap + chunk.offset, chunk.bytes,
                                               pe == kGatePe ? scratch_.open_gate() : scratch_.sink());
  return alias.first->second.use(offset_of(address) - chunk.offset, bytes);
}

// Whatever is written goes through an alias. Reading does no harm.
void QueueEngine::translate(Track& track, const Program& program) {
  const Segment& heap = site_->spaces[kGpuHeap];
  if (program.gate) track.gate = through_alias(track, kGatePe, *program.gate, sizeof(u64));
  for (const Step& step : site_.pieces(program, ~u64{0})) {
    if (step.is_get()) {
      track.copies.push_back({through_alias(track, site_->node.my_pe(), step.near, step.amount),
                              heap.of(step.pe) + offset_of(step.far), step.amount});
      continue;
    }
    const u64 bytes = length_of(step);
    char* to = through_alias(track, step.pe, step.far, bytes);
    if (!step.is_word()) {
      track.copies.push_back({to, heap.base + offset_of(step.near), bytes});
    } else if (step.operand == Step::Operand::from_lane) {
      track.copies.push_back({to, &site_.lane(track.lane)->operand, bytes});
    } else {
      track.stores.push_back({to, step});
    }
  }
}

std::optional<TriggerEngine::Wiring> QueueEngine::arm(u32 lane, const Program& program, u64 done) {
  const auto queue = static_cast<u32>(std::ranges::find(taken_, false) - taken_.begin());
  if (queue == taken_.size()) return std::nullopt;
  Track track{lane, queue, 0, done, nullptr, {}, {}, {}};
  translate(track, program);
  const std::size_t commands = (program.gate ? 3 : 2) + track.copies.size() + track.stores.size() / 2;
  track.depth = serving_ ? static_cast<u32>(std::max<std::size_t>(1, kMostCommands / commands)) : 2;
  taken_[queue] = true;
  const std::lock_guard lock(mutex_);
  top_up(tracks_.emplace(lane, std::move(track)).first->second);
  return Wiring{Lane::kHasEngine | Lane::kOnGpu, 0, true};
}

bool QueueEngine::top_up(Track& track) {
  Lane* lane = site_.lane(track.lane);
  Bells& bells = site_.bells(track.lane);
  const u64 before = track.armed;
  for (const u64 goal = observe(bells.done) + track.depth; track.armed < goal;) {
    const u64 round = ++track.armed;
    queues_->wait(track.queue, &lane->rung, round);
    if (track.gate != nullptr) queues_->wait(track.queue, track.gate, round);
    for (const Copy& copy : track.copies) queues_->copy(track.queue, copy.to, copy.from, copy.bytes);
    std::vector<Queues::Write> writes;
    writes.reserve(track.stores.size() + 2);
    for (const auto& [word, step] : track.stores) writes.push_back({word, step.value_in(round), step.command.size()});
    writes.push_back({&lane->done, round, sizeof(u64)});
    writes.push_back({&bells.done, round, sizeof(u64)});
    queues_->write(track.queue, writes);
  }
  return track.armed != before;
}

// It sleeps between passes, so that a busy host wakes it promptly.
void QueueEngine::keep_armed(const std::stop_token& stop) {
  using std::chrono::microseconds;
  const std::string problem = attempt([&] {
    for (Clock::time_point moved = Clock::now(); !stop.stop_requested();) {
      const Clock::duration idle = Clock::now() - moved;
      std::this_thread::sleep_for(std::clamp<Clock::duration>(idle / 16, microseconds(50), microseconds(500)));
      const std::lock_guard lock(mutex_);
      for (auto& [lane, track] : tracks_) {
        if (top_up(track)) moved = Clock::now();
        Bells& bells = site_.bells(lane);
        if (idle > std::chrono::seconds(1) && observe(bells.rung) > observe(bells.done)) queues_->is_empty(track.queue);
      }
    }
  });
  if (!problem.empty()) site_->fail(problem.c_str());
}

u64 QueueEngine::retire(u32 lane) {
  std::unique_lock lock(mutex_);
  auto entry = tracks_.extract(lane);
  lock.unlock();
  Track& track = entry.mapped();
  for (auto& [place, alias] : track.aliases) alias.divert();
  site_.update(&site_.lane(lane)->rung, Atomic::swap, track.armed);
  if (!site_.await(kTimeToRetire, [&] { return queues_->is_empty(track.queue); }))
    site_->fail("the GPU has not run a queue's retired rounds in 30 s; does a grid leave it no room?");
  taken_[track.queue] = false;
  return track.armed;
}

}  // namespace kshmem
