// The rounds that the proxy carries out: all those of the soft engine, and those that were fired at a closed gate.
#pragma once

#include <map>

#include "trigger_engine.hpp"

namespace kshmem {

// One pass over some steps, which goes as far as it can at each call.
class Pass {
 public:
  explicit Pass(std::vector<Step> steps) : steps_(std::move(steps)) {}
  // Returns true once all are complete, and is then ready for the next round.
  bool advance(const Site& site, Initiator& initiator, Ledger& ledger, u64 round, u64 operand);

 private:
  bool issue(const Site& site, Initiator& initiator, const Step& step, u64 value);

  std::vector<Step> steps_;
  std::size_t next_ = 0;
  u64 issued_ = 0;  // bytes of that step
  std::optional<u64> goal_;
};

class SoftEngine final : public TriggerEngine {
 public:
  explicit SoftEngine(const Site& site) : site_(site) {}

  const char* name() const override { return "soft"; }
  bool in_hardware() const override { return false; }
  bool can_do(const Program& /*program*/) const override { return true; }
  std::optional<Wiring> arm(u32 lane, const Program& program, u64 done) override;
  u64 retire(u32 lane) override;

  // In each turn of the proxy, under its lock. Returns whether anything happened.
  bool advance(Initiator& initiator, Ledger& ledger);

 private:
  const Site& site_;
  std::map<u32, Pass> passes_;
};

// Watches the gates of late rounds. When one opens, it carries out the kernels' steps and lets the engine go on.
class Gatekeeper {
 public:
  explicit Gatekeeper(const Site& site) : site_(site) {}

  void watch(u32 lane, Address gate, std::vector<Step> steps);
  void forget(u32 lane);
  bool advance(Initiator& initiator, Ledger& ledger);

 private:
  struct Gate {
    Address word;
    Pass pass;
    u64 seen = 0;
    u32 asking = 0;
  };

  const Site& site_;
  std::map<u32, Gate> gates_;
};

}  // namespace kshmem
