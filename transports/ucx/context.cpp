#include "context.hpp"

#include <algorithm>
#include <cstdlib>
#include <set>
#include <sstream>

namespace kshmem::ucx {
namespace {

// Under about 65 bytes, a NIC's read goes through a buffer in host memory.
constexpr std::size_t kLeastGpuTransfer = 128;

// Whether one of UCX's lists, as in "a,b", "^a" or "all", lets a name through. `matches` compares it with one item.
template <class Matches>
bool admits(const char* variable, Matches matches) {
  const char* value = std::getenv(variable);
  if (value == nullptr) return true;
  const bool negated = *value == '^';
  std::istringstream items(value + (negated ? 1 : 0));
  for (std::string item; std::getline(items, item, ',');) {
    if (item == "all" || matches(item)) return !negated;
  }
  return negated;
}

// UCX_TLS has short forms: "rc" and "rc_v" for "rc_verbs", "rc_x" for "rc_mlx5", and "ib" for all of a NIC's.
bool is_allowed(const Resource& resource) {
  const auto is_transport = [&](const std::string& item) {
    const std::string start = item.ends_with("_x") ? item.substr(0, item.size() - 1) + "mlx5" : item;
    return resource.transport.starts_with(start) || (item == "ib" && resource.is_nic);
  };
  const auto is_device = [&](const std::string& item) {
    return item == resource.device || (resource.is_nic && item == resource.domain);
  };
  return admits("UCX_TLS", is_transport) && admits("UCX_NET_DEVICES", is_device);
}

// These transports call the GPU's runtime, which can block behind the kernel that waits for them. A NIC needs only
// those through which UCX learns of GPU memory.
bool is_in_the_way(const Resource& resource, const Transport::Options& options, bool has_nic) {
  const std::string& name = resource.transport;
  if (!name.starts_with("cuda_") && !name.starts_with("rocm_") && name != "gdr_copy")
    return options.provider == "rdma" &&
           (resource.type == UCT_DEVICE_TYPE_SHM || resource.type == UCT_DEVICE_TYPE_SELF);
  if (options.transfers == Transport::Transfers::always && !has_nic) return false;
  return options.transfers == Transport::Transfers::never || !has_nic || name.ends_with("_ipc");
}

std::string joined(const std::set<std::string>& names) {
  std::string list;
  for (const std::string& name : names) list += (list.empty() ? "" : ",") + name;
  return list;
}

// Fills in what the device's best transport can do.
void examine(const std::vector<Resource>& resources, Context& context) {
  constexpr std::uint64_t kBasic = 1U << UCT_ATOMIC_OP_ADD | 1U << UCT_ATOMIC_OP_CSWAP;
  constexpr std::uint64_t kOfUcp =
      kBasic | 1U << UCT_ATOMIC_OP_AND | 1U << UCT_ATOMIC_OP_OR | 1U << UCT_ATOMIC_OP_XOR | 1U << UCT_ATOMIC_OP_SWAP;
  constexpr std::uint64_t kRma = UCT_IFACE_FLAG_PUT_ZCOPY | UCT_IFACE_FLAG_GET_ZCOPY;
  for (const Resource& resource : resources) {
    if (resource.device != context.facts.device || !is_allowed(resource)) continue;
    Owned<uct_md> domain = open_domain(resource.component, resource.domain);
    const auto can = Interface(domain.get(), resource).attributes().cap;
    context.facts.offloads |= (can.flags & kRma) == kRma;
    if ((can.atomic64.fop_flags & kOfUcp) == kOfUcp && (can.flags & UCT_IFACE_FLAG_ATOMIC_DEVICE) != 0) {
      context.facts.has_atomics = true;
      context.for_atomics.reset();
      return context.domain_for_atomics.reset();
    }
    if ((can.atomic64.fop_flags & kBasic) == kBasic && (can.flags & UCT_IFACE_FLAG_CONNECT_TO_EP) != 0) {
      context.facts.has_atomics = true;
      context.for_atomics = std::make_unique<Resource>(resource);
      context.domain_for_atomics = std::move(domain);
    }
  }
}

void start(Context& context, const std::string& devices, const std::string& left_out, int n_pes) {
  const auto config =
      opened<ucp_config>("ucp_config_read", [](auto out) { return ucp_config_read(nullptr, nullptr, out); });
  const auto set = [&](const char* name, const std::string& value) {
    check(ucp_config_modify(config.get(), name, value.c_str()), "ucp_config_modify");
  };
  if (!devices.empty()) set("NET_DEVICES", devices);
  if (!left_out.empty()) set("TLS", "^" + left_out);
  // Only for sends that ask to be complete soon.
  set("RNDV_SEND_NBR_THRESH", "inf");
  unsigned major = 0, minor = 0, release = 0;
  ucp_get_version(&major, &minor, &release);
  // Or the first use of a connection allocates and frees GPU memory, which waits for the kernel that waits for it.
  if (major > 1 || minor >= 13) set("RNDV_FRAG_MEM_TYPE", "host");
  const bool atomics = context.facts.has_atomics && !context.for_atomics;
  if (atomics) set("ATOMIC_MODE", "device");

  ucp_params_t parameters{};
  parameters.field_mask =
      UCP_PARAM_FIELD_FEATURES | UCP_PARAM_FIELD_MT_WORKERS_SHARED | UCP_PARAM_FIELD_ESTIMATED_NUM_EPS;
  parameters.features = UCP_FEATURE_TAG | UCP_FEATURE_RMA | (atomics ? UCP_FEATURE_AMO64 : 0);
  parameters.mt_workers_shared = 1;
  parameters.estimated_num_eps = static_cast<std::size_t>(n_pes);  // by which it prefers DC to RC in a large job
  context.handle = opened<ucp_context>("ucp_init", [&](auto out) { return ucp_init(&parameters, config.get(), out); });
}

}  // namespace

std::shared_ptr<const Context> open_context(const Transport::Options& options) {
  const std::vector<Resource> resources = list_resources();
  std::vector<NetworkDevice> nics;
  std::set<std::string> sockets;
  for (const Resource& resource : resources) {
    if (resource.type != UCT_DEVICE_TYPE_NET || !is_allowed(resource)) continue;
    if (!resource.is_nic) sockets.insert(resource.device);
    if (resource.is_nic && std::ranges::find(nics, resource.device, &NetworkDevice::name) == nics.end())
      nics.push_back({resource.device});
  }
  if (options.provider == "rdma" && nics.empty()) throw std::runtime_error("UCX finds no RDMA device here");

  auto context = std::make_shared<Context>();
  Transport::Facts& facts = context->facts;
  facts.domain = context.get();
  facts.largest_transfer = ~std::size_t{0};
  facts.has_nic = !nics.empty();
  if (facts.has_nic) {
    facts.device = nics[options.choose ? options.choose(nics) : 0].name;
    facts.least_gpu_transfer = kLeastGpuTransfer;
    if (options.transfers != Transport::Transfers::never) examine(resources, *context);
  } else if (options.one_host && std::getenv("UCX_NET_DEVICES") == nullptr) {
    facts.device = "lo";
  }
  std::set<std::string> left_out;
  for (const Resource& resource : resources) {
    if (std::getenv("UCX_TLS") == nullptr && is_in_the_way(resource, options, facts.has_nic))
      left_out.insert(resource.transport);
  }
  start(*context, facts.device, joined(left_out), options.n_pes);

  if (facts.device.empty()) facts.device = joined(sockets);
  const char* transports = std::getenv("UCX_TLS");
  context->description = std::string("UCX ") + ucp_get_version_string() + " on " +
                         (!facts.has_nic && transports == nullptr ? "shared memory and " : "") + facts.device +
                         (transports != nullptr ? std::string(" with ") + transports : "");
  return context;
}

}  // namespace kshmem::ucx
