// The extensions of the cxi provider that are used here, as fi_cxi(7) declares them. Their header comes only with a
// libfabric that has the provider, and this plug-in may be built against another.
#pragma once

#include <rdma/fabric.h>

#include <cstddef>

namespace kshmem::ofi::cxi {

constexpr const char* kCounterCallsName = "cxi_counter_ops";
struct CounterCalls {
  void* set_wb_buffer;
  int (*get_mmio_addr)(fid* counter, void** address, std::size_t* length);
};

constexpr const char* kDomainCallsName = "dom_ops_v5";
struct DomainCalls {
  void* unused_before[2];
  int (*enable_hybrid_mr_desc)(fid* domain, bool enable);
  void* unused_between;
  int (*get_dwq_depth)(fid* domain, std::size_t* depth);
};

// A NIC has no more. The provider takes its own 8 off what the job has reserved, and the difference may wrap.
constexpr std::size_t kMostEntries = 2048;

}  // namespace kshmem::ofi::cxi
