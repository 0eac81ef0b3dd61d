#include "host_backing.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <fstream>

#include "shared_memory.hpp"
#include "src/support/pages.hpp"

namespace kshmem {
namespace {

constexpr int kReserved = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;

u64 physical_memory() { return static_cast<u64>(sysconf(_SC_PHYS_PAGES)) * page_size(); }

u64 free_memory() {
  std::ifstream info("/proc/meminfo");
  for (std::string word; info >> word;) {
    u64 kib = 0;
    if (word == "MemAvailable:" && info >> kib) return kib << 10;
  }
  return physical_memory();
}

// The lowest limit on this process's control group and those above it, as batch systems and containers set them.
u64 group_limit() {
  u64 limit = ~u64{0};
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    if (!line.starts_with("0::/")) continue;
    for (std::string path = line.substr(3);; path.erase(path.rfind('/'))) {
      if (u64 bytes = 0; std::ifstream("/sys/fs/cgroup" + path + "/memory.max") >> bytes)
        limit = std::min(limit, bytes);
      if (path.empty()) break;
    }
  }
  return limit;
}

}  // namespace

// Heaps are symmetric, so no PE can have more than an even share.
u64 HostBacking::capacity() const { return physical_memory() / sharers_; }

u64 HostBacking::available() const { return std::min(free_memory(), group_limit()) / sharers_; }

char* HostBacking::reserve(u64 bytes) {
  void* range = mmap(nullptr, bytes, PROT_NONE, kReserved, -1, 0);
  if (range == MAP_FAILED) throw_system_error("cannot reserve ", size_text(bytes), " of address space (see ulimit -v)");
  return static_cast<char*>(range);
}

void HostBacking::release(char* range, u64 bytes) noexcept { munmap(range, bytes); }

Descriptor HostBacking::create(char* at, u64 bytes) { return create_shared_memory(at, bytes); }

void HostBacking::attach(char* at, u64 bytes, int fd) { SharedMemory(fd).map(at, bytes); }

void HostBacking::detach(char* at, u64 bytes) noexcept {
  // If it fails, the memory only stays until the whole range is released.
  [[maybe_unused]] void* reserved = mmap(at, bytes, PROT_NONE, kReserved | MAP_FIXED, -1, 0);
}

}  // namespace kshmem
