#include "domain.hpp"

#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>

namespace kshmem::ofi {

Domain::Domain(Owned<fi_info> info)
    : info_(std::move(info)),
      fabric_(opened<fid_fabric>("fi_fabric", [&](auto out) { return fi_fabric(info_->fabric_attr, out, nullptr); })),
      handle_(
          opened<fid_domain>("fi_domain", [&](auto out) { return fi_domain(fabric(), info_.get(), out, nullptr); })) {
  void* calls = nullptr;
  if (!has_nic(*info_) || handle_->fid.ops->ops_open == nullptr ||
      fi_open_ops(&handle_->fid, cxi::kDomainCallsName, 0, &calls, nullptr) != 0)
    return;
  cxi_calls_ = static_cast<const cxi::DomainCalls*>(calls);
  // Otherwise cxi ignores descriptors, and looks each buffer up in its cache, for which it asks the GPU's runtime.
  check(cxi_calls_->enable_hybrid_mr_desc(&handle_->fid, true), "enable_hybrid_mr_desc");
}

std::string Domain::description() const {
  return std::string("libfabric provider ") + info_->fabric_attr->prov_name + " on " + info_->domain_attr->name;
}

std::string name_of(fid* endpoint) {
  std::string name(512, '\0');
  std::size_t length = name.size();
  check(fi_getname(endpoint, name.data(), &length), "fi_getname");
  return name.substr(0, length);
}

}  // namespace kshmem::ofi
