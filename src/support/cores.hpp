// The cores that a thread may run on.
#pragma once

#include <sched.h>

#include <algorithm>
#include <string>
#include <thread>
#include <vector>

namespace kshmem {

// A digit for each core of the machine, which is 1 if this thread may use it.
inline std::string usable_cores() {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof(allowed), &allowed) != 0)
    return std::string(std::thread::hardware_concurrency(), '1');
  std::string cores;
  for (int core = 0, left = CPU_COUNT(&allowed); left > 0; ++core) {
    cores += CPU_ISSET(core, &allowed) ? '1' : '0';
    left -= CPU_ISSET(core, &allowed) ? 1 : 0;
  }
  return cores;
}

// How many cores a process has to itself, if each core is shared evenly among those of `all` that may use it.
inline int share_of_cores(const std::string& mine, const std::vector<std::string>& all) {
  double share = 1e-6;  // against rounding
  for (std::size_t core = mine.find('1'); core != std::string::npos; core = mine.find('1', core + 1)) {
    const auto users = std::ranges::count_if(all, [&](const std::string& one) { return one.find('1', core) == core; });
    share += 1.0 / static_cast<double>(users);
  }
  return static_cast<int>(share);
}

// Moves the calling thread to the n-th last of its cores, and leaves it free to move on.
inline void visit_core(int n) {
  cpu_set_t allowed, one;
  if (sched_getaffinity(0, sizeof(allowed), &allowed) != 0) return;
  n %= CPU_COUNT(&allowed);
  int core = CPU_SETSIZE - 1;
  while (!CPU_ISSET(core, &allowed) || n-- > 0) --core;
  CPU_ZERO(&one);
  CPU_SET(core, &one);
  if (sched_setaffinity(0, sizeof(one), &one) == 0) sched_setaffinity(0, sizeof(allowed), &allowed);
}

}  // namespace kshmem
