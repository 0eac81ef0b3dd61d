#include "port.hpp"

#include <rdma/fi_cm.h>
#include <rdma/fi_endpoint.h>

#include <stdexcept>

namespace kshmem::ofi {

Port::Port(Owned<fi_info> info, std::size_t completions) : info_(std::move(info)) {
  fi_cq_attr queue_attributes{};
  queue_attributes.format = FI_CQ_FORMAT_MSG;
  queue_attributes.size = std::max<std::size_t>(1024, completions);
  fi_av_attr table_attributes{};

  fabric_ = opened<fid_fabric>("fi_fabric", [&](auto out) { return fi_fabric(info_->fabric_attr, out, nullptr); });
  domain_ =
      opened<fid_domain>("fi_domain", [&](auto out) { return fi_domain(fabric_.get(), info_.get(), out, nullptr); });
  queue_ =
      opened<fid_cq>("fi_cq_open", [&](auto out) { return fi_cq_open(domain(), &queue_attributes, out, nullptr); });
  table_ =
      opened<fid_av>("fi_av_open", [&](auto out) { return fi_av_open(domain(), &table_attributes, out, nullptr); });
  endpoint_ = opened<fid_ep>("fi_endpoint", [&](auto out) { return fi_endpoint(domain(), info_.get(), out, nullptr); });
  int bound = fi_ep_bind(endpoint(), &queue_->fid, FI_TRANSMIT | FI_RECV);
  if (bound == 0) bound = fi_ep_bind(endpoint(), &table_->fid, 0);
  // Closing an endpoint that lacks either crashes ofi_rxm, so it is left open.
  if (bound != 0) [[maybe_unused]]
    const fid_ep* left_open = endpoint_.release();
  check(bound, "fi_ep_bind");
  if ((info_->caps & FI_HMEM) != 0 && in_hardware()) forbid_gpu_calls();
  check(fi_enable(endpoint()), "fi_enable");
  if (info_->addr_format == FI_ADDR_STR) sweeper_.watch(address());
}

// A provider that made CUDA calls of its own could block behind the very kernel that waits for them. One that does not
// know these options makes none, or is not chosen unless the user asks.
void Port::forbid_gpu_calls() {
  const int required = FI_HMEM_P2P_REQUIRED;
  fi_setopt(&endpoint_->fid, FI_OPT_ENDPOINT, FI_OPT_FI_HMEM_P2P, &required, sizeof(required));
#if FI_VERSION_GE(FI_VERSION(FI_MAJOR_VERSION, FI_MINOR_VERSION), FI_VERSION(1, 18))
  const bool permitted = false;
  fi_setopt(&endpoint_->fid, FI_OPT_ENDPOINT, FI_OPT_CUDA_API_PERMITTED, &permitted, sizeof(permitted));
#endif
}

void Port::keep(std::unique_ptr<MemoryRegion> region) {
  ((info_->domain_attr->mr_mode & FI_MR_ENDPOINT) != 0 ? bound_region_ : unbound_region_) = std::move(region);
}

std::string Port::description() const {
  return std::string("libfabric provider ") + info_->fabric_attr->prov_name + " on " + info_->domain_attr->name;
}

std::string Port::address() const {
  std::string name(512, '\0');
  std::size_t length = name.size();
  check(fi_getname(&endpoint_->fid, name.data(), &length), "fi_getname");
  return name.substr(0, length);
}

void Port::set_peers(AddressBook addresses) {
  addresses_ = std::move(addresses);
  peers_.assign(addresses_.size(), FI_ADDR_NOTAVAIL);
  // These providers turn away, or mistake, a sender that they have not been told of.
  if (info_->addr_format != FI_ADDR_STR) return;
  for (std::size_t pe = 0; pe < peers_.size(); ++pe) insert(static_cast<int>(pe));
}

fi_addr_t Port::insert(int pe) {
  if (fi_av_insert(table_.get(), addresses_[pe], 1, &peers_[pe], 0, nullptr) != 1)
    throw std::runtime_error("fi_av_insert refused the address of PE " + std::to_string(pe));
  return peers_[pe];
}

}  // namespace kshmem::ofi
