// Where a PE is among the hosts that hosts.cpp pretends.
#pragma once

#include <string>

#include "ranges.hpp"

namespace fake {

inline int number(const char* name, int fallback) {
  return setting(name).empty() ? fallback : std::stoi(std::string(setting(name)));
}

// -1 in the launcher.
inline int rank() { return number("PMIX_RANK", number("PMI_RANK", -1)); }
inline int host_size() { return number("FAKE_HOST_SIZE", 1 << 20); }
inline bool in_container() { return setting("FAKE_HOST_KIND") == "container"; }
inline int host() { return rank() / host_size(); }
inline int machine() { return in_container() ? 0 : host(); }
inline int rank_on_machine() { return rank() < 0 ? 0 : in_container() ? rank() : rank() % host_size(); }

}  // namespace fake
