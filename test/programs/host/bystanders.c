/* PE 1 waits for a word that nobody sets, and begins to do so after the others have come to a collective.
 *   bystanders world | teams     with the latter, PE 0 is in no team with PE 1, and waits for PE 2, which is */
#define _GNU_SOURCE
#include <unistd.h>

#include "harness.h"

int main(int argc, char** argv) {
  static int word = 41;
  shmem_team_t even, last;
  shmem_init();
  shmem_team_split_strided(SHMEM_TEAM_WORLD, 0, 2, 2, NULL, 0, &even);
  shmem_team_split_strided(SHMEM_TEAM_WORLD, 1, 1, 2, NULL, 0, &last);
  if (ME == 1) {
    usleep(1400000);
    shmem_int_wait_until(&word, SHMEM_CMP_GT, 99);
  }
  if (argc > 1 && strcmp(argv[1], "teams") == 0) {
    if (ME == 2) usleep(1200000);
    shmem_team_sync(ME == 0 ? even : last);
  }
  shmem_barrier_all();
  return 0;
}
