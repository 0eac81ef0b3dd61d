// One reliable datagram endpoint, with its domain, its completion queue and its peers' addresses.
#pragma once

#include <rdma/fi_eq.h>

#include "regions.hpp"
#include "sweeper.hpp"

namespace kshmem::ofi {

class Port {
 public:
  Port(Owned<fi_info> info, std::size_t completions);

  const fi_info& info() const { return *info_; }
  fid_domain* domain() const { return domain_.get(); }
  fid_cq* queue() const { return queue_.get(); }
  fid_ep* endpoint() const { return endpoint_.get(); }
  Registrar registrar() const { return {*info_, domain_.get(), endpoint_.get()}; }
  bool in_hardware() const { return is_hardware(info_->fabric_attr->prov_name); }

  // A region that is not bound to the endpoint must outlive the receives that use it, and so the endpoint.
  void keep(std::unique_ptr<MemoryRegion> region);

  std::string description() const;
  std::string address() const;
  void set_peers(AddressBook addresses);
  fi_addr_t peer(int pe) { return peers_[pe] != FI_ADDR_NOTAVAIL ? peers_[pe] : insert(pe); }

 private:
  void forbid_gpu_calls();
  fi_addr_t insert(int pe);

  Sweeper sweeper_;
  Owned<fi_info> info_;
  Owned<fid_fabric> fabric_;
  Owned<fid_domain> domain_;
  Owned<fid_cq> queue_;
  Owned<fid_av> table_;
  std::unique_ptr<MemoryRegion> unbound_region_;
  Owned<fid_ep> endpoint_;
  std::unique_ptr<MemoryRegion> bound_region_;
  AddressBook addresses_;
  std::vector<fi_addr_t> peers_;
};

}  // namespace kshmem::ofi
