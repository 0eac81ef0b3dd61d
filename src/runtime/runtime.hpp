// Everything that lives from init to finalize.
#pragma once

#include "gpu_session.hpp"
#include "src/channel/proxy_threads.hpp"
#include "src/diagnostics/settings.hpp"
#include "src/diagnostics/verdict.hpp"
#include "src/gda/gda.hpp"
#include "src/gpu/loaded_drivers.hpp"
#include "src/memory/globals.hpp"
#include "src/memory/host_head.hpp"
#include "src/net/host_registration.hpp"
#include "src/trigger/triggers.hpp"

namespace kshmem {

class Runtime {
 public:
  struct Handlers {
    ProxyThreads::Handlers proxy;
    std::function<void()> gpu_is_bound;
    std::function<void(const char* cause)> gda_failure;
    WaitList& long_waits;
  };

  // Collective.
  Runtime(Settings chosen, Bootstrap& bootstrap, Globals& globals, Modules& modules, Handlers handlers);

  // Collective, once every PE's operations are complete. The destructor then needs no other PE.
  void stop();

  // A program with no kernels and no GPU gets the CPU platform only if the first to ask allows that.
  Platform& platform(bool may_emulate = false);
  // Binds this PE to a GPU, if it has none yet.
  GpuSession& bind_gpu();
  // Collective. Also sets up the GPU heap and the routes to it.
  GpuSession& connect_gpu();
  // Collective. Connects it if no PE may yet choose among several GPUs.
  void connect_gpu_if_chosen();
  // Null until it is connected.
  GpuSession* gpu() const { return connected_.load(std::memory_order_acquire); }
  Triggers* triggers() const { return gpu() != nullptr ? triggers_.get() : nullptr; }
  // Null unless kernels drive the NIC.
  Gda* gda() const { return gpu() != nullptr ? gda_.get() : nullptr; }
  // Collective, once the GPU is connected. Tries that path, unless the job is on it, and leaves it as it was.
  Verdict survey_gda();
  // The same, while no kernel runs. If some routes are by proxy and that path works, they take it from now on.
  bool try_gda_too();

  Heap& heap(u32 space) { return space == kGpuHeap ? connect_gpu().heap() : host_heap_; }
  void heap_may_have_grown();
  void hints_have_changed() const;
  // Before symmetric memory is given back, so that nothing stays armed on it.
  void giving_back(const void* block, u64 bytes) const;
  HostHead& head() const { return *reinterpret_cast<HostHead*>(spaces[kHostHeap].base); }
  TeamArea* area(u32 slot) const { return TeamArea::of(head().team_areas(), slot); }
  void debug(const std::string& message) const;

  const Node node;
  const Settings settings;
  const int shortcut_pes;  // how many PEs a host call may reach the short way: all, or none
  Spaces spaces;
  LoadedDrivers drivers;  // watched until the GPU is connected

 private:
  enum Readiness : char { kUndecided = '?', kMayHaveChosen = '0', kHasChosen = 'c', kHasGpu = 'y', kHasNone = 'n' };

  const Node& agreed();
  void open_globals(Globals& globals);
  Readiness readiness();
  Readiness choice();
  // Collective. Returns every PE's, with no kMayHaveChosen left.
  std::string gather(Readiness mine);
  GpuSession& connect_chosen_gpu();
  void route_the_rest_by_proxy(GpuSession& session);
  void narrow_shared_team(GpuSession& session);
  void judge_absences(const GpuSession& session) const;
  int chosen_device();
  int likely_device();
  std::string gpu_address();
  // Collective. A job in which all PEs map each other needs only the default channel.
  void open_transport(bool has_remote_pes);
  NetworkRequest request_for(const am::BufferPool& buffers, const std::string& gpu);
  // Anew, if they are running.
  void start_proxy();
  void open_triggers(GpuSession& session);
  // Collective. Leaves it null if the verdict is bad.
  Verdict open_gda(GpuSession& session, std::unique_ptr<Gda>& gda);
  void start_gda(GpuSession& session);
  void require_gda(GpuSession& session);

  Modules& modules_;
  Handlers handlers_;
  NetworkChoice network_;
  HostBacking host_memory_;
  Heap host_heap_;
  std::optional<VaReservation> globals_;
  GpuLocality locality_;

 public:
  TeamTable teams;
  Channels channels;
  HostRegistration host_registration{channels, node, spaces, host_heap_.reservation()};
  std::vector<Verdict> platforms, transports;

 private:
  std::mutex binding_;
  std::unique_ptr<Platform> platform_;
  std::atomic<bool> has_chosen_first_ = false;  // on a platform that hides that choice
  bool program_has_chosen_ = false;             // the GPU that is bound
  std::optional<GpuSession> gpu_;
  std::unique_ptr<Triggers> triggers_;
  std::unique_ptr<Gda> gda_;
  std::atomic<GpuSession*> connected_ = nullptr;
  std::unique_ptr<ProxyThreads> proxy_;
};

}  // namespace kshmem
