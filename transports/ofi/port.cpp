#include "port.hpp"

#include <rdma/fi_endpoint.h>

#include <stdexcept>

namespace kshmem::ofi {
namespace {

// As fi_efa(7) has them. The header that names them is newer than some that this is built against.
constexpr int kEfaEmulatedWrite = -(0xefa << 16) + 2, kEfaEmulatedAtomics = -(0xefa << 16) + 3;

bool is_set(fid_ep* endpoint, int option) {
  bool value = false;
  std::size_t length = sizeof(value);
  return fi_getopt(&endpoint->fid, FI_OPT_ENDPOINT, option, &value, &length) == 0 && value;
}

}  // namespace

Port::Port(std::shared_ptr<const Domain> shared, std::size_t completions, bool ordered_writes)
    : info_(copy_of(shared->info())), domain_(std::move(shared)) {
  if (!ordered_writes) info_->tx_attr->msg_order &= ~FI_ORDER_RMA_WAW;
  fi_cq_attr queue_attributes{};
  queue_attributes.format = FI_CQ_FORMAT_MSG;
  queue_attributes.size = std::max<std::size_t>(1024, completions);
  fi_av_attr table_attributes{};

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
  if ((info_->caps & FI_HMEM) != 0 && has_nic(*info_)) forbid_gpu_calls();
  check(fi_enable(endpoint()), "fi_enable");
  if (info_->addr_format == FI_ADDR_STR) sweeper_.watch(address());
}

// A provider that made CUDA calls of its own could block behind the very kernel that waits for them. One that does not
// know these options makes none, or is not chosen unless the user asks.
void Port::forbid_gpu_calls() {
  const int required = FI_HMEM_P2P_REQUIRED;
  fi_setopt(&endpoint_->fid, FI_OPT_ENDPOINT, FI_OPT_FI_HMEM_P2P, &required, sizeof(required));
#if FI_VERSION_GE(FI_VERSION(FI_MAJOR_VERSION, FI_MINOR_VERSION), FI_VERSION(1, 18))
  // Of the others, cxi would take this to demand a GDRCopy mapping of every region.
  if (info_->ep_attr->protocol != FI_PROTO_EFA || interface_version() < FI_VERSION(1, 18)) return;
  const bool permitted = false;
  spares_gpu_runtime_ =
      fi_setopt(&endpoint_->fid, FI_OPT_ENDPOINT, FI_OPT_CUDA_API_PERMITTED, &permitted, sizeof(permitted)) == 0;
#endif
}

bool Port::emulates_writes() const {
  return info_->ep_attr->protocol == FI_PROTO_EFA && is_set(endpoint(), kEfaEmulatedWrite);
}

bool Port::emulates_atomics() const {
  return info_->ep_attr->protocol == FI_PROTO_EFA && is_set(endpoint(), kEfaEmulatedAtomics);
}

void Port::keep(std::unique_ptr<MemoryRegion> region) {
  ((info_->domain_attr->mr_mode & FI_MR_ENDPOINT) != 0 ? bound_region_ : unbound_region_) = std::move(region);
}

std::string Port::address() const { return name_of(&endpoint_->fid); }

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
