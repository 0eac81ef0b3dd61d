/* Makes one small call 20 times, for a job that counts the network operations of each PE.
 *   scaling CALL LONGS */
#include <shmemx.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { kCalls = 20, kRoom = 1 << 15 };

static long source[kRoom], dest[kRoom], work[kRoom], sync_words[SHMEM_SYNC_SIZE], lock;

/* Returns whether it knows the name. */
static int make_call(const char* name, size_t count) {
  shmem_team_t world = SHMEM_TEAM_WORLD;
  const int pes = shmem_n_pes();
  if (strcmp(name, "reduce") == 0) return shmem_long_sum_reduce(world, dest, source, count) == 0;
  if (strcmp(name, "inscan") == 0) return shmem_long_sum_inscan(world, dest, source, count) == 0;
  if (strcmp(name, "exscan") == 0) return shmem_long_sum_exscan(world, dest, source, count) == 0;
  if (strcmp(name, "collect") == 0) return shmem_long_collect(world, dest, source, count) == 0;
  if (strcmp(name, "fcollect") == 0) return shmem_long_fcollect(world, dest, source, count) == 0;
  if (strcmp(name, "broadcast") == 0) return shmem_long_broadcast(world, dest, source, count, pes / 2) == 0;
  if (strcmp(name, "reduce-scatter") == 0) return shmemx_long_sum_reducescatter(world, dest, source, count) == 0;
  if (strcmp(name, "set-reduce") == 0) {
    shmem_long_sum_to_all(dest, source, (int)count, 0, 0, pes, work, sync_words);
  } else if (strcmp(name, "set-collect") == 0) {
    shmem_collect64(dest, source, count, 0, 0, pes, sync_words);
  } else if (strcmp(name, "lock") == 0) {
    shmem_set_lock(&lock);
    shmem_clear_lock(&lock);
  } else {
    return 0;
  }
  return 1;
}

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  shmem_init();
  for (int i = 0; i < kCalls; ++i) {
    if (!make_call(argv[1], strtoul(argv[2], NULL, 10))) shmem_global_exit(2);
  }
  if (shmem_my_pe() == 0) printf("made %d calls\n", kCalls);
  shmem_finalize();
  return 0;
}
