// Owners for UCX's objects, and the choice of its devices.
#pragma once

#include <ucp/api/ucp.h>

#include "transports/transport.hpp"

namespace kshmem::ucx {

void check(ucs_status_t status, const char* call);

struct Release {
  void operator()(ucp_context* context) const { ucp_cleanup(context); }
  void operator()(ucp_worker* worker) const { ucp_worker_destroy(worker); }
  void operator()(ucp_config* config) const { ucp_config_release(config); }
  void operator()(ucp_rkey* key) const { ucp_rkey_destroy(key); }
};

template <class T>
using Owned = std::unique_ptr<T, Release>;

struct Context {
  Owned<ucp_context> handle;
  std::string transports;  // for people, as in "tcp posix"
  bool has_rdma = false;
};

// The provider "rdma" insists on an RDMA device.
Context open_context(const Transport::Options& options);

}  // namespace kshmem::ucx
