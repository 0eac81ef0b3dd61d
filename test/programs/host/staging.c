/* One allreduce on a team that spans nodes, made after others, for a job that counts its transfers.
 *   staging EARLIER BYTES     after three teams within a node, and EARLIER that span nodes too */
#include <shmem.h>
#include <stdlib.h>

#include "../expect.h"

static shmem_team_t copy_of(shmem_team_t parent) {
  shmem_team_t team = SHMEM_TEAM_INVALID;
  EXPECT(shmem_team_split_strided(parent, 0, 1, shmem_team_n_pes(parent), NULL, 0, &team) == 0);
  return team;
}

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  shmem_init();
  for (int i = 0; i < 3; ++i) copy_of(SHMEM_TEAM_SHARED);
  for (long i = strtol(argv[1], NULL, 10); i > 0; --i) copy_of(SHMEM_TEAM_WORLD);
  shmem_team_t team = copy_of(SHMEM_TEAM_WORLD);
  const size_t count = strtoul(argv[2], NULL, 10) / sizeof(long);
  long* values = shmem_malloc(count * sizeof(long));
  for (size_t i = 0; i < count; ++i) values[i] = (long)i;
  shmem_long_sum_reduce(team, values, values, count);
  for (size_t i = 0; i < count; ++i) EXPECT(values[i] == (long)i * shmem_n_pes());
  if (shmem_my_pe() == 0) printf("all 1 cases passed\n");
  shmem_finalize();
  return 0;
}
