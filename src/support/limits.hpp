// The limits that a shell or a batch system sets on a process.
#pragma once

#include <sys/resource.h>

#include <cstdint>
#include <optional>

namespace kshmem {

// Nothing if there is none.
inline std::optional<std::uint64_t> soft_limit(int resource) {
  rlimit limit{};
  if (getrlimit(resource, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return std::nullopt;
  return limit.rlim_cur;
}

// As far towards `wanted` as the hard limit lets it go. It is never lowered.
inline void raise_soft_limit(int resource, std::uint64_t wanted) {
  rlimit limit{};
  if (getrlimit(resource, &limit) != 0 || limit.rlim_cur >= wanted) return;
  limit.rlim_cur = wanted < limit.rlim_max ? wanted : limit.rlim_max;
  setrlimit(resource, &limit);
}

}  // namespace kshmem
