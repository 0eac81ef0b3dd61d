// What the fakes of the GPUs' runtimes share: rules that abort, settings, and address ranges.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <map>
#include <string_view>

namespace fake {

inline void require(bool holds, const char* rule) {
  if (holds) return;
  std::fprintf(stderr, "fake GPU: BREACH: %s\n", rule);
  std::abort();
}

inline std::string_view setting(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

class Ranges {
 public:
  void add(const void* start, std::size_t bytes, const char* overlap) {
    require(!hold(start, 1) && !any_within(start, bytes), overlap);
    sizes_[static_cast<const char*>(start)] = bytes;
  }
  std::size_t remove(const void* start) {
    const auto range = sizes_.extract(static_cast<const char*>(start));
    return range ? range.mapped() : 0;
  }
  // The start and the size of the one that has that byte, or null and 0.
  std::pair<const char*, std::size_t> around(const void* byte) const {
    auto range = sizes_.upper_bound(static_cast<const char*>(byte));
    if (range == sizes_.begin()) return {};
    --range;
    if (range->first + range->second <= byte) return {};
    return *range;
  }
  // Neighbouring ranges count as one.
  bool hold(const void* start, std::size_t bytes) const {
    for (const char *at = static_cast<const char*>(start), *end = at + bytes; at < end;) {
      const auto [first, size] = around(at);
      if (size == 0) return false;
      at = first + size;
    }
    return true;
  }
  bool any_within(const void* start, std::size_t bytes) const {
    const auto range = sizes_.lower_bound(static_cast<const char*>(start));
    return range != sizes_.end() && range->first < static_cast<const char*>(start) + bytes;
  }
  bool empty() const { return sizes_.empty(); }

 private:
  std::map<const char*, std::size_t> sizes_;
};

}  // namespace fake
