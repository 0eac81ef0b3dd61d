// Connected endpoints (FI_EP_MSG) for transfers, which over verbs are plain RC queue pairs. Each serves one direction,
// so two PEs that connect to each other at once need not agree on anything.
#pragma once

#include <rdma/fi_endpoint.h>

#include <chrono>

#include "domain.hpp"

namespace kshmem::ofi {

class Connections {
 public:
  Connections(std::shared_ptr<const Domain> domain, std::size_t in_flight);

  const Domain& domain() const { return *domain_; }
  fid_cq* queue() const { return queue_.get(); }
  std::string address() const { return name_of(&listener_->fid); }
  // Each PE's lies at `offset` in its entry.
  void set_peers(AddressBook addresses, std::size_t offset);

  // Null until it is connected. Throws if that has failed.
  fid_ep* endpoint(int pe);
  // Accepts and completes connections.
  void advance();

 private:
  struct Outgoing {
    Owned<fid_ep> endpoint;
    bool connected = false;
    std::string failure;
  };

  Owned<fid_ep> open(fi_info& info, Outgoing* outgoing);
  void connect(int pe, Outgoing& outgoing);
  void accept(Owned<fi_info> request);
  bool handle_event();

  std::shared_ptr<const Domain> domain_;
  std::size_t in_flight_;
  Owned<fid_eq> events_;
  Owned<fid_cq> queue_;
  Owned<fi_info> listener_info_;
  Owned<fid_pep> listener_;
  std::vector<std::unique_ptr<Outgoing>> outgoing_;
  std::vector<Owned<fid_ep>> incoming_;
  AddressBook addresses_;
  std::size_t offset_ = 0;
  std::chrono::steady_clock::time_point next_look_;
};

}  // namespace kshmem::ofi
