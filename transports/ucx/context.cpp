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

Owned<ucp_context> start(const std::string& devices, bool by_nic_only) {
  ucp_config* read = nullptr;
  check(ucp_config_read(nullptr, nullptr, &read), "ucp_config_read");
  const Owned<ucp_config> config(read);
  if (!devices.empty()) check(ucp_config_modify(read, "NET_DEVICES", devices.c_str()), "ucp_config_modify");
  // That lane copies with CUDA calls, which can block behind the kernel that waits for them.
  if (by_nic_only && std::getenv("UCX_TLS") == nullptr)
    check(ucp_config_modify(read, "TLS", "^cuda_ipc"), "ucp_config_modify");
  ucp_params_t parameters{};
  parameters.field_mask = UCP_PARAM_FIELD_FEATURES;
  parameters.features = UCP_FEATURE_TAG | UCP_FEATURE_RMA;
  ucp_context* context = nullptr;
  check(ucp_init(&parameters, read, &context), "ucp_init");
  return Owned<ucp_context>(context);
}

}  // namespace

void check(ucs_status_t status, const char* call) {
  if (status != UCS_OK) throw std::runtime_error(std::string(call) + " failed: " + ucs_status_string(status));
}

Context open_context(const Transport::Options& options) {
  Context context{start({}, false), {}};
  std::vector<NetworkDevice> adapters;
  bool has_cuda_ipc = false;
  for (const auto& [transport, device] : resources_of(context.handle.get())) {
    has_cuda_ipc = has_cuda_ipc || transport == "cuda_ipc";
    if (!transport.starts_with("rc_") && !transport.starts_with("dc_")) continue;
    if (std::ranges::find(adapters, device, &NetworkDevice::name) == adapters.end()) adapters.push_back({device, {}});
  }
  context.has_rdma = !adapters.empty();
  if (options.provider == "rdma" && !context.has_rdma) throw std::runtime_error("UCX finds no RDMA device here");

  std::string devices;
  if (std::getenv("UCX_NET_DEVICES") == nullptr && (options.one_host || adapters.size() > 1))
    devices = adapters.empty() ? "lo" : adapters[options.choose ? options.choose(adapters) : 0].name;
  const bool by_nic_only = context.has_rdma && has_cuda_ipc && options.transfers != Transport::Transfers::always;
  if (!devices.empty() || by_nic_only) {
    context.handle.reset();
    context.handle = start(devices, by_nic_only);
  }
  std::set<std::string> lanes;
  for (const auto& [transport, device] : resources_of(context.handle.get()))
    lanes.insert(transport + (device == "memory" || device.starts_with("cuda") ? "" : "/" + device));
  for (const std::string& lane : lanes) context.lanes += (context.lanes.empty() ? "" : " ") + lane;
  return context;
}

}  // namespace kshmem::ucx
