// Writes, reads and atomics in libfabric's terms, on either type of endpoint.
#pragma once

#include "regions.hpp"

namespace kshmem::ofi {

// Fills in what the attributes of an endpoint's domain say about transfers.
Transport::Facts facts_of(const Domain& domain, const fi_info& endpoint);

// Returns libfabric's status. With `by_value`, an atomic's operands stand where their addresses should.
ssize_t post_transfer(fid_ep* endpoint, fi_addr_t peer, const fi_info& info, const Transport::Transfer& transfer,
                      void* context, bool by_value = false);

// Whether that is how the provider takes them, as verbs did up to libfabric 2.1. It tries one on a word of its own.
bool takes_operands_by_value(const std::shared_ptr<const Domain>& connected);

const char* call_for(const Transport::Transfer& transfer);

}  // namespace kshmem::ofi
