#include "fabric.hpp"

#include <rdma/fi_errno.h>

#include <cstring>
#include <stdexcept>

namespace kshmem::ofi {
namespace {

// A job on one machine stays on the loopback device, and any other must not be on it. IPv6 comes second, since its
// link-local addresses often do not reach the other nodes.
int merit(const fi_info& info, bool one_host) {
  const bool loopback = info.domain_attr->name != nullptr && std::strcmp(info.domain_attr->name, "lo") == 0;
  return (loopback == one_host ? 2 : 0) + (info.addr_format != FI_SOCKADDR_IN6 ? 1 : 0);
}

}  // namespace

void check(long status, const char* call) {
  if (status < 0) throw std::runtime_error(std::string(call) + " failed: " + fi_strerror(static_cast<int>(-status)));
}

Owned<fi_info> choose_device(const Transport::Options& options) {
  const Owned<fi_info> hints(fi_allocinfo());
  if (!hints) throw std::bad_alloc();
  hints->caps = FI_MSG;
  hints->mode = FI_CONTEXT | FI_CONTEXT2;
  hints->ep_attr->type = FI_EP_RDM;
  hints->tx_attr->msg_order = hints->rx_attr->msg_order = FI_ORDER_SAS;
  hints->domain_attr->threading = FI_THREAD_DOMAIN;
  hints->domain_attr->resource_mgmt = FI_RM_ENABLED;
  hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
  hints->domain_attr->mr_mode = FI_MR_LOCAL | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_VIRT_ADDR | FI_MR_ENDPOINT;
  hints->fabric_attr->prov_name = strdup(options.provider.c_str());

  fi_info* first = nullptr;
  const int status = fi_getinfo(FI_VERSION(1, 14), nullptr, nullptr, 0, hints.get(), &first);
  if (status == -FI_ENODATA) {
    throw std::runtime_error("libfabric has no provider \"" + options.provider +
                             "\" with reliable messages here; fi_info -l lists the providers");
  }
  check(status, "fi_getinfo");
  const Owned<fi_info> all(first);
  const fi_info* best = first;
  for (const fi_info* info = first; info != nullptr; info = info->next) {
    if (merit(*info, options.one_host) > merit(*best, options.one_host)) best = info;
  }
  Owned<fi_info> chosen(fi_dupinfo(best));
  if (!chosen) throw std::bad_alloc();
  return chosen;
}

}  // namespace kshmem::ofi
