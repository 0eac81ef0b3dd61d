// The ofi backend: each slot has one counter of a NIC's. Its doorbell adds one, and so does each piece of work that has
// been delivered, so thresholds chain a round: the transfers, then the signals, then a write of its number to this PE.
#pragma once

#include <map>

#include "backend.hpp"
#include "transports/deferred.hpp"

namespace kshmem {

class NicBackend final : public TriggerBackend {
 public:
  // `sharers` PEs use the same NIC.
  NicBackend(const TriggerContext& context, std::unique_ptr<DeferredQueue> queue, int sharers);

  const char* name() const override { return "ofi"; }
  bool in_hardware() const override { return queue_->facts().in_hardware && !relays_doorbells(); }
  bool can_do(const Program& program) const override;
  std::optional<Wiring> arm(u32 slot, const Program& program, u64 done) override;
  u64 retire(u32 slot) override;

  // From any thread that makes progress. Returns whether anything happened.
  bool advance();
  std::string description() const;
  // Armed work reaches another PE only under a lease of its own, and fails without effect once that is closed.
  const rma::Registry::PackedKey& lease(int pe, u32 id, Address address, u64 bytes);

 private:
  struct Piece {
    Step step;
    u32 lease;
    std::unique_ptr<Transport::LocalRegion> local;
    std::unique_ptr<Transport::Region> remote;
  };
  struct ArmedSlot {
    std::size_t counter;
    u64 depth, origin;  // the counter was 0 after the round `origin`
    u64 last_armed, relayed, reaped;
    std::size_t next = 0;  // the piece at which arming goes on, in the round after `last_armed`
    std::size_t transfers = 0;
    bool retiring = false, rewinding = false;
    std::vector<Piece> pieces;
    std::vector<u64> values;  // for each armed round, those of its pieces and its own number
    std::unique_ptr<Transport::LocalRegion> values_region;

    u64 entries() const { return pieces.size() + 1; }
    u64 count_before(u64 round) const { return (round - 1 - origin) * (entries() + 1); }
    u64 last_before_rewind() const;
  };
  struct Lease {
    std::unique_ptr<Transport::LocalRegion> region;
    rma::Registry::PackedKey key;
  };
  struct Unmap {
    Gpu* gpu;
    void operator()(void* page) const { gpu->unpin(page); }
  };

  template <class Step>
  auto locked(Step step) {
    const std::lock_guard lock(mutex_);
    return step();
  }
  bool relays_doorbells() const { return pages_.size() != taken_.size(); }
  DeviceMemory in_heap(Address address, u64 bytes) const;
  void open_pieces(ArmedSlot& armed, const std::vector<Step>& steps);
  void close_leases(const ArmedSlot& armed);
  bool queue_next(u32 slot, ArmedSlot& armed);
  bool relay(u32 slot, ArmedSlot& armed);
  bool rewind(u32 slot, ArmedSlot& armed);

  const TriggerContext& context_;
  Gpu::Facts gpu_;
  std::mutex mutex_;  // of the queue, the slots and the leases; never held while a channel's lock is taken
  std::unique_ptr<DeferredQueue> queue_;
  std::vector<std::unique_ptr<void, Unmap>> pages_;
  std::vector<u64> doorbells_;  // by counter, as kernels see them; 0 where the proxy relays the doorbell
  std::string why_relayed_;
  std::unique_ptr<Transport::LocalRegion> doorbell_words_;
  std::unique_ptr<Transport::Region> doorbell_rkey_;
  std::vector<bool> taken_;
  u64 budget_, spent_ = 0;  // of entries
  u32 next_lease_ = 0;
  std::map<u32, ArmedSlot> armed_;
  std::map<std::pair<int, u32>, Lease> leases_;
};

}  // namespace kshmem
