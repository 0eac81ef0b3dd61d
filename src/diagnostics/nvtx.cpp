#include "nvtx.hpp"

#include <nvtx3/nvToolsExt.h>

void kshmem_nvtx_range(const char* name) {
  static const nvtxDomainHandle_t domain = nvtxDomainCreateA("kshmem");  // NOLINT(misc-misplaced-const)
  if (name == nullptr) return static_cast<void>(nvtxDomainRangePop(domain));
  nvtxEventAttributes_t range{};
  range.version = NVTX_VERSION;
  range.size = NVTX_EVENT_ATTRIB_STRUCT_SIZE;
  range.messageType = NVTX_MESSAGE_TYPE_ASCII;
  range.message.ascii = name;
  nvtxDomainRangePushEx(domain, &range);
}
