// This PE's plans, from their recording to their end. A misuse is thrown, with its cause.
#pragma once

#include "learner.hpp"

namespace kshmem {

class Plans {
 public:
  // Whoever arms or retires holds `mutex`.
  Plans(const TriggerContext& context, TriggerBackends& backends, Learner& learner, std::mutex& mutex)
      : context_(context), backends_(backends), learner_(learner), mutex_(mutex) {}

  u64 create();
  void record(u64 handle, const Step& step);
  void set_threshold(u64 handle, int arrivals);
  void set_gate(u64 handle, Address gate);
  void commit(u64 handle);
  void destroy(u64 handle);

  // Of a plan that can be fired.
  struct Facts {
    const char* backend;
    u64 copied_bytes;  // by the group that fires
    u32 threshold, flags;
  };
  Facts facts(u64 handle);
  bool is_complete(u64 handle, u64 round);
  u64 rounds_fired(u64 handle);

  enum class Ending : u8 { destroyed, freed, finalized };
  // These need the mutex. A plan that touches freed memory can only be destroyed.
  void retire_touching(Address address, u64 bytes, Ending ending);
  const Tally& tally() const { return tally_; }

 private:
  enum class Stage : u8 { recording, committed, freed };
  struct Plan {
    Stage stage = Stage::recording;
    Program program;
    TriggerBackend* backend = nullptr;
    Facts facts{"direct", 0, 1, 0};
  };

  Plan& find(u64 handle);
  Plan& recording(u64 handle);
  bool is_direct(const Program& program, int pe) const;
  void write_steps(u32 index, std::vector<Step> steps, TriggerSlot& slot, Plan& plan) const;
  TriggerBackend* connect(u32 index, TriggerSlot& slot, const Program& program);
  TriggerSlot read_slot(u64 handle) const;
  bool is_complete(u64 handle, u32 flags, u64 round) const;
  bool stands_at_gate(const Plan& plan, u64 round) const;
  void retire(u64 handle, Plan& plan, Ending ending);

  const TriggerContext& context_;
  TriggerBackends& backends_;
  Learner& learner_;
  std::mutex& mutex_;
  std::map<u64, Plan> plans_;
  u64 serial_ = 1;
  Tally tally_;
};

}  // namespace kshmem
