// Starts from unique ids with no launcher: this process makes the ids and forks the PEs. It prints how they ended.
//   by_id SCENE PES
#include <csignal>
#include <string>

#include "forked.hpp"
#include "ring.hpp"

using namespace test;

namespace {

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
  nvshmemx_uniqueid_t ids[] = {make_id(), make_id()};
  return play(scene, ids, fork_pes(size + (scene == "stranger" ? 1 : 0)), size) ? 0 : 3;
}
