// Starts PEs with no launcher, as children of this process, which then prints how they ended.
#pragma once

#include <nvshmem.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>

namespace test {

inline nvshmemx_uniqueid_t make_id() {
  unsetenv("PMIX_NAMESPACE");
  setenv("KSHMEM_ID_INTERFACE", "=lo", 1);
  nvshmemx_uniqueid_t id;
  nvshmemx_get_uniqueid(&id);
  return id;
}

inline void join(nvshmemx_uniqueid_t id, int rank, int size) {
  nvshmemx_init_attr_t attr;
  std::memset(&attr, 0x5a, sizeof(attr));  // programs leave it uninitialized
  nvshmemx_set_attr_uniqueid_args(rank, size, &id, &attr);
  nvshmemx_init_attr(NVSHMEMX_INIT_WITH_UNIQUEID, &attr);
}

// Returns in each child, with its rank.
inline int fork_pes(int count) {
  for (int rank = 0; rank < count; ++rank) {
    if (fork() != 0) continue;
    alarm(60);
    return rank;
  }
  std::map<int, int> endings;
  for (int status = 0; wait(&status) > 0;) ++endings[WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status)];
  std::printf("endings:");
  for (const auto& [status, times] : endings) std::printf(" %d x %d", times, status);
  std::printf(".\n");
  std::exit(0);
}

}  // namespace test
