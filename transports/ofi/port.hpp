// One reliable datagram endpoint, with its completion queue and its peers' addresses.
#pragma once

#include <rdma/fi_eq.h>

#include "regions.hpp"
#include "sweeper.hpp"

namespace kshmem::ofi {

class Port {
 public:
  // Without `ordered_writes` it gives up that order, if the domain has it.
  Port(std::shared_ptr<const Domain> domain, std::size_t completions, bool ordered_writes = true);

  const fi_info& info() const { return *info_; }
  fid_domain* domain() const { return domain_->handle(); }
  fid_cq* queue() const { return queue_.get(); }
  fid_ep* endpoint() const { return endpoint_.get(); }
  Registrar registrar() const { return {domain_, endpoint_.get()}; }
  // Whether the provider says that the target's CPU does that work.
  bool emulates_writes() const;
  bool emulates_atomics() const;
  // Whether it has promised to leave GPU memory to the NIC.
  bool spares_gpu_runtime() const { return spares_gpu_runtime_; }

  // A region that is not bound to the endpoint must outlive the receives that use it, and so the endpoint.
  void keep(std::unique_ptr<MemoryRegion> region);

  std::string description() const { return domain_->description(); }
  std::string address() const;
  void set_peers(AddressBook addresses);
  fi_addr_t peer(int pe) { return peers_[pe] != FI_ADDR_NOTAVAIL ? peers_[pe] : insert(pe); }

 private:
  void forbid_gpu_calls();
  fi_addr_t insert(int pe);

  Sweeper sweeper_;
  Owned<fi_info> info_;
  std::shared_ptr<const Domain> domain_;
  Owned<fid_cq> queue_;
  Owned<fid_av> table_;
  std::unique_ptr<MemoryRegion> unbound_region_;
  Owned<fid_ep> endpoint_;
  std::unique_ptr<MemoryRegion> bound_region_;
  AddressBook addresses_;
  std::vector<fi_addr_t> peers_;
  bool spares_gpu_runtime_ = true;
};

}  // namespace kshmem::ofi
