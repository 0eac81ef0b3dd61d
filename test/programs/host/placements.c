/* Large collectives on teams that lie on the nodes in any order and any numbers.
 *   placements PE...     makes a team of these PEs, in this order */
#include <nvshmem_host.h>
#include <shmemx.h>
#include <stdlib.h>

#include "../expect.h"

/* Enough for several rounds through a team's staging memory, and a multiple of nothing. */
enum { kCount = 700001 };

static shmem_team_t team;
static int rank, size;
static int *source, *dest;

static int value_of(int member, size_t index) { return (int)((index * 31 + (size_t)member * 977) % 1009); }

static int sum_of(int members, size_t index) {
  int sum = 0;
  for (int member = 0; member < members; ++member) sum += value_of(member, index);
  return sum;
}

/* Returns where the call is to leave its result. */
static int* prepare(size_t count, int in_place) {
  for (size_t i = 0; i < count; ++i) source[i] = value_of(rank, i);
  return in_place ? source : dest;
}

static void check_calls(size_t count, int in_place) {
  const size_t part = count / (size_t)size;
  int* result = prepare(count, in_place);
  shmem_int_sum_reduce(team, result, source, count);
  for (size_t i = 0; i < count; ++i) EXPECT(result[i] == sum_of(size, i));

  shmemx_int_sum_reducescatter(team, prepare(count, in_place), source, part);
  for (size_t i = 0; i < part; ++i) EXPECT(result[i] == sum_of(size, (size_t)rank * part + i));

  shmem_int_fcollect(team, prepare(part, in_place), source, part);
  for (size_t i = 0; i < part * (size_t)size; ++i) EXPECT(result[i] == value_of((int)(i / part), i % part));

  shmem_int_alltoall(team, prepare(count, in_place), source, part);
  for (size_t i = 0; i < part * (size_t)size; ++i)
    EXPECT(result[i] == value_of((int)(i / part), (size_t)rank * part + i % part));

  shmem_int_sum_exscan(team, prepare(count, in_place), source, count);
  for (size_t i = 0; i < count; ++i) EXPECT(result[i] == sum_of(rank, i));

  for (int root = in_place; root < size; root += 2) {
    shmem_int_broadcast(team, prepare(count, in_place), source, count, root);
    for (size_t i = 0; i < count; ++i) EXPECT(result[i] == value_of(root, i));
  }
}

static void join_team(int argc, char** argv) {
  static nvshmem_team_config_t config = NVSHMEM_TEAM_CONFIG_INITIALIZER;
  if (shmem_my_pe() == 0) EXPECT(nvshmemx_team_get_uniqueid(&config.uniqueid) == 0);
  shmem_barrier_all();
  config.uniqueid = shmem_uint64_g(&config.uniqueid, 0);
  size = argc - 1;
  for (rank = size - 1; rank >= 0 && strtol(argv[rank + 1], NULL, 10) != shmem_my_pe();) --rank;
  if (rank < 0) return;
  nvshmem_team_t index = NVSHMEM_TEAM_INVALID;
  EXPECT(nvshmemx_team_init(&index, &config, NVSHMEM_TEAM_CONFIG_MASK_UNIQUEID, size, rank) == 0);
  team = (shmem_team_t)(uintptr_t)(index + 1);
}

int main(int argc, char** argv) {
  shmem_init();
  source = shmem_malloc(kCount * sizeof(int));
  dest = shmem_malloc(kCount * sizeof(int));
  join_team(argc, argv);
  if (rank >= 0 && getenv("ONE_ALLREDUCE") != NULL) {
    shmem_int_sum_reduce(team, dest, source, 500000);
  } else if (rank >= 0 && getenv("ONE_BROADCAST") != NULL) {
    shmem_int_broadcast(team, dest, source, 500000, 1);
  } else if (rank >= 0) {
    for (int in_place = 0; in_place < 2; ++in_place) {
      check_calls(kCount, in_place);
      check_calls(5003, in_place);
    }
  }
  shmem_barrier_all();
  if (shmem_my_pe() == 0) printf("all 1 cases passed\n");
  shmem_finalize();
  return 0;
}
