// A provider's hold on one device, which endpoints and registrations share.
#pragma once

#include "cxi.hpp"
#include "fabric.hpp"

namespace kshmem::ofi {

class Domain {
 public:
  explicit Domain(Owned<fi_info> info);

  const fi_info& info() const { return *info_; }
  fid_fabric* fabric() const { return fabric_.get(); }
  fid_domain* handle() const { return handle_.get(); }
  // Null with any other provider.
  const cxi::DomainCalls* cxi_calls() const { return cxi_calls_; }
  std::string description() const;

 private:
  Owned<fi_info> info_;
  Owned<fid_fabric> fabric_;
  Owned<fid_domain> handle_;
  const cxi::DomainCalls* cxi_calls_ = nullptr;
};

// An endpoint's address.
std::string name_of(fid* endpoint);

}  // namespace kshmem::ofi
