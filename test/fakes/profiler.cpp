// Stands in for a profiler that NVTX loads through NVTX_INJECTION64_PATH. It prints each range when it closes.
#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>

#include <cstdio>
#include <cstdlib>
#include <utility>

namespace {

// kshmem's ranges never nest.
thread_local const char* open_range = nullptr;

nvtxDomainHandle_t create(const char* name) { return reinterpret_cast<nvtxDomainHandle_t>(const_cast<char*>(name)); }

int push(nvtxDomainHandle_t /*domain*/, const nvtxEventAttributes_t* range) {
  if (range->messageType != NVTX_MESSAGE_TYPE_ASCII || std::exchange(open_range, range->message.ascii) != nullptr)
    std::abort();
  return 0;
}

int pop(nvtxDomainHandle_t domain) {
  if (open_range == nullptr) std::abort();
  std::fprintf(stderr, "range %s: %s\n", reinterpret_cast<const char*>(domain), std::exchange(open_range, nullptr));
  return 0;
}

}  // namespace

extern "C" __attribute__((visibility("default"))) int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t export_table) {
  const auto* callbacks = static_cast<const NvtxExportTableCallbacks*>(export_table(NVTX_ETID_CALLBACKS));
  NvtxFunctionTable table = nullptr;
  unsigned size = 0;
  if (callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_CORE2, &table, &size) == 0) return 0;
  *table[NVTX_CBID_CORE2_DomainCreateA] = reinterpret_cast<NvtxFunctionPointer>(create);
  *table[NVTX_CBID_CORE2_DomainRangePushEx] = reinterpret_cast<NvtxFunctionPointer>(push);
  *table[NVTX_CBID_CORE2_DomainRangePop] = reinterpret_cast<NvtxFunctionPointer>(pop);
  return 1;
}
