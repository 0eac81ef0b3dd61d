/* Once a file exists, PE 0 finalizes, and a long message goes from PE 1 to the last PE. That one signals all others.
 *   relay FILE */
#define _GNU_SOURCE
#include <unistd.h>

#include "harness.h"

static char message[6000];
static uint64_t arrived;

int main(int argc, char** argv) {
  if (argc < 2) return 2;
  shmem_init();
  shmem_barrier_all();
  if (ME == 0) puts("ready");
  fflush(stdout);
  while (access(argv[1], F_OK) != 0) usleep(10000);
  if (ME == 1) shmem_putmem_signal_nbi(message, message, sizeof(message), &arrived, 1, SHMEM_SIGNAL_SET, PES - 1);
  if (ME != 0) shmem_signal_wait_until(&arrived, SHMEM_CMP_EQ, 1);
  for (int pe = 1; ME == PES - 1 && pe < ME; ++pe) shmem_signal_set(&arrived, 1, pe);
  if (ME != 0) puts("it has arrived");
  shmem_finalize();
  return 0;
}
