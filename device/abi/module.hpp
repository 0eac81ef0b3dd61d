// How a translation unit with kernels makes itself known to the runtime.
#pragma once

#include "version.hpp"

extern "C" {

// One for each translation unit with kernels. The runtime calls `write` to fill in that unit's copy of the state.
struct kshmem_module {
  unsigned abi;
  const char* platform;
  const char* (*write)(const kshmem::State* state, void* stream);  // returns null, or why it failed
  const char* (*take_error)();  // why this thread's last launch failed, if nobody has asked yet
};
__attribute__((visibility("default"))) void kshmem_module_add(const kshmem_module* module);
__attribute__((visibility("default"))) void kshmem_module_remove(const kshmem_module* module);
}
