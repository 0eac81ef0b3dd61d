// Owns the backends that work here, and connects slots to them.
#pragma once

#include <shared_mutex>

#include "nic.hpp"
#include "queue.hpp"
#include "soft.hpp"

namespace kshmem {

class TriggerBackends final : public ChannelClient {
 public:
  explicit TriggerBackends(const TriggerContext& context);
  TriggerBackends(const TriggerBackends&) = delete;
  TriggerBackends& operator=(const TriggerBackends&) = delete;
  ~TriggerBackends() override;

  bool advance() override;
  const rma::Registry::PackedKey& lease(int pe, u32 id, Address address, u64 bytes) override;

  // It serves other PEs from now on. Returns the one before.
  std::unique_ptr<NicBackend> set_nic(std::unique_ptr<NicBackend> nic);
  void set_queue(std::unique_ptr<QueueBackend> queue) { queue_ = std::move(queue); }
  void halt() const;

  // All but the soft one, in the order of preference.
  std::vector<TriggerBackend*> armed_backends() const;
  TriggerBackend& soft() { return soft_; }
  GateWatcher& gate_watcher() { return gate_watcher_; }

  // Starts a slot afresh after the round `done`. Kernels do not use it until its handle or its arrivals say so.
  void prepare(u32 index, const TriggerSlot& model, u64 done);
  // The same with a backend, whose wiring it adds. Returns false if that has no room.
  bool connect(u32 index, TriggerSlot& slot, u64 done, TriggerBackend& backend, const Program& program);

 private:
  const TriggerContext& context_;
  SoftBackend soft_;
  GateWatcher gate_watcher_;
  std::shared_mutex nic_mutex_;  // keeps it in place while it is being served
  std::unique_ptr<NicBackend> nic_;
  std::unique_ptr<QueueBackend> queue_;
};

}  // namespace kshmem
