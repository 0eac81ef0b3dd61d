// Owns the engines that work here, and connects lanes to them.
#pragma once

#include "nic.hpp"
#include "queue.hpp"
#include "soft.hpp"

namespace kshmem {

class Switchboard final : public Tenant {
 public:
  explicit Switchboard(const Site& site);
  Switchboard(const Switchboard&) = delete;
  Switchboard& operator=(const Switchboard&) = delete;
  ~Switchboard() override;

  bool advance(Initiator& initiator, Ledger& ledger) override;
  const Registry::PackedKey& lease(int pe, u32 id, Address address, u64 bytes) override;

  // It serves other PEs from now on. Returns the one before.
  std::unique_ptr<NicEngine> set_nic(std::unique_ptr<NicEngine> nic);
  void set_queue(std::unique_ptr<QueueEngine> queue) { queue_ = std::move(queue); }
  void halt() const;

  // All but the soft one, in the order of preference.
  std::vector<TriggerEngine*> armed_engines() const;
  TriggerEngine& soft() { return soft_; }
  Gatekeeper& gatekeeper() { return gatekeeper_; }

  // Starts a lane afresh after the round `done`. Kernels do not use it until its handle or its arrivals say so.
  void prepare(u32 index, const Lane& model, u64 done) const;
  // The same with an engine, whose wiring it adds. Returns false if that has no room.
  bool connect(u32 index, Lane& lane, u64 done, TriggerEngine& engine, const Program& program) const;

 private:
  const Site& site_;
  SoftEngine soft_;
  Gatekeeper gatekeeper_;
  std::unique_ptr<NicEngine> nic_;
  std::unique_ptr<QueueEngine> queue_;
};

}  // namespace kshmem
