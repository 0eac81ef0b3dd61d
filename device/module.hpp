// Makes this translation unit known to the runtime for as long as it is loaded, so that its state gets written.
#pragma once

#include "abi/module.hpp"
#include "platform/select.hpp"

namespace kshmem {
namespace {  // NOLINT(cert-dcl59-cpp,google-build-namespaces): one for each translation unit is the point

class Module {
 public:
  Module() noexcept { kshmem_module_add(&entry_); }
  ~Module() { kshmem_module_remove(&entry_); }
  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;

 private:
  kshmem_module entry_{kDeviceAbi, platform::kName, platform::write_state, platform::take_error};
};

const Module this_module;

}  // namespace
}  // namespace kshmem
