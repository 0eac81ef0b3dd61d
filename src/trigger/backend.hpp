// A backend arms a slot's rounds ahead of its doorbell, and keeps them armed. One thread at a time arms and retires.
#pragma once

#include "context.hpp"

namespace kshmem {

class TriggerBackend {
 public:
  struct Wiring {
    u32 flags;
    u64 doorbell;
    bool keeps_gate;
  };

  TriggerBackend() = default;
  TriggerBackend(const TriggerBackend&) = delete;
  TriggerBackend& operator=(const TriggerBackend&) = delete;
  virtual ~TriggerBackend() = default;

  virtual const char* name() const = 0;
  // Whether no CPU takes part between the doorbell and the end of a round.
  virtual bool in_hardware() const = 0;
  virtual bool can_do(const Program& program) const = 0;
  // Arms the rounds after `done`, unless it has no room.
  virtual std::optional<Wiring> arm(u32 slot, const Program& program, u64 done) = 0;
  // Every round that was fired must be done. Those still armed are used up without effect; it returns the last of them.
  virtual u64 retire(u32 slot) = 0;

 protected:
  static constexpr std::chrono::seconds kTimeToRetire{30};
};

}  // namespace kshmem
