// The queue engine: each lane has one of the GPU's own queues, in which a round is a wait for its bell, copies, and
// stores. It reaches the PEs whose heaps are mapped, and has no atomics.
#pragma once

#include <algorithm>
#include <map>
#include <thread>

#include "alias.hpp"
#include "trigger_engine.hpp"

namespace kshmem {

class QueueEngine final : public TriggerEngine {
 public:
  explicit QueueEngine(const Site& site);

  const char* name() const override { return "queue"; }
  bool in_hardware() const override { return site_->gpu.facts().kind != DeviceMemory::Kind::host; }
  bool can_do(const Program& program) const override;
  std::optional<Wiring> arm(u32 lane, const Program& program, u64 done) override;
  u64 retire(u32 lane) override;

  u32 queues() const { return static_cast<u32>(taken_.size()); }
  bool has_work() const { return std::ranges::count(taken_, true) != 0; }
  // Until this is called, only two rounds are ever armed, so that queues which share hardware can be found out.
  void begin_service(u32 independent_queues);
  void halt() { thread_ = {}; }

 private:
  struct Copy {
    void* to;
    const void* from;
    u64 bytes;
  };
  struct Store {
    void* word;
    Step step;
  };
  struct Track {
    u32 lane, queue, depth;
    u64 armed;
    const void* gate;
    std::vector<Copy> copies;
    std::vector<Store> stores;
    std::map<std::pair<int, u64>, Alias> aliases;  // by PE and chunk; the gate's has PE -1
  };

  // Two granules: one takes what retired rounds write, and one stands for a gate that is always open.
  class Scratch {
   public:
    explicit Scratch(Gpu& gpu);
    Scratch(const Scratch&) = delete;
    Scratch& operator=(const Scratch&) = delete;
    ~Scratch();
    char* sink() const { return start_; }
    char* open_gate() const { return start_ + kGranule; }

   private:
    Gpu& gpu_;
    char* start_;
  };

  char* through_alias(Track& track, int pe, Address address, u64 bytes);
  void translate(Track& track, const Program& program);
  bool top_up(Track& track);
  void keep_armed(const std::stop_token& stop);

  const Site& site_;
  std::unique_ptr<Queues> queues_;
  Scratch scratch_;
  std::vector<bool> taken_;
  bool serving_ = false;
  std::mutex mutex_;  // of the tracks
  std::map<u32, Track> tracks_;
  std::jthread thread_;
};

}  // namespace kshmem
