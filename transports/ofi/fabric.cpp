#include "fabric.hpp"

#include <rdma/fi_errno.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <stdexcept>

namespace kshmem::ofi {
namespace {

bool is_loopback(const fi_info& info) {
  return info.domain_attr->name != nullptr && std::strcmp(info.domain_attr->name, "lo") == 0;
}

// A job on one machine stays on the loopback device, and any other must not be on it. IPv6 comes second, since its
// link-local addresses often do not reach the other nodes.
int merit(const fi_info& info, bool one_host) {
  return (is_loopback(info) == one_host ? 2 : 0) + (info.addr_format != FI_SOCKADDR_IN6 ? 1 : 0);
}

// Null if nothing matches.
Owned<fi_info> find(const std::string& provider, std::uint64_t extra_capabilities) {
  const Owned<fi_info> hints(fi_allocinfo());
  if (!hints) throw std::bad_alloc();
  hints->caps = FI_TAGGED | extra_capabilities;
  hints->mode = FI_CONTEXT | FI_CONTEXT2;
  hints->ep_attr->type = FI_EP_RDM;
  hints->tx_attr->msg_order = hints->rx_attr->msg_order = FI_ORDER_SAS;
  hints->domain_attr->threading = FI_THREAD_DOMAIN;
  hints->domain_attr->resource_mgmt = FI_RM_ENABLED;
  hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
  hints->domain_attr->mr_mode = FI_MR_LOCAL | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_VIRT_ADDR | FI_MR_ENDPOINT;
  if ((extra_capabilities & FI_HMEM) != 0) hints->domain_attr->mr_mode |= FI_MR_HMEM;
  // cxi keeps the keys that it has chosen in a cache, where they stay valid after their region is closed.
  if ((extra_capabilities & FI_TRIGGER) != 0) hints->domain_attr->mr_mode &= ~FI_MR_PROV_KEY;
  hints->fabric_attr->prov_name = strdup(provider.c_str());

  fi_info* first = nullptr;
  const int status = fi_getinfo(interface_version(), nullptr, nullptr, 0, hints.get(), &first);
  if (status != -FI_ENODATA) check(status, "fi_getinfo");
  return Owned<fi_info>(first);
}

NetworkDevice describe(const fi_info& info) {
  NetworkDevice device{info.domain_attr->name != nullptr ? info.domain_attr->name : "", {}};
  if (info.nic == nullptr || info.nic->bus_attr == nullptr || info.nic->bus_attr->bus_type != FI_BUS_PCI) return device;
  const fi_pci_attr& pci = info.nic->bus_attr->attr.pci;
  char bus[32];
  std::snprintf(bus, sizeof(bus), "%04x:%02x:%02x.%x", pci.domain_id, pci.bus_id, pci.device_id, pci.function_id);
  device.bus = bus;
  return device;
}

Owned<fi_info> best_of(const fi_info* all, const Transport::Options& options) {
  // A provider lists a device more than once, with its best form first.
  std::vector<const fi_info*> best;
  std::vector<NetworkDevice> devices;
  for (const fi_info* info = all; info != nullptr; info = info->next) {
    const int lead = best.empty() ? 1 : merit(*info, options.one_host) - merit(*best[0], options.one_host);
    if (lead > 0) {
      best.clear();
      devices.clear();
    }
    const NetworkDevice device = describe(*info);
    if (lead < 0 || std::ranges::find(devices, device.name, &NetworkDevice::name) != devices.end()) continue;
    best.push_back(info);
    devices.push_back(device);
  }
  if (!options.one_host && is_loopback(*best[0]) && std::getenv("FI_TCP_IFACE") == nullptr)
    throw std::runtime_error("no network device is up but the loopback, which does not reach the other hosts");
  // Ordinary network devices need not reach each other, so there every PE takes the first.
  Owned<fi_info> chosen(
      fi_dupinfo(best[is_hardware(options.provider) && options.choose ? options.choose(devices) : 0]));
  if (!chosen) throw std::bad_alloc();
  return chosen;
}

}  // namespace

void check(long status, const char* call) {
  if (status < 0) throw std::runtime_error(std::string(call) + " failed: " + fi_strerror(static_cast<int>(-status)));
}

bool is_hardware(const std::string& provider) {
  return std::ranges::any_of(std::array{"cxi", "efa", "verbs"},
                             [&](const char* name) { return provider.starts_with(name); });
}

std::uint32_t interface_version() {
  return std::min<std::uint32_t>({FI_VERSION(FI_MAJOR_VERSION, FI_MINOR_VERSION), fi_version(), FI_VERSION(1, 20)});
}

Owned<fi_info> choose_device(const Transport::Options& options) {
  // Before 1.18, libfabric's tcp lies under ofi_rxm, which takes 100 MiB for each endpoint. Its successor is called
  // net.
  if (options.provider == "tcp" && fi_version() < FI_VERSION(1, 18)) {
    const Owned<fi_info> all = find("net", options.transfers == Transport::Transfers::never ? 0 : FI_RMA);
    if (all) return best_of(all.get(), options);
  }
  const bool hardware = is_hardware(options.provider);
  Owned<fi_info> all;
  if (options.transfers == Transport::Transfers::always ||
      (options.transfers == Transport::Transfers::in_hardware && hardware)) {
    all = find(options.provider, FI_RMA | FI_HMEM);
  }
  if (!all && options.transfers != Transport::Transfers::never) all = find(options.provider, FI_RMA);
  if (!all) all = find(options.provider, 0);
  if (!all)
    throw std::runtime_error("libfabric has no provider \"" + options.provider + "\" with reliable messages here");

  return best_of(all.get(), options);
}

Owned<fi_info> choose_deferring_device(const Transport::Options& options) {
  constexpr std::uint64_t kNeeded = FI_RMA | FI_TRIGGER;
  Owned<fi_info> all = find(options.provider, kNeeded | (is_hardware(options.provider) ? FI_HMEM : FI_ATOMIC));
  if (!all && is_hardware(options.provider)) all = find(options.provider, kNeeded);
  if (!all) throw std::runtime_error("the provider \"" + options.provider + "\" has no triggered operations here");
  return best_of(all.get(), options);
}

}  // namespace kshmem::ofi
