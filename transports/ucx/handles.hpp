// Owners for UCX's objects.
#pragma once

#include <ucp/api/ucp.h>
#include <uct/api/uct.h>

#include <memory>
#include <stdexcept>
#include <string>

namespace kshmem::ucx {

inline void check(ucs_status_t status, const char* call) {
  if (status != UCS_OK) throw std::runtime_error(std::string(call) + " failed: " + ucs_status_string(status));
}

struct Release {
  void operator()(ucp_context* context) const { ucp_cleanup(context); }
  void operator()(ucp_worker* worker) const { ucp_worker_destroy(worker); }
  void operator()(ucp_config* config) const { ucp_config_release(config); }
  void operator()(ucp_rkey* key) const { ucp_rkey_destroy(key); }
  void operator()(ucs_async_context_t* context) const { ucs_async_context_destroy(context); }
  void operator()(uct_component_h* list) const { uct_release_component_list(list); }
  void operator()(uct_tl_resource_desc_t* list) const { uct_release_tl_resource_list(list); }
  void operator()(uct_md_config_t* config) const { uct_config_release(config); }
  void operator()(uct_iface_config_t* config) const { uct_config_release(config); }
  void operator()(uct_md* domain) const { uct_md_close(domain); }
  void operator()(uct_worker* worker) const { uct_worker_destroy(worker); }
  void operator()(uct_iface* interface) const { uct_iface_close(interface); }
  void operator()(uct_ep* endpoint) const { uct_ep_destroy(endpoint); }
};

template <class T>
using Owned = std::unique_ptr<T, Release>;

template <class T, class Open>
Owned<T> opened(const char* call, Open open) {
  T* object = nullptr;
  check(open(&object), call);
  return Owned<T>(object);
}

}  // namespace kshmem::ucx
