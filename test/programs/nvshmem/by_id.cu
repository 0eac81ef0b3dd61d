// Starts from unique ids with no launcher: this process makes the ids and forks the PEs. It prints how they ended.
//   by_id SCENE PES
#include <sys/wait.h>
#include <unistd.h>

#include <map>
#include <string>

#include "ring.hpp"

namespace {

void join(nvshmemx_uniqueid_t id, int rank, int size) {
  nvshmemx_init_attr_t attr;
  std::memset(&attr, 0x5a, sizeof(attr));  // programs leave it uninitialized
  nvshmemx_set_attr_uniqueid_args(rank, size, &id, &attr);
  nvshmemx_init_attr(NVSHMEMX_INIT_WITH_UNIQUEID, &attr);
}

bool play(const std::string& scene, nvshmemx_uniqueid_t* ids, int rank, int size) {
  if (scene == "early") nvshmem_malloc(1);
  if (scene == "stranger" && rank == size) {
    ids[0].internal[12] ^= 1;
    join(ids[0], 0, size);
  }
  if (scene == "stranger") usleep(300000);
  join(ids[0], scene == "twins" ? 0 : rank, scene == "sizes" && rank == 1 ? size + 1 : size);
  if (scene == "killed" && rank == size - 1) raise(SIGKILL);
  if (scene == "exit" && rank == size - 1) nvshmem_global_exit(7);
  bool right = ring_works(rank, size);
  nvshmem_finalize();
  right = right && nvshmemx_init_status() == NVSHMEM_STATUS_NOT_INITIALIZED;
  if (scene != "again" || rank == 0) return right;
  // One PE fewer, the other way round, and twice with one id.
  for (int turn = 0; turn < 2; ++turn) {
    join(ids[1], size - 1 - rank, size - 1);
    right = ring_works(size - 1 - rank, size - 1) && right;
    nvshmem_finalize();
  }
  return right;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  const std::string scene = argv[1];
  const int size = std::stoi(argv[2]);
  unsetenv("PMIX_NAMESPACE");
  setenv("KSHMEM_ID_INTERFACE", "=lo", 1);
  nvshmemx_uniqueid_t ids[2];
  for (nvshmemx_uniqueid_t& id : ids) nvshmemx_get_uniqueid(&id);
  for (int rank = 0; rank < size + (scene == "stranger" ? 1 : 0); ++rank) {
    if (fork() != 0) continue;
    alarm(60);
    return play(scene, ids, rank, size) ? 0 : 3;
  }
  std::map<int, int> endings;
  for (int status = 0; wait(&status) > 0;) ++endings[WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status)];
  std::printf("endings:");
  for (const auto& [status, count] : endings) std::printf(" %d x %d", count, status);
  std::printf(".\n");
  return 0;
}
