// The machine's devices and what they can do, as UCX's lower layer, UCT, reports them. UCP has no such query.
#pragma once

#include <vector>

#include "handles.hpp"

namespace kshmem::ucx {

// One transport on one device.
struct Resource {
  uct_component_h component;
  std::string domain, transport, device;
  uct_device_type_t type;
  bool is_nic;  // it reaches only memory that is registered with it
};

std::vector<Resource> list_resources();
Owned<uct_md> open_domain(uct_component_h component, const std::string& name);

class Interface {
 public:
  // With short queues, for a client that sends no messages.
  Interface(uct_md* domain, const Resource& resource);

  uct_iface* handle() const { return handle_.get(); }
  const uct_iface_attr_t& attributes() const { return attributes_; }

 private:
  Owned<ucs_async_context_t> async_;
  Owned<uct_worker> worker_;
  Owned<uct_iface> handle_;
  uct_iface_attr_t attributes_{};
};

}  // namespace kshmem::ucx
