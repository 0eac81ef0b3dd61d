#include "devices.hpp"

#include <array>
#include <span>

namespace kshmem::ucx {
namespace {

std::vector<uct_md_resource_desc_t> domains_of(uct_component_h component) {
  uct_component_attr_t attributes{};
  attributes.field_mask = UCT_COMPONENT_ATTR_FIELD_MD_RESOURCE_COUNT;
  check(uct_component_query(component, &attributes), "uct_component_query");
  std::vector<uct_md_resource_desc_t> domains(attributes.md_resource_count);
  attributes.field_mask = UCT_COMPONENT_ATTR_FIELD_MD_RESOURCES;
  attributes.md_resources = domains.data();
  if (!domains.empty()) check(uct_component_query(component, &attributes), "uct_component_query");
  return domains;
}

void add_resources(uct_component_h component, const std::string& name, std::vector<Resource>& resources) {
  const Owned<uct_md> domain = open_domain(component, name);
  uct_md_attr_t attributes{};
  check(uct_md_query(domain.get(), &attributes), "uct_md_query");
  unsigned count = 0;
  const auto list = opened<uct_tl_resource_desc_t>(
      "uct_md_query_tl_resources", [&](auto out) { return uct_md_query_tl_resources(domain.get(), out, &count); });
  for (const uct_tl_resource_desc_t& one : std::span(list.get(), count)) {
    const bool is_nic = one.dev_type == UCT_DEVICE_TYPE_NET && (attributes.cap.flags & UCT_MD_FLAG_NEED_MEMH) != 0;
    resources.push_back({component, name, one.tl_name, one.dev_name, one.dev_type, is_nic});
  }
}

}  // namespace

Owned<uct_md> open_domain(uct_component_h component, const std::string& name) {
  const auto config = opened<uct_md_config_t>(
      "uct_md_config_read", [&](auto out) { return uct_md_config_read(component, nullptr, nullptr, out); });
  return opened<uct_md>("uct_md_open",
                        [&](auto out) { return uct_md_open(component, name.c_str(), config.get(), out); });
}

std::vector<Resource> list_resources() {
  unsigned count = 0;
  const auto components =
      opened<uct_component_h>("uct_query_components", [&](auto out) { return uct_query_components(out, &count); });
  std::vector<Resource> resources;
  for (uct_component_h component : std::span(components.get(), count)) {
    for (const uct_md_resource_desc_t& domain : domains_of(component)) {
      try {
        add_resources(component, domain.md_name, resources);
      } catch (const std::runtime_error&) {  // NOLINT(bugprone-empty-catch): a broken device costs only itself
      }
    }
  }
  return resources;
}

Interface::Interface(uct_md* domain, const Resource& resource)
    : async_(opened<ucs_async_context_t>(
          "ucs_async_context_create",
          [](auto out) { return ucs_async_context_create(UCS_ASYNC_MODE_THREAD_SPINLOCK, out); })),
      worker_(opened<uct_worker>("uct_worker_create", [&](auto out) {
        return uct_worker_create(async_.get(), UCS_THREAD_MODE_SERIALIZED, out);
      })) {
  const auto config = opened<uct_iface_config_t>("uct_md_iface_config_read", [&](auto out) {
    return uct_md_iface_config_read(domain, resource.transport.c_str(), nullptr, nullptr, out);
  });
  // These only save memory, so a transport that does not know one loses nothing.
  for (const char* setting : {"RX_QUEUE_LEN", "RX_BUFS_GROW", "TX_BUFS_GROW"})
    uct_config_modify(config.get(), setting, "64");
  uct_iface_params_t parameters{};
  parameters.field_mask = UCT_IFACE_PARAM_FIELD_OPEN_MODE | UCT_IFACE_PARAM_FIELD_DEVICE |
                          UCT_IFACE_PARAM_FIELD_ERR_HANDLER | UCT_IFACE_PARAM_FIELD_ERR_HANDLER_FLAGS;
  parameters.open_mode = UCT_IFACE_OPEN_MODE_DEVICE;
  parameters.mode.device.tl_name = resource.transport.c_str();
  parameters.mode.device.dev_name = resource.device.c_str();
  // With a handler, UCT fails the operations instead of aborting the process.
  parameters.err_handler = [](void* /*argument*/, uct_ep* /*endpoint*/, ucs_status_t /*status*/) { return UCS_OK; };
  handle_ = opened<uct_iface>("uct_iface_open", [&](auto out) {
    return uct_iface_open(domain, worker_.get(), &parameters, config.get(), out);
  });
  // The library may be newer than these headers, and fill in more.
  std::array<uct_iface_attr_t, 2> with_room{};
  check(uct_iface_query(handle(), with_room.data()), "uct_iface_query");
  attributes_ = with_room[0];
}

}  // namespace kshmem::ucx
