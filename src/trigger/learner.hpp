// Arms the ordinary calls that kernels ask it to, and retires those that they have stopped making. It has a thread of
// its own, because both wait for other PEs and for the GPU's driver.
#pragma once

#include <array>

#include "backends.hpp"

namespace kshmem {

// Rounds that have been fired, by the backend's name.
using Tally = std::map<std::string, u64>;

class Learner {
 public:
  // Whoever arms or retires holds `mutex`.
  Learner(const TriggerContext& context, TriggerBackends& backends, std::mutex& mutex)
      : context_(context), backends_(backends), mutex_(mutex) {}

  void start(std::vector<TriggerBackend*> backends);
  void halt() { thread_ = {}; }

  // These need the mutex. The second returns whether it had any.
  void retire_touching(Address address, u64 bytes);
  bool retire_one_of(const TriggerBackend& backend) { return retire_idlest(&backend, {}); }
  const Tally& tally() const { return tally_; }

 private:
  struct Learnt {
    TriggerBackend* backend = nullptr;  // null for a free slot
    u64 hash = 0;
    Program program;
    u64 origin = 0, seen = 0;  // rounds go on counting from one use of a slot to the next
    Clock::time_point used;
  };

  std::optional<Program> program_for(const OpKey& key) const;
  void set_tags(u32 index, u8 tag, u8 word_tag) const;
  bool arm(TriggerBackend& backend, const ArmRequest& request, const Program& program);
  bool grant(const ArmRequest& request);
  bool retire_idlest(const TriggerBackend* backend, Clock::duration least_idle);
  void retire(u32 index);
  bool look();

  const TriggerContext& context_;
  TriggerBackends& backends_;
  std::mutex& mutex_;
  std::vector<TriggerBackend*> backends_tried_;
  std::array<Learnt, kLearntSlots> slots_;
  std::map<const TriggerBackend*, Clock::time_point> full_until_;
  Tally tally_;
  std::jthread thread_;
};

}  // namespace kshmem
