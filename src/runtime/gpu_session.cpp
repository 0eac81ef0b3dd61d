#include "gpu_session.hpp"

#include <algorithm>

#include "src/diagnostics/messages.hpp"
#include "src/diagnostics/wait_scope.hpp"

namespace kshmem {

GpuSession::GpuSession(std::unique_ptr<Gpu> gpu, const Node& node, Spaces& spaces, const TeamTable& teams,
                       Modules& modules, bool any_own_memory)
    : gpu_(std::move(gpu)),
      node_(node),
      spaces_(spaces),
      teams_(teams),
      modules_(modules),
      pages_(sizeof(Pinned)),
      pin_(*gpu_, {pages_.data(), pages_.size()}),
      lists_(*gpu_, teams.lists()),
      multiprocessors_(gpu_->multiprocessors(node.pes_on_host())) {
  state_.my_pe = node.my_pe();
  state_.n_pes = node.n_pes();
  state_.node_size = teams[kWorldSlot].node_size;
  state_.any_own_memory = any_own_memory;
  state_.pinned = &pinned();
  modules_.publish(*gpu_, state_);
}

GpuSession::~GpuSession() { modules_.withdraw(); }

// Counts those who share this GPU. Returns each PE's host and GPU, or nothing for one that has none.
std::vector<std::string> GpuSession::take_census() {
  const Gpu::Facts facts = gpu_->facts();
  const std::string mine = gpu_->absence().empty() ? node_.host() + facts.identity : "";
  std::vector<std::string> all = node_.bootstrap().allgather(mine);
  const auto sharers = static_cast<int>(std::ranges::count(all, mine));
  multiprocessors_ = gpu_->multiprocessors(sharers);
  if (sharers > 1 && facts.takes_turns && node_.my_pe() == 0) {
    say("warning", -1,
        text(sharers,
             " PEs share a GPU without MPS, so their kernels take turns and each exchange costs milliseconds. "
             "Start the job with oshrun, which sets up MPS, or give each PE its own GPU"));
  }
  for (int pe = node_.n_pes(); pe-- > 0;) {
    if (all[pe].empty()) first_without_gpu_ = pe;
    job_has_gpu_ = job_has_gpu_ || !all[pe].empty();
  }
  return all;
}

void GpuSession::open_heap(const Settings& settings) {
  const bool share = settings.path != "proxy";
  const std::vector<std::string> gpus = take_census();
  const bool on_gpu = spaces_[kGpuHeap].on_gpu = gpu_->absence().empty();
  const auto n_pes = static_cast<std::size_t>(node_.n_pes());
  const auto veto = [&](int pe) -> std::string {
    if (gpus[pe].empty() == on_gpu) return "only one of the two has a GPU";
    return on_gpu ? gpu_->refusal_of_peer(gpus[pe].substr(node_.host().size())) : "";
  };
  heap_ = std::make_unique<Heap>(spaces_[kGpuHeap], *gpu_, node_, sizeof(Control) + n_pes * sizeof(long long), 0, share,
                                 veto);
  if (const std::string caveat = gpu_->caveat(); !caveat.empty() && node_.my_pe() == 0) say("warning", -1, caveat);
  shared_ = !settings.forbids_direct();
  const Segment& segment = spaces_[kGpuHeap];

  std::vector<long long> routes(n_pes, kByProxy);
  for (int pe = 0; pe < node_.n_pes(); ++pe) {
    if (direct(pe)) routes[pe] = segment.of(pe) - segment.base;
  }
  auto* table = reinterpret_cast<long long*>(control() + 1);
  gpu_->clear(control(), sizeof(Control));
  gpu_->copy(table, routes.data(), n_pes * sizeof(long long));
  gpu_->copy(control()->teams, &teams_[0], sizeof(Control::teams));

  state_.proxied = std::ranges::find(routes, kByProxy) != routes.end();
  state_.first_mapped = segment.first_mapped;
  state_.counting = settings.stats;
  state_.mapped_count = shared_ && !settings.stats ? segment.mapped_count : 0;
  if (std::ranges::count(routes, kByProxy) != node_.n_pes() - state_.mapped_count) state_.routes = table;
}

// The driver sets each queue up at its first use, which would cost a program's first put milliseconds.
void GpuSession::warm_copier() {
  char* scratch = control()->trial;
  u64* words = pinned().inbox_results;
  gpu_copier_->write(scratch, words, 64);
  gpu_copier_->read(words + 8, scratch + 64, 64);
  for (const GpuCopier::Queue queue : {GpuCopier::kInward, GpuCopier::kOutward}) {
    u64& done = words[16 + queue];
    gpu_copier_->mark(queue, &done, 1);
    for (Backoff backoff; observe(done) == 0; backoff.pause()) gpu_copier_->poll();
  }
}

void GpuSession::connect(Channel& channel, const Settings& settings) {
  isolated_ = state_.proxied || !spaces_[kGpuHeap].on_gpu || settings.private_context || gpu_->needs_isolation();
  buffers_.emplace(*gpu_, channel.buffers_in_use());
  {
    const WaitScope scope(Stall::driver);
    gpu_copier_ = gpu_->open_copier(isolated_);
    if (state_.proxied) warm_copier();
  }
  registration_ = std::make_unique<Registration>(*gpu_, channel, node_, heap_->reservation(), spaces_[kGpuHeap].base);
  channel.attach_gpu(registration_->try_gdrcopy(*gpu_copier_, settings.gdrcopy), isolated_, pinned(), control());
  update_sizes();
  node_.bootstrap().barrier();  // nobody sends to a PE that cannot yet deliver
  const bool needed = channel.has_transport() && node_.bootstrap().any(state_.proxied);
  registration_->try_registration(settings.registration, needed);
}

void GpuSession::use_triggers() {
  state_.triggered = true;
  modules_.publish(*gpu_, state_);
}

void GpuSession::isolate(Channel& channel) {
  if (isolated_) return;
  const WaitScope scope(Stall::driver);
  later_copier_ = gpu_->open_copier(true);
  channel.isolate(*later_copier_);
  isolated_ = true;
}

// The state's own sizes are only a shortcut: beyond them, a kernel reads the current ones from pinned memory.
void GpuSession::update_sizes() {
  const bool grown = state_.spaces[kGpuHeap].known != spaces_[kGpuHeap].size;
  for (u32 space = 0; space < kSpaces; ++space) {
    const Segment& segment = spaces_[space];
    std::atomic_ref(pinned().space_bytes[space]).store(segment.size);
    // Global variables are followed by other things, and not by room to grow.
    state_.spaces[space] = {segment.base, segment.size, space == kGlobals ? segment.size.load() : segment.reserved};
  }
  registration_->catch_up();
  if (grown) modules_.publish(*gpu_, state_);
}

const char* GpuSession::name_for_kernels(const char* call) {
  const std::lock_guard lock(mutex_);
  const char*& copy = names_[call];
  if (copy != nullptr) return copy;
  const std::size_t bytes = std::strlen(call) + 1;
  if (bytes > sizeof(Pinned::names) - names_used_) throw Error("there is no room left for the names of calls");
  return copy = static_cast<char*>(
             std::memcpy(pinned().names + std::exchange(names_used_, names_used_ + bytes), call, bytes));
}

void GpuSession::add_buffer(void* buffer, u64 bytes) {
  const std::lock_guard lock(mutex_);
  if (added_buffers_.contains(buffer)) throw Error("the buffer at ", buffer, " is registered already");
  const bool pageable = gpu_->classify(buffer) == Gpu::Memory::pageable;
  added_buffers_[buffer] =
      pageable ? std::make_unique<Pin>(*gpu_, std::span(static_cast<char*>(buffer), bytes)) : nullptr;
}

void GpuSession::remove_buffer(void* buffer) {
  const std::lock_guard lock(mutex_);
  if (added_buffers_.erase(buffer) == 0) throw Error("no registered buffer begins at ", buffer);
}

void GpuSession::remove_buffers() {
  const std::lock_guard lock(mutex_);
  added_buffers_.clear();
}

std::array<u32, kTeamSlots> GpuSession::steps() const {
  std::array<u32, kTeamSlots> all{};
  for (u32 slot = 0; slot < kTeamSlots; ++slot) {
    if (teams_[slot].size <= 1) continue;
    TeamSignals signals{};
    gpu_->copy(&signals, &control()->areas[slot].signals, offsetof(TeamSignals, notes));
    all[slot] = TeamSignals::steps(signals.sum, signals.exchanges);
  }
  return all;
}

void GpuSession::update_team(u32 slot) {
  if (teams_[slot].size == 0) gpu_->clear(&control()->areas[slot].signals, sizeof(TeamSignals));
  gpu_->copy(&control()->teams[slot], &teams_[slot], sizeof(Team));
}

}  // namespace kshmem
