// The extensions of the cxi provider that triggering needs, as fi_cxi(7) declares them. Their header comes only with a
// libfabric that has the provider, and this plug-in may be built against another.
#pragma once

#include <rdma/fabric.h>

namespace kshmem::ofi::cxi {

constexpr const char* kCounterCallsName = "cxi_counter_ops";
struct CounterCalls {
  void* set_wb_buffer;
  int (*get_mmio_addr)(fid* counter, void** address, std::size_t* length);
};

constexpr const char* kDomainCallsName = "dom_ops_v5";
struct DomainCalls {
  void* others[4];
  int (*get_dwq_depth)(fid* domain, std::size_t* depth);
};

// Of the entries that get_dwq_depth reports.
constexpr std::size_t kProvidersOwnEntries = 8;

}  // namespace kshmem::ofi::cxi
