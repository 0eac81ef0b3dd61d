// The last PE makes another collective call than the others, from the host, a stream or a kernel.
//   discord WHERE WHAT
#include "harness.hpp"
#include "trouble.hpp"

using namespace test;

namespace {

SCOPED(barrier_all);
SCOPED(broadcastmem);

void allocate(const std::string& what, bool odd) {
  void* blocks[] = {shmem_malloc(64), shmem_malloc(64)};
  if (what == "size") shmem_malloc(odd ? 200 : 100);
  if (what == "growth") shmemx_malloc_gpu(odd ? 100 << 20 : 100);
  if (what == "heap") (odd ? shmemx_malloc_gpu : shmem_malloc)(100);
  if (what == "block") shmem_free(blocks[odd ? 1 : 0]);
  if (what == "twice") shmem_free(blocks[0]);
  if (what == "twice" && odd) shmem_free(blocks[0]);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  const std::string where = argv[1], what = argv[2];
  const Scope scope = where == "host" ? kHost : where == "stream" ? kStream : kBlock;
  shmem_init();
  const bool odd = me() == pes() - 1;
  auto* data = static_cast<char*>((scope == kHost ? shmem_malloc : shmemx_malloc_gpu)(2 << 20));
  auto* sync = static_cast<long*>(shmem_calloc(SHMEM_SYNC_SIZE, sizeof(long)));
  shmem_team_t twin = SHMEM_TEAM_INVALID;
  shmem_team_split_strided(SHMEM_TEAM_WORLD, 0, 1, pes(), nullptr, 0, &twin);
  const auto broadcast = [&](size_t bytes, int root = 0, shmem_team_t team = SHMEM_TEAM_WORLD) {
    call<broadcastmem>(scope, team, data, data, bytes, root);
  };
  if (odd) trouble_begins();
  allocate(what, odd);
  if (what == "call") odd ? call<barrier_all>(scope) : broadcast(8);
  if (what == "root") broadcast(4096, odd ? 1 : 0);
  if (what == "count") broadcast(odd ? 12 : 8);
  if (what == "large-count") broadcast(odd ? 2 << 20 : 1 << 20);
  if (what == "team") broadcast(8, 0, odd ? twin : SHMEM_TEAM_WORLD);
  if (what == "set") shmem_broadcast32(data, data, odd ? 3 : 2, 0, 0, 0, pes(), sync);
  if (what == "skip" && !odd) call<barrier_all>(scope);
  shmemx::synchronize();
  shmem_finalize();
  std::printf("nothing was noticed\n");
  return 0;
}
