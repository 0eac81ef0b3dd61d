// The queue backend: each slot has one of the GPU's own queues, in which a round is a wait for its doorbell, copies,
// and stores. It reaches the PEs whose heaps are mapped, and has no atomics.
#pragma once

#include <algorithm>
#include <map>
#include <thread>

#include "alias.hpp"
#include "backend.hpp"

namespace kshmem {

class QueueBackend final : public TriggerBackend {
 public:
  explicit QueueBackend(const TriggerContext& context);

  const char* name() const override { return "queue"; }
  bool in_hardware() const override { return context_->gpu.facts().kind != DeviceMemory::Kind::host; }
  bool can_do(const Program& program) const override;
  std::optional<Wiring> arm(u32 slot, const Program& program, u64 done) override;
  u64 retire(u32 slot) override;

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
  struct ArmedSlot {
    u32 slot, queue, depth;
    u64 last_armed;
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

  char* through_alias(ArmedSlot& armed, int pe, Address address, u64 bytes);
  void translate(ArmedSlot& armed, const Program& program);
  bool top_up(ArmedSlot& armed);
  void keep_armed(const std::stop_token& stop);

  const TriggerContext& context_;
  std::unique_ptr<Queues> queues_;
  Scratch scratch_;
  std::vector<bool> taken_;
  bool serving_ = false;
  std::mutex mutex_;  // of the armed slots
  std::map<u32, ArmedSlot> armed_;
  std::jthread thread_;
};

}  // namespace kshmem
