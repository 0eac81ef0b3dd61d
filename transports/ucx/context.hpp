// UCP on one device, which all of a PE's workers and registrations there share.
#pragma once

#include "devices.hpp"
#include "transports/transport.hpp"

namespace kshmem::ucx {

struct Context {
  Owned<ucp_context> handle;
  std::string description;
  Transport::Facts facts;
  // Set if the NIC has fetch-and-add and compare-and-swap, but not the others without which UCP emulates them all.
  std::unique_ptr<Resource> for_atomics;
  Owned<uct_md> domain_for_atomics;
};

// The provider "rdma" insists on an RDMA NIC, and uses nothing else.
std::shared_ptr<const Context> open_context(const Transport::Options& options);

}  // namespace kshmem::ucx
