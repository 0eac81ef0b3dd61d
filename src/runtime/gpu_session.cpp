#include "gpu_session.hpp"

#include <algorithm>

#include "src/diagnostics/messages.hpp"
#include "src/diagnostics/wait_scope.hpp"
#include "src/gpu/list_copier.hpp"
#include "src/support/signals.hpp"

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
  state_.scratch_bytes = teams[kWorldSlot].scratch_bytes;
  state_.hierarchies = &teams.hierarchy(0);
  state_.any_own_memory = any_own_memory;
  state_.pinned = &pinned();
  modules_.publish(*gpu_, state_);
}

GpuSession::~GpuSession() {
  modules_.withdraw();
  if (channels_ != nullptr) channels_->detach_gpu();
}

// A fabric takes more addresses and another kind of memory, and the job can do without.
void GpuSession::share_heap(u64 head) {
  const auto open = [&] {
    heap_ = std::make_unique<Heap>(spaces_[kGpuHeap], *gpu_, node_, head, 0, links_->sharing());
  };
  if (links_->job_uses_fabric()) {
    const std::string problem = attempt(open);
    if (problem.empty()) return;
    links_->give_up_fabric(problem);
  }
  open();
}

void GpuSession::open_heap(const Settings& settings, int passed_over) {
  links_ = std::make_unique<GpuLinks>(*gpu_, node_, settings, passed_over);
  multiprocessors_ = gpu_->multiprocessors(links_->sharers());
  spaces_[kGpuHeap].on_gpu = gpu_->absence().empty();
  const auto n_pes = static_cast<std::size_t>(node_.n_pes());
  // The control block is followed by the teams' areas, the teams, the routes, and which of those lack atomics.
  const u64 teams_at = sizeof(Control) + TeamTable::area_bytes(node_, settings);
  const u64 routes_at = teams_at + teams_.slots() * sizeof(Team);
  share_heap(routes_at + n_pes * (sizeof(long long) + sizeof(u8)));
  shared_ = !settings.forbids_direct();
  const Segment& segment = spaces_[kGpuHeap];

  std::vector<long long> routes(n_pes, kByProxy);
  for (int pe = 0; pe < node_.n_pes(); ++pe) {
    if (direct(pe)) routes[pe] = segment.of(pe) - segment.base;
  }
  auto* table = reinterpret_cast<long long*>(segment.base + routes_at);
  state_.team_slots = teams_.slots();
  state_.team_areas = segment.base + sizeof(Control);
  state_.teams = reinterpret_cast<Team*>(segment.base + teams_at);
  gpu_->clear(control(), sizeof(Control) + TeamArea::offset(teams_.slots()));
  gpu_->copy(table, routes.data(), n_pes * sizeof(long long));
  gpu_->copy(state_.teams, &teams_[0], teams_.slots() * sizeof(Team));

  if (shared_ && heap_->reservation().job_lacks_atomics()) {
    const std::vector<u8> lacking(segment.lacks_atomics.begin(), segment.lacks_atomics.end());
    gpu_->copy(table + n_pes, lacking.data(), n_pes);
    state_.lacks_atomics = reinterpret_cast<const u8*>(table + n_pes);
  }

  // The host calls of another node's PE come by proxy, even if its kernels' come direct.
  state_.proxied = !node_.whole_job() || std::ranges::any_of(node_.pes(), [&](int pe) { return !wholly_direct(pe); });
  state_.first_mapped = segment.first_mapped;
  state_.counting = settings.stats;
  state_.mapped_count = shared_ ? segment.mapped_count : 0;
  state_.inline_count = inline_count();
  if (std::ranges::count(routes, kByProxy) != node_.n_pes() - state_.mapped_count) state_.routes = table;
}

// The inline route neither counts calls nor asks who is to carry out an atomic.
int GpuSession::inline_count() const {
  for (int pe = state_.first_mapped; pe < state_.first_mapped + state_.mapped_count; ++pe) {
    if (!wholly_direct(pe)) return 0;
  }
  return state_.counting || state_.hinted_bytes != 0 ? 0 : state_.mapped_count;
}

void GpuSession::open_rings(const GpuLocality& locality) {
  const u32 count = state_.rings = channels_->count();
  rings_.emplace(count * sizeof(HostRing));
  locality.place({rings_->data(), rings_->size()});
  pins_.emplace_back(*gpu_, std::span(rings_->data(), rings_->size()));
  state_.host_rings = reinterpret_cast<HostRing*>(rings_->data());
  state_.gpu_rings = control()->rings;
  gpu_->copy(static_cast<void*>(&control()->host_rings), static_cast<void*>(&state_.host_rings), sizeof(void*));
  for (u32 number = 0; number < count; ++number)
    (*channels_)[number].attach_ring(state_.host_rings[number], &state_.gpu_rings[number]);
}

// A GPU in exclusive-process mode refuses a second context.
std::unique_ptr<GpuCopier> GpuSession::open_isolated_copier() {
  try {
    return gpu_->open_copier(true);
  } catch (const Error& refusal) {
    if (node_.rank_on_host() == 0) {
      say("warning", node_.my_pe(),
          text(
              "there is no private context on the GPU (", refusal.what(),
              "), so the proxy uses the program's. Data "
              "for a waiting kernel is then held up while the program is in a call that waits for that kernel, such as "
              "cudaFree or a kernel's first launch. If the GPU is in exclusive-process mode, run under MPS or ask for "
              "the default compute mode; else set CUDA_MODULE_LOADING=EAGER and avoid such calls"));
    }
    return gpu_->open_copier(false);
  }
}

void GpuSession::connect(Channels& channels, const Settings& settings, const GpuLocality& locality) {
  channels_ = &channels;
  isolated_ = state_.proxied || !spaces_[kGpuHeap].on_gpu || settings.private_context || gpu_->needs_isolation();
  registration_ = std::make_unique<Registration>(*gpu_, channels, node_, heap_->reservation(), spaces_[kGpuHeap].base);
  {
    const WaitScope scope(Stall::driver);
    for (const auto& channel : channels.all()) {
      for (const std::span<char> memory : channel->memory_to_pin()) pins_.emplace_back(*gpu_, memory);
    }
    std::unique_ptr<GpuCopier> copier = isolated_ ? open_isolated_copier() : gpu_->open_copier(false);
    if (state_.proxied && spaces_[kGpuHeap].on_gpu) {
      const auto in_a_heap = [ranges = heap_->reservation().ranges()](const void* gpu) {
        return std::ranges::any_of(ranges, [=](std::span<char> range) {
          return address_bits(gpu) - address_bits(range.data()) < range.size();
        });
      };
      copier = std::make_unique<ListCopier>(std::move(copier), in_a_heap, [this](std::span<char> memory) {
        return std::make_shared<Pin>(*gpu_, memory);
      });
    }
    channels.use_copier(registration_->try_gdrcopy(*copier, settings.gdrcopy), isolated_, pinned(), control());
    if (!isolated_) offered_work_ = std::make_unique<OfferedWork>(*gpu_, pinned().offer);
    for (const auto& channel : channels.all()) {
      if (state_.proxied) channel->warm_copier(control()->trial);
    }
  }
  open_rings(locality);
  update_sizes();
  node_.bootstrap().barrier();  // nobody sends to a PE that cannot yet deliver
  const bool needed = channels.has_transport() && node_.bootstrap().any(state_.proxied);
  registration_->try_registration(settings.registration, needed);
}

void GpuSession::use_triggers() {
  state_.triggered = true;
  modules_.publish(*gpu_, state_);
}

void GpuSession::use_gda(const GdaState& queues) {
  state_.gda = queues;
  modules_.publish(*gpu_, state_);
}

void GpuSession::isolate() {
  if (isolated_) return;
  const SignalsBlocked blocked;
  const WaitScope scope(Stall::driver);
  const std::unique_ptr<GpuCopier> copier = open_isolated_copier();
  isolated_ = true;
  channels_->use_copier(*copier, true, pinned(), control());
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

// Only the slow route looks for them.
void GpuSession::update_hints() {
  const auto [offset, bytes] = channels_->hinted().extent(kGpuHeap);
  if (offset == state_.hinted_offset && bytes == state_.hinted_bytes) return;
  state_.hinted_offset = offset;
  state_.hinted_bytes = bytes;
  state_.inline_count = inline_count();
  modules_.publish(*gpu_, state_);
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

std::array<u32, kLargeSlots> GpuSession::steps() const {
  std::array<u32, kLargeSlots> all{};
  for (u32 slot = 0; slot < kLargeSlots; ++slot) {
    if (teams_[slot].size <= 1) continue;
    TeamSignals signals{};
    gpu_->copy(&signals, TeamArea::of(state_.team_areas, slot), offsetof(TeamSignals, notes));
    all[slot] = TeamSignals::steps(signals.sum, signals.exchanges);
  }
  return all;
}

void GpuSession::update_team(u32 slot) {
  if (teams_[slot].size == 0) gpu_->clear(TeamArea::of(state_.team_areas, slot), sizeof(TeamSignals));
  gpu_->copy(&state_.teams[slot], &teams_[slot], sizeof(Team));
}

}  // namespace kshmem
