#include "runtime.hpp"

#include <set>

#include "include/kshmem/version.h"
#include "src/diagnostics/messages.hpp"
#include "src/diagnostics/wait_scope.hpp"
#include "src/gpu/choice.hpp"
#include "src/memory/program.hpp"
#include "src/net/endpoints.hpp"
#include "src/support/signals.hpp"

namespace kshmem {
namespace {

Settings for_job(Settings settings, const Node& node) {
  settings.one_node = node.whole_job();
  return settings;
}

}  // namespace

Runtime::Runtime(Settings chosen, Bootstrap& bootstrap, Globals& globals, Modules& modules, Handlers handlers)
    : node(bootstrap, chosen.node_size),
      settings(for_job(std::move(chosen), node)),
      shortcut_pes(settings.observes() ? 0 : node.n_pes()),
      modules_(modules),
      handlers_(std::move(handlers)),
      host_memory_(node.pes_on_host()),
      host_heap_(spaces[kHostHeap], host_memory_, agreed(), sizeof(HostHead) + TeamTable::area_bytes(node, settings),
                 settings.symmetric_size, {node.pes()}),
      teams(node, settings),
      channels(node.my_pe(), node.n_pes(), spaces, node.cores()) {
  open_globals(globals);
  for (const int pe : node.pes()) {
    for (const VaReservation* reservation :
         {&host_heap_.reservation(), globals_ ? &*globals_ : &host_heap_.reservation()}) {
      if (!reservation->maps(pe) && (reservation == &host_heap_.reservation() || spaces[kGlobals].shared_with(pe)))
        throw Error("cannot map the memory of PE ", pe, ": ", reservation->rejection(pe), "; try KSHMEM_NODE_SIZE=1");
    }
  }
  const bool has_remote_pes = !node.whole_job() || settings.forbids_direct();
  if (has_remote_pes || settings.transport != "auto") open_transport(has_remote_pes);
  if (settings.shuffle) {
    channels.shuffle(*settings.shuffle);
    if (!proxy_) start_proxy();
  }
  connect_gpu_if_chosen();
  if (gpu() == nullptr) drivers.start_watching();
  debug(text("bootstrap: ", bootstrap.name(), "; ", bootstrap.launcher_rounds(), " rounds through the launcher, ",
             bootstrap.rounds(), " agreements"));
}

void Runtime::connect_gpu_if_chosen() {
  if (gpu() != nullptr) return;
  const std::string all = gather(readiness());
  if (all.find(kUndecided) == all.npos && all.find_first_not_of(kHasNone) != all.npos) connect_chosen_gpu();
}

// A program that sets the device on one PE of a machine does so on all.
std::string Runtime::gather(Readiness mine) {
  std::string all;
  std::set<int> choosing;
  for (const std::string& one : node.bootstrap().allgather(std::string(1, mine))) {
    if (one[0] == kHasChosen) choosing.insert(node.machines()[all.size()]);
    all += one;
  }
  for (int pe = 0; pe < node.n_pes(); ++pe) {
    if (all[pe] == kMayHaveChosen) all[pe] = choosing.contains(node.machines()[pe]) ? kHasChosen : kUndecided;
  }
  if (mine == kMayHaveChosen) has_chosen_first_ = all[node.my_pe()] == kHasChosen;
  return all;
}

// PEs that differ in these would take different turns through start-up, and hang.
const Node& Runtime::agreed() {
  const std::string library =
      text(KSHMEM_VERSION, " (layout ", kDeviceAbi, '.', sizeof(HostHead), '.', sizeof(Control), ')');
  const std::vector<std::string> all =
      node.bootstrap().allgather(text(library, '\n', settings.shared(), '\n', program_identity()));
  // The last part may hold any bytes.
  const auto part = [&](std::size_t pe, int index) {
    std::string_view rest = all[pe];
    for (int i = 0; i < index; ++i) rest.remove_prefix(rest.find('\n') + 1);
    return index < 2 ? rest.substr(0, rest.find('\n')) : rest;
  };
  std::vector<bool>& strangers = spaces[kGlobals].strangers;
  for (std::size_t pe = 0; pe < all.size(); ++pe) {
    if (part(pe, 0) != part(0, 0))
      throw Error("the PEs' libraries differ. PE 0 has kshmem ", part(0, 0), ", and PE ", pe, " has ", part(pe, 0));
    if (part(pe, 1) != part(0, 1))
      throw Error("the PEs' settings differ. PE 0 has ", part(0, 1), ", and PE ", pe, " has ", part(pe, 1));
    if (part(pe, 2) == part(static_cast<std::size_t>(node.my_pe()), 2)) continue;
    strangers.resize(all.size());
    strangers[pe] = true;
  }
  return node;
}

void Runtime::open_globals(Globals& globals) {
  if (settings.as_nvshmem) return;
  Segment& segment = spaces[kGlobals];
  globals.share(node.pes().size() > 1);
  const auto terms = [&segment](int pe) {
    return segment.shared_with(pe) ? Sharing::Terms{} : Sharing::Terms{Access::none, "it runs another executable"};
  };
  globals_.emplace(segment, globals, node, globals.capacity(), Sharing{node.pes(), terms});
  if (node.pes().size() == 1) segment.copies[node.my_pe()] = globals.start();
  segment.base = globals.start();
  segment.variables = globals.variables();
}

// Of the GPU that this PE has, or is likely to choose.
std::string Runtime::gpu_address() {
  if (!platform_ && (modules_.platform().empty() || !attempt([&] { platform(); }).empty())) return {};
  return platform().bus(likely_device());
}

int Runtime::chosen_device() { return std::max(platform().chosen(), has_chosen_first_ ? 0 : -1); }

int Runtime::likely_device() {
  return chosen_device() >= 0 ? chosen_device() : node.rank_on_machine() % platform().devices();
}

NetworkRequest Runtime::request_for(const am::BufferPool& buffers, const std::string& gpu) {
  locality_.place(buffers.memory());
  return {node, settings, gpu, {buffers.memory(), buffers.count()}};
}

void Runtime::open_transport(bool has_remote_pes) {
  const std::string gpu = gpu_address();
  const bool first = !channels.has_transport();
  if (first) {
    locality_ = GpuLocality(gpu);
    channels.open_default([&](const am::BufferPool& buffers, Channel::Role /*role*/) {
      for (int pe = 0; pe < node.n_pes(); ++pe) {
        if (settings.forbids_direct() || !spaces[kHostHeap].mapped(pe)) channels.use_transport_for(pe);
      }
      const NetworkRequest request = request_for(buffers, gpu);
      auto endpoint = open_network(request, network_, transports);
      Verdict unsaid;  // the bulk channel has as many, and tells of them
      if (has_remote_pes)
        locality_.start_threads([&] { endpoint = with_stripes(std::move(endpoint), request, network_, unsaid); });
      return endpoint;
    });
  }
  const Transport& transport = *channels[0].transport();
  if (first && settings.transport == "auto" && !node.one_host() && !network_.has_nic && node.my_pe() == 0) {
    say("note", -1,
        text("no RDMA network works, so the job uses ", transport.description(), "; ",
             network_.setback.empty() ? "kshmem-info says why" : network_.setback));
  }

  const auto connect = [&](const am::BufferPool& buffers, Channel::Role role) {
    NetworkRequest request = request_for(buffers, gpu);
    request.buffers.for_bulk = role == Channel::Role::bulk;
    auto endpoint = std::move(open_siblings(transport, node, {&request.buffers, 1}).front());
    return role == Channel::Role::bulk ? with_stripes(std::move(endpoint), request, network_, transports.back())
                                       : std::move(endpoint);
  };
  const std::string problem = attempt([&] {
    if (has_remote_pes) locality_.start_threads([&] { channels.open_others(settings.channels, connect); });
  });
  if (!problem.empty() && node.my_pe() == 0)
    say("note", -1,
        text("channel ", channels.all().size() + 1, " cannot be opened, so the others do its work: ", problem));
  start_proxy();
  debug(text("transport: ", transports.back().detail, "; ", channels.all().size(), " channels, ", proxy_->count(),
             " proxy threads, ", node.cores(), " cores"));
  if (!has_remote_pes || host_registration.started()) return;
  host_registration.start({node, settings, gpu, {}}, network_);
  const Verdict& verdict = host_registration.verdict();
  debug(text("host heap: ", verdict.works ? "" : "not ", "registered: ", verdict.detail));
}

void Runtime::heap_may_have_grown() {
  host_registration.catch_up();
  if (GpuSession* session = gpu()) session->update_sizes();
  if (triggers() != nullptr) triggers_->heap_has_grown();
  if (gda() != nullptr) gda_->catch_up();
}

void Runtime::hints_have_changed() const {
  if (gda() != nullptr) gda_->update_hints();
  if (GpuSession* session = gpu()) session->update_hints();
}

void Runtime::giving_back(const void* block, u64 bytes) const {
  if (const auto address = spaces.find(block); address && triggers() != nullptr)
    triggers_->retire_touching(*address, bytes);
}

void Runtime::open_triggers(GpuSession& session) {
  triggers_ = std::make_unique<Triggers>(
      TriggerContext::Parts{session.gpu(), channels, node, spaces, session.pinned(), !settings.forbids_direct(),
                            [this, &session] { session.isolate(); }, handlers_.proxy.failure},
      session.heap().reservation());
  const bool all_direct = !channels.has_transport() || (node.whole_job() && !settings.forbids_direct());
  triggers_->choose_backends({node, settings, gpu_address(), {}}, all_direct ? "" : transports.back().candidate);
  for (const Verdict& verdict : triggers_->verdicts())
    debug(text(verdict.works ? "" : "no ", "engine ", verdict.candidate, ": ", verdict.detail));
  if (triggers_->learns()) session.use_triggers();
}

Verdict Runtime::open_gda(GpuSession& session, std::unique_ptr<Gda>& gda) {
  const std::string problem = attempt([&] {
    gda = std::make_unique<Gda>(
        Gda::Parts{node, settings, session.gpu(), gpu_address(), session.heap(), spaces[kGpuHeap].base, channels});
    session.update_sizes();
    session.use_gda(gda->state());
    gda->run_trial();
  });
  if (problem.empty()) return {"gda", true, gda->description(), {}};
  session.use_gda({});
  gda.reset();
  return {"gda", false, problem,
          "it needs a ConnectX-5 or later with a port that is up, and GPUDirect RDMA; ibv_devinfo lists the ports"};
}

void Runtime::start_gda(GpuSession& session) {
  session.use_gda(gda_->state());
  gda_->completions().start_watching(handlers_.long_waits, handlers_.gda_failure);
}

void Runtime::require_gda(GpuSession& session) {
  const Verdict verdict = open_gda(session, gda_);
  if (!verdict.works) throw Error("KSHMEM_PATH=gda cannot be had: ", verdict.detail, ". Cure: ", verdict.cure);
  start_gda(session);
  if (!gda_->relayed() || settings.gda_doorbell == "proxy") return debug("gda: " + verdict.detail);
  if (node.my_pe() == 0) say("note", -1, "gda: " + verdict.detail);
}

Verdict Runtime::survey_gda() {
  if (gda_) return {"gda", true, gda_->description(), {}};
  const SignalsBlocked blocked;
  std::unique_ptr<Gda> tried;
  const Verdict verdict = open_gda(*gpu(), tried);
  gpu()->use_gda({});
  heap_may_have_grown();
  return verdict;
}

bool Runtime::try_gda_too() {
  if (gda_ || triggers_->learns() || (node.whole_job() && !settings.forbids_direct())) return false;
  const SignalsBlocked blocked;
  if (open_gda(*gpu(), gda_).works) start_gda(*gpu());
  heap_may_have_grown();
  return gda_ != nullptr;
}

// Two cores are left for the program and for the transport's own work.
void Runtime::start_proxy() {
  const int threads = settings.proxy_threads != 0 ? settings.proxy_threads : std::max(1, node.cores() - 2);
  proxy_.reset();
  locality_.start_threads([&] { proxy_ = std::make_unique<ProxyThreads>(channels, handlers_.proxy, threads); });
  if (gpu_ && gpu_->gpu().absence().empty()) proxy_->watch(gpu_->mailbox());
}

Platform& Runtime::platform(bool may_emulate) {
  if (platform_) return *platform_;
  const SignalsBlocked blocked;
  const WaitScope scope(Stall::driver);
  return *(platform_ = choose_platform(modules_.platform(), settings.platform, may_emulate, platforms));
}

// A program with kernels is bound at init unless it may yet choose among several GPUs.
Runtime::Readiness Runtime::readiness() {
  if (settings.platform == "none") return kHasNone;
  if (modules_.platform().empty() || !attempt([&] { platform(); }).empty()) return kUndecided;
  if (platforms.back().candidate == "none") return kHasNone;
  return choice();
}

Runtime::Readiness Runtime::choice() {
  const std::lock_guard lock(binding_);
  if (platform().devices() == 1) return kHasGpu;
  if (gpu_) return program_has_chosen_ ? kHasChosen : kHasGpu;
  if (platform().chosen() >= 0) return kHasChosen;
  return platform().hides_choice_of_first() ? kMayHaveChosen : kUndecided;
}

// A program with kernels may go without a GPU to use another PE's, but more likely something is wrong.
void Runtime::judge_absences(const GpuSession& session) const {
  const std::string_view absence = session.gpu().absence();
  if (absence.empty() || settings.platform == "none") return;
  if (settings.as_nvshmem || (!modules_.platform().empty() && !session.links().job_has_gpu())) throw Error(absence);
  if (!modules_.platform().empty() && session.links().first_without_gpu() == node.my_pe()) {
    say("note", node.my_pe(),
        text("it has no GPU, so its GPU heap is host memory (", platforms.front().candidate, ": ",
             platforms.front().detail, "). KSHMEM_PLATFORM=none says that this is meant"));
  }
}

GpuSession& Runtime::bind_gpu() {
  const std::lock_guard lock(binding_);
  if (gpu_) return *gpu_;
  const SignalsBlocked blocked;
  const int device = likely_device();
  program_has_chosen_ = chosen_device() >= 0;
  GpuSession& session = [&]() -> GpuSession& {
    const WaitScope scope(Stall::driver);
    return gpu_.emplace(platform().open(device, node.pes_on_host()), node, spaces, teams, modules_,
                        settings.as_nvshmem);
  }();
  debug(text("GPU: ", platforms.back().candidate, " device ", device, ", ", session.gpu().facts().name));
  if (platforms.size() > 1 && platforms.back().candidate == "cpu" && node.my_pe() == 0) {
    say("note", -1, "no GPU was found, so the CPU platform emulates one");
  }
  handlers_.gpu_is_bound();
  if (!proxy_) start_proxy();
  if (session.gpu().absence().empty()) proxy_->watch(session.mailbox());
  return session;
}

// A job whose PEs all have direct routes needs no transport, and has nothing to say.
void Runtime::route_the_rest_by_proxy(GpuSession& session) {
  const VaReservation& reservation = session.heap().reservation();
  std::string missing;
  for (int pe = 0; pe < node.n_pes() && missing.empty(); ++pe) {
    if (session.wholly_direct(pe)) continue;
    missing = session.direct(pe) ? text("atomics on the GPU heap of PE ", pe, " must go by proxy")
                                 : text("the GPU heap of PE ", pe, " cannot be mapped: ", reservation.rejection(pe));
  }
  missing = node.bootstrap().first_problem(missing);
  if (missing.empty()) return;
  if (settings.path == "direct") throw Error("KSHMEM_PATH=direct cannot be had: ", missing);
  if (settings.forbids_direct()) return;
  const std::string loss = node.bootstrap().first_problem(session.links().loss(spaces[kGpuHeap], reservation));
  if (!loss.empty() && session.links().first_without_gpu() < 0 && node.my_pe() == 0) say("note", -1, loss);
  if (node.whole_job()) {
    const std::string problem = attempt([&] { open_transport(true); });
    if (!problem.empty()) throw Error(missing, ". The proxy needs a transport even within a node, but ", problem);
  }
  for (const int pe : node.pes()) {
    if (!session.wholly_direct(pe)) channels.use_transport_for(pe);
  }
}

// NVSHMEM promises a pointer to each member's heap. Every PE has left its last call on the team, and none makes another
// before the barrier that ends the connecting.
void Runtime::narrow_shared_team(GpuSession& session) {
  std::vector<int> pes = session.heap().reservation().domain();
  if (settings.forbids_direct()) pes = {node.my_pe()};
  if (pes == node.pes()) return;
  teams.empty(kSharedSlot);
  area(kSharedSlot)->signals = {};
  teams.predefine(kSharedSlot, pes);
  session.update_team(kSharedSlot);
}

GpuSession& Runtime::connect_gpu() {
  if (GpuSession* session = gpu()) return *session;
  gather(choice());
  return connect_chosen_gpu();
}

GpuSession& Runtime::connect_chosen_gpu() {
  const SignalsBlocked blocked;
  GpuSession& session = bind_gpu();
  session.open_heap(settings, program_has_chosen_ ? platform().devices() - 1 : 0);
  judge_absences(session);
  route_the_rest_by_proxy(session);
  if (settings.as_nvshmem) narrow_shared_team(session);
  session.connect(channels, settings, locality_);
  for (const Verdict* verdict : {&session.registration().rdma(), &session.registration().gdrcopy()})
    debug(text("GPU heap: ", verdict->works ? "" : "not ", verdict->candidate, ": ", verdict->detail));
  if (settings.path == "gda") require_gda(session);
  open_triggers(session);
  modules_.write_loaded();  // last, since these are never written again
  drivers.stop_watching();
  connected_.store(&session, std::memory_order_release);
  return session;
}

// A connection must not close while its other end is still polling.
void Runtime::stop() {
  if (triggers_) triggers_->halt();
  if (gda_) gda_->completions().stop_watching();
  if (channels.has_transport()) {
    channels[0].await_peeks();
    node.bootstrap().barrier();
  }
  proxy_.reset();
  if (!channels.has_transport()) return;
  for (const auto& channel : channels.all()) channel->transport()->halt();
  node.bootstrap().barrier();
}

void Runtime::debug(const std::string& message) const {
  if (settings.debug) say("debug", node.my_pe(), message);
}

}  // namespace kshmem
