#include "context.hpp"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <set>
#include <sstream>
#include <stdexcept>

namespace kshmem::ucx {
namespace {

struct Resource {
  std::string transport, device;
};

// UCP has no query for these, but every release prints them, one to a line that ends in TRANSPORT/DEVICE.
std::vector<Resource> resources_of(ucp_context* context) {
  char* printed = nullptr;
  std::size_t length = 0;
  FILE* stream = open_memstream(&printed, &length);
  if (stream == nullptr) throw std::bad_alloc();
  ucp_context_print_info(context, stream);
  std::fclose(stream);
  std::istringstream lines(printed);
  std::free(printed);
  std::vector<Resource> resources;
  for (std::string line; std::getline(lines, line);) {
    const std::size_t start = line.rfind(' ') + 1, slash = line.find('/', start);
    if (line.find(" resource ") == std::string::npos || slash == std::string::npos) continue;
    resources.push_back({line.substr(start, slash - start), line.substr(slash + 1)});
  }
  return resources;
}

Owned<ucp_context> start(const std::string& devices, const std::string& left_out) {
  ucp_config* read = nullptr;
  check(ucp_config_read(nullptr, nullptr, &read), "ucp_config_read");
  const Owned<ucp_config> config(read);
  if (!devices.empty()) check(ucp_config_modify(read, "NET_DEVICES", devices.c_str()), "ucp_config_modify");
  if (!left_out.empty()) check(ucp_config_modify(read, "TLS", ("^" + left_out).c_str()), "ucp_config_modify");
  // Only for sends that ask to be complete soon.
  check(ucp_config_modify(read, "RNDV_SEND_NBR_THRESH", "inf"), "ucp_config_modify");
  // Or the first use of a connection allocates and frees GPU memory, which waits for the kernel that waits for it.
  check(ucp_config_modify(read, "RNDV_FRAG_MEM_TYPE", "host"), "ucp_config_modify");
  ucp_params_t parameters{};
  parameters.field_mask = UCP_PARAM_FIELD_FEATURES;
  parameters.features = UCP_FEATURE_TAG | UCP_FEATURE_RMA;
  ucp_context* context = nullptr;
  check(ucp_init(&parameters, read, &context), "ucp_init");
  return Owned<ucp_context>(context);
}

// These transports call the GPU's runtime, which can block behind the kernel that waits for them. A NIC needs only
// those through which UCX learns of GPU memory.
bool is_in_the_way(const std::string& transport, Transport::Transfers transfers, bool has_rdma) {
  const bool of_gpu = transport.starts_with("cuda_") || transport.starts_with("rocm_") || transport == "gdr_copy";
  if (!of_gpu || transfers == Transport::Transfers::always) return false;
  return transfers == Transport::Transfers::never || !has_rdma || transport.ends_with("_ipc");
}

}  // namespace

void check(ucs_status_t status, const char* call) {
  if (status != UCS_OK) throw std::runtime_error(std::string(call) + " failed: " + ucs_status_string(status));
}

Context open_context(const Transport::Options& options) {
  Context context{start({}, {}), {}};
  std::vector<NetworkDevice> adapters;
  const std::vector<Resource> resources = resources_of(context.handle.get());
  for (const auto& [transport, device] : resources) {
    if (!transport.starts_with("rc_") && !transport.starts_with("dc_")) continue;
    if (std::ranges::find(adapters, device, &NetworkDevice::name) == adapters.end()) adapters.push_back({device, {}});
  }
  context.has_rdma = !adapters.empty();
  if (options.provider == "rdma" && !context.has_rdma) throw std::runtime_error("UCX finds no RDMA device here");

  std::string devices;
  if (std::getenv("UCX_NET_DEVICES") == nullptr && (options.one_host || adapters.size() > 1))
    devices = adapters.empty() ? "lo" : adapters[options.choose ? options.choose(adapters) : 0].name;
  std::string left_out;
  for (const Resource& resource : resources) {
    if (std::getenv("UCX_TLS") == nullptr && is_in_the_way(resource.transport, options.transfers, context.has_rdma))
      left_out += (left_out.empty() ? "" : ",") + resource.transport;
  }
  if (!devices.empty() || !left_out.empty()) {
    context.handle.reset();
    context.handle = start(devices, left_out);
  }
  std::set<std::string> transports;
  for (const auto& [transport, device] : resources_of(context.handle.get()))
    transports.insert(device == "memory" || device.starts_with("cuda") ? transport : (transport + '/').append(device));
  for (const std::string& name : transports) context.transports += (context.transports.empty() ? "" : " ") + name;
  return context;
}

}  // namespace kshmem::ucx
