// Linked into every plug-in, so that the library can refuse one from another version, and hears when one ends.
#include "include/kshmem/version.h"

extern "C" __attribute__((visibility("default"))) const char kshmem_plugin_version[] = KSHMEM_VERSION;

extern "C" {
__attribute__((visibility("default"))) void (*kshmem_plugin_ends)() = nullptr;
}

namespace {

__attribute__((destructor)) void tell_library() {
  if (kshmem_plugin_ends != nullptr) kshmem_plugin_ends();
}

}  // namespace
