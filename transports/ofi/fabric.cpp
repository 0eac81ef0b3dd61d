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

struct Wish {
  std::uint64_t capabilities;
  std::uint64_t order = FI_ORDER_SAS;
  fi_threading threading = FI_THREAD_DOMAIN;
  fi_ep_type type = FI_EP_RDM;
};

// Null if nothing matches.
Owned<fi_info> find(const std::string& provider, const Wish& wish) {
  const Owned<fi_info> hints(fi_allocinfo());
  if (!hints) throw std::bad_alloc();
  hints->caps = wish.capabilities;
  hints->mode = FI_CONTEXT | FI_CONTEXT2;
  hints->ep_attr->type = wish.type;
  hints->tx_attr->msg_order = hints->rx_attr->msg_order = wish.order;
  if (wish.type == FI_EP_MSG) hints->tx_attr->op_flags = FI_COMPLETION;
  hints->domain_attr->threading = wish.threading;
  hints->domain_attr->resource_mgmt = FI_RM_ENABLED;
  if (wish.type == FI_EP_RDM) hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
  hints->domain_attr->mr_mode = FI_MR_LOCAL | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_VIRT_ADDR | FI_MR_ENDPOINT;
  if ((wish.capabilities & FI_HMEM) != 0) hints->domain_attr->mr_mode |= FI_MR_HMEM;
  // cxi keeps the keys that it has chosen in a cache, where they stay valid after their region is closed.
  if ((wish.capabilities & FI_TRIGGER) != 0) hints->domain_attr->mr_mode &= ~FI_MR_PROV_KEY;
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
  // A provider lists a device more than once, with its best form first, and under another name for each protocol.
  std::vector<const fi_info*> best;
  std::vector<NetworkDevice> devices;
  for (const fi_info* info = all; info != nullptr; info = info->next) {
    if (info->ep_attr->protocol != all->ep_attr->protocol) continue;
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
  return copy_of(*best[has_nic(*best[0]) && options.choose ? options.choose(devices) : 0]);
}

// Null if the device of `model` does not grant the wish.
Owned<fi_info> find_on_device(const std::string& provider, const Wish& wish, const fi_info& model) {
  const Owned<fi_info> all = find(provider, wish);
  for (const fi_info* info = all.get(); info != nullptr; info = info->next) {
    const bool same_kind = wish.type != FI_EP_RDM || info->ep_attr->protocol == model.ep_attr->protocol;
    if (same_kind && describe(*info).name == describe(model).name && info->addr_format == model.addr_format)
      return copy_of(*info);
  }
  return nullptr;
}

// With as much as the NIC has of GPU memory, atomics and ordered writes, in that order of worth.
Owned<fi_info> find_richest(const std::string& provider, const Wish& least, const fi_info& model) {
  for (const std::uint64_t more : std::array<std::uint64_t, 4>{FI_HMEM | FI_ATOMIC, FI_HMEM, FI_ATOMIC, 0}) {
    for (const std::uint64_t order : std::array<std::uint64_t, 2>{FI_ORDER_RMA_WAW, 0}) {
      const Wish wish{least.capabilities | more, least.order | order, FI_THREAD_SAFE, least.type};
      if (Owned<fi_info> info = find_on_device(provider, wish, model)) return info;
    }
  }
  return nullptr;
}

Choice complete_for_nic(Owned<fi_info> info, const Transport::Options& options) {
  const std::string layers = info->fabric_attr->prov_name;
  Choice choice{nullptr, nullptr, true};
  if (options.transfers != Transport::Transfers::never) {
    if (info->ep_attr->protocol == FI_PROTO_RXM)
      choice.connected = find_richest(layers.substr(0, layers.find(';')), {FI_RMA, 0, {}, FI_EP_MSG}, *info);
    if (!choice.connected) choice.info = find_richest(layers, {FI_TAGGED | FI_RMA}, *info);
  }
  if (!choice.info) choice.info = std::move(info);
  return choice;
}

}  // namespace

void check(long status, const char* call) {
  if (status < 0) throw std::runtime_error(std::string(call) + " failed: " + fi_strerror(static_cast<int>(-status)));
}

bool has_nic(const fi_info& info) { return info.nic != nullptr && (info.domain_attr->mr_mode & FI_MR_ALLOCATED) != 0; }

Owned<fi_info> copy_of(const fi_info& info) {
  Owned<fi_info> copy(fi_dupinfo(&info));
  if (!copy) throw std::bad_alloc();
  return copy;
}

std::uint32_t interface_version() {
  return std::min<std::uint32_t>({FI_VERSION(FI_MAJOR_VERSION, FI_MINOR_VERSION), fi_version(), FI_VERSION(1, 20)});
}

Choice choose_device(const Transport::Options& options) {
  const Wish plain{FI_TAGGED | (options.transfers == Transport::Transfers::never ? 0 : FI_RMA)};
  // Before 1.18, libfabric's tcp lies under ofi_rxm, which takes 100 MiB for each endpoint. Its successor is called
  // net.
  if (options.provider == "tcp" && fi_version() < FI_VERSION(1, 18)) {
    if (const Owned<fi_info> all = find("net", plain)) return {best_of(all.get(), options), nullptr};
  }
  Owned<fi_info> all = find(options.provider, {FI_TAGGED | FI_RMA});
  if (all && has_nic(*all)) return complete_for_nic(best_of(all.get(), options), options);
  if (options.transfers == Transport::Transfers::always) {
    if (Owned<fi_info> for_gpus = find(options.provider, {FI_TAGGED | FI_RMA | FI_HMEM})) all = std::move(for_gpus);
  }
  if (!all || options.transfers == Transport::Transfers::never) all = find(options.provider, {FI_TAGGED});
  if (!all)
    throw std::runtime_error("libfabric has no provider \"" + options.provider + "\" with reliable messages here");
  return {best_of(all.get(), options), nullptr};
}

Owned<fi_info> choose_deferring_device(const Transport::Options& options) {
  constexpr std::uint64_t kNeeded = FI_TAGGED | FI_RMA | FI_TRIGGER;
  Owned<fi_info> all = find(options.provider, {kNeeded});
  if (!all) throw std::runtime_error("the provider \"" + options.provider + "\" has no triggered operations here");
  if (Owned<fi_info> richer = find(options.provider, {kNeeded | (has_nic(*all) ? FI_HMEM : FI_ATOMIC)}))
    all = std::move(richer);
  return best_of(all.get(), options);
}

}  // namespace kshmem::ofi
