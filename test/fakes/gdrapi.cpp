// Stands in for GDRCopy on the CPU platform. It aborts on a misuse, and a write arrives only once a read has followed
// it.
#include <cerrno>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <string>
#include <vector>

namespace {

struct Handle {
  unsigned long value;
};

// The mapping is an address that must never be touched, so only the library's copies get through.
constexpr std::uintptr_t kShift = std::uintptr_t{1} << 62;

struct Pinned {
  std::size_t bytes;
  bool mapped;
};

struct Session {
  std::map<unsigned long, Pinned> pinned;
  std::vector<std::pair<char*, std::string>> posted;
  long writes = 0;
};
Session& session = *new Session;

void require(bool holds, const char* rule) {
  if (holds) return;
  std::fprintf(stderr, "fake GDRCopy: BREACH: %s\n", rule);
  std::abort();
}

char* locate(Handle handle, const void* mapped, std::size_t bytes) {
  const std::uintptr_t address = reinterpret_cast<std::uintptr_t>(mapped) - kShift;
  const Pinned& range = session.pinned.at(handle.value);
  require(range.mapped && address >= handle.value && address + bytes <= handle.value + range.bytes,
          "outside the mapping");
  return reinterpret_cast<char*>(address);
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

void* gdr_open() { return &session; }

int gdr_close(void* /*session*/) {
  require(session.pinned.empty() && session.posted.empty(), "closed with buffers pinned or writes under way");
  std::printf("fake GDRCopy: %ld writes\n", session.writes);
  return 0;
}

// Like a small BAR, it has room for two.
int gdr_pin_buffer(void* /*session*/, unsigned long address, std::size_t bytes, std::uint64_t, std::uint32_t,
                   Handle* handle) {
  require(address % 65536 == 0, "not aligned to a GPU page");
  if (session.pinned.size() == 2) return ENOMEM;
  session.pinned[address] = {bytes, false};
  *handle = {address};
  return 0;
}

int gdr_unpin_buffer(void* /*session*/, Handle handle) {
  require(!session.pinned.at(handle.value).mapped, "unpinned while mapped");
  session.pinned.erase(handle.value);
  return 0;
}

int gdr_map(void* /*session*/, Handle handle, void** mapping, std::size_t bytes) {
  require(bytes == session.pinned.at(handle.value).bytes, "mapped with another size");
  session.pinned.at(handle.value).mapped = true;
  *mapping = reinterpret_cast<void*>(handle.value + kShift);
  return 0;
}

int gdr_unmap(void* /*session*/, Handle handle, void* mapping, std::size_t bytes) {
  locate(handle, mapping, bytes);
  session.pinned.at(handle.value).mapped = false;
  return 0;
}

int gdr_copy_to_mapping(Handle handle, void* mapped, const void* host, std::size_t bytes) {
  session.posted.emplace_back(locate(handle, mapped, bytes), std::string(static_cast<const char*>(host), bytes));
  ++session.writes;
  return 0;
}

int gdr_copy_from_mapping(Handle handle, void* host, const void* mapped, std::size_t bytes) {
  for (const auto& [to, data] : session.posted) data.copy(to, data.size());
  session.posted.clear();
  std::memcpy(host, locate(handle, mapped, bytes), bytes);
  return 0;
}
}
#pragma GCC visibility pop
