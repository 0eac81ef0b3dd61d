#include "loaded_drivers.hpp"

#include <dlfcn.h>

#include "src/support/plugin.hpp"

namespace kshmem {
namespace {

struct Libraries {
  unsigned long long loads;  // that the process has ever made
  std::string last{};
  const char* platform = nullptr;  // whose driver is among them
};

// It looks no further if the number of loads is still `known`.
Libraries look_at_libraries(unsigned long long known) {
  Libraries found{known};
  const auto look = [](dl_phdr_info* library, std::size_t /*size*/, void* data) {
    Libraries& so_far = *static_cast<Libraries*>(data);
    const std::string_view path = library->dlpi_name;
    if (path.empty() && std::exchange(so_far.loads, library->dlpi_adds) == library->dlpi_adds) return 1;
    so_far.last = path;
    if (path.find("/libcuda.so") != path.npos) so_far.platform = "cuda";
    if (path.find("/libamdhip64") != path.npos) so_far.platform = "hip";
    return 0;
  };
  dl_iterate_phdr(look, &found);
  return found;
}

}  // namespace

void LoadedDrivers::Close::operator()(void* library) const { dlclose(library); }

void LoadedDrivers::start_watching() {
  const Libraries libraries = look_at_libraries(0);
  if (libraries.platform != nullptr) return;
  last_library_.reset(dlopen(libraries.last.c_str(), RTLD_NOLOAD | RTLD_LAZY));
  link_map* last = nullptr;
  if (last_library_ && dlinfo(last_library_.get(), RTLD_DI_LINKMAP, static_cast<void*>(&last)) == 0)
    next_library_ = &last->l_next;
}

bool LoadedDrivers::is_device_memory(const void* pointer) {
  if (classifier_ == nullptr && !none()) {
    const Libraries libraries = look_at_libraries(loads_seen_);
    // If kshmem was built without that platform, all buffers count as the host's.
    if (libraries.platform != nullptr) {
      attempt([&] {
        classifier_ = reinterpret_cast<Classifier>(plugin_entry(libraries.platform, "kshmem_is_device_memory"));
      });
    }
    loads_seen_ = libraries.loads;
  }
  const Classifier classifier = classifier_;
  return classifier != nullptr && classifier(pointer);
}

}  // namespace kshmem
