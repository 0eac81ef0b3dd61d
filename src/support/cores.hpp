// The cores that a thread may run on.
#pragma once

#include <sched.h>

#include <thread>

namespace kshmem {

inline int usable_cores() {
  cpu_set_t allowed;
  return sched_getaffinity(0, sizeof(allowed), &allowed) == 0 ? CPU_COUNT(&allowed)
                                                              : static_cast<int>(std::thread::hardware_concurrency());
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
