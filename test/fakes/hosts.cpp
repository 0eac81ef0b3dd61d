// Preloaded, it puts the PEs of one machine on several hosts, as they see it.
//   FAKE_HOST_SIZE   so many PEs in a row have one host name
//   FAKE_HOST_KIND   "container" leaves them the machine's boot id; otherwise each host has its own
#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <string>

#include "rank.hpp"

#pragma GCC visibility push(default)
extern "C" {

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
int gethostname(char* name, size_t room) noexcept {
  if (fake::rank() < 0) return reinterpret_cast<decltype(&gethostname)>(dlsym(RTLD_NEXT, "gethostname"))(name, room);
  std::snprintf(name, room, "host%d", fake::host());
  return 0;
}

// It is what the C++ library opens files with.
FILE* fopen64(const char* path, const char* mode) {
  if (std::strcmp(path, "/proc/sys/kernel/random/boot_id") != 0 || fake::rank() < 0)
    return reinterpret_cast<decltype(&fopen64)>(dlsym(RTLD_NEXT, "fopen64"))(path, mode);
  const int file = memfd_create("boot_id", MFD_CLOEXEC);
  dprintf(file, "boot-%d\n", fake::machine());
  lseek(file, 0, SEEK_SET);
  return fdopen(file, mode);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
}
#pragma GCC visibility pop
