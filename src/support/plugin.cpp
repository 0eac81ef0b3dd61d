#include "plugin.hpp"

#include <dlfcn.h>

#include <cstring>
#include <filesystem>

#include "error.hpp"
#include "include/kshmem/version.h"

namespace kshmem {
namespace {

// In a build tree they lie right beside the library.
std::filesystem::path find(const std::string& name) {
  Dl_info self{};
  if (dladdr(reinterpret_cast<void*>(&plugin_built), &self) == 0) return {};
  std::error_code ignored;
  const auto folder = std::filesystem::canonical(self.dli_fname, ignored).parent_path();
  for (const auto& place : {folder / "kshmem", folder}) {
    auto path = place / ("kshmem_" + name + ".so");
    if (std::filesystem::exists(path, ignored)) return path;
  }
  return {};
}

void (*plugin_end_action)() = nullptr;

void plugin_ends() {
  if (plugin_end_action != nullptr) plugin_end_action();
}

}  // namespace

void before_any_plugin_ends(void (*action)()) { plugin_end_action = action; }

bool plugin_built(const std::string& name) { return !find(name).empty(); }

void* plugin_entry(const std::string& name, const char* symbol) {
  const auto path = find(name);
  if (path.empty()) throw Error("kshmem was built without ", name, "; configure it with --with-", name);
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) throw Error(dlerror());
  const auto* version = static_cast<const char*>(dlsym(library, "kshmem_plugin_version"));
  void* entry = dlsym(library, symbol);
  if (version == nullptr || entry == nullptr || std::strcmp(version, KSHMEM_VERSION) != 0) {
    throw Error(path.string(), " is not from kshmem " KSHMEM_VERSION "; install kshmem again");
  }
  if (void* hook = dlsym(library, "kshmem_plugin_ends")) *static_cast<void (**)()>(hook) = plugin_ends;
  return entry;
}

}  // namespace kshmem
