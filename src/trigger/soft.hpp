// The rounds that the proxy carries out: all those of the soft backend, and those that were fired at a closed gate.
#pragma once

#include <map>

#include "backend.hpp"

namespace kshmem {

// One pass over some steps, which goes as far as it can at each call.
class RoundCursor {
 public:
  explicit RoundCursor(std::vector<Step> steps) : steps_(std::move(steps)) {}
  // Returns true once all are complete, and is then ready for the next round.
  bool advance(const TriggerContext& context, u64 round, u64 operand);

 private:
  std::vector<Step> steps_;
  std::size_t next_ = 0;
  CompletionCounter outstanding_;
};

class SoftBackend final : public TriggerBackend {
 public:
  explicit SoftBackend(const TriggerContext& context) : context_(context) {}

  const char* name() const override { return "soft"; }
  bool in_hardware() const override { return false; }
  bool can_do(const Program& /*program*/) const override { return true; }
  std::optional<Wiring> arm(u32 slot, const Program& program, u64 done) override;
  u64 retire(u32 slot) override;

  // From any thread that makes progress. Returns whether anything happened.
  bool advance();

 private:
  const TriggerContext& context_;
  std::mutex mutex_;
  std::map<u32, RoundCursor> cursors_;
};

// Watches the gates of late rounds. When one opens, it carries out the kernels' steps and lets the backend go on.
class GateWatcher {
 public:
  explicit GateWatcher(const TriggerContext& context) : context_(context) {}

  void watch(u32 slot, Address gate, const std::vector<Step>& steps);
  void forget(u32 slot);
  bool advance();

 private:
  struct Gate {
    Gate(Address at, std::vector<Step> steps) : word(at), cursor(std::move(steps)) {}

    Address word;
    RoundCursor cursor;
    u64 seen = 0;
    CompletionCounter asking{};
  };

  const TriggerContext& context_;
  std::mutex mutex_;
  std::map<u32, Gate> gates_;
};

}  // namespace kshmem
