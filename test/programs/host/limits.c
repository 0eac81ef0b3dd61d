/* Under a limit that a batch system might set, a job works as far as the limit lets it, and else names the limit.
 *   limits f | v | n  AMOUNT     the option of ulimit, and MiB or descriptors
 *   limits soft-n AMOUNT         the hard limit stays
 *   limits used-n AMOUNT         PE 0 opens all that it may, before PE 2 first sends it bulk data */
#define _GNU_SOURCE
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "harness.h"

static char array[24 << 20];
static long arrivals;

static void use(char* memory, size_t bytes) {
  EXPECT(memory != NULL);
  shmem_char_p(memory + bytes - 1, (char)(ME + 1), NEXT);
  shmem_barrier_all();
  EXPECT(memory[bytes - 1] == PREVIOUS + 1);
}

int main(int argc, char** argv) {
  if (argc < 3) return 2;
  const char option = argv[1][0];
  const int resource = option == 'f' ? RLIMIT_FSIZE : option == 'v' ? RLIMIT_AS : RLIMIT_NOFILE;
  struct rlimit limit;
  getrlimit(resource, &limit);
  limit.rlim_cur = strtoul(argv[2], NULL, 10) << (resource == RLIMIT_NOFILE ? 0 : 20);
  if (option != 's') limit.rlim_max = limit.rlim_cur;
  EXPECT(setrlimit(resource, &limit) == 0);

  shmem_init();
  if (option == 'u') {
    shmem_barrier_all();
    while (ME == 0 && dup(STDERR_FILENO) >= 0) {
    }
    if (ME == 2) usleep(300000);
    if (ME == 2) shmem_putmem(array, array, 1 << 20, 0);
    shmem_barrier_all();
  }
  use(array, sizeof(array));
  use(shmem_malloc(40 << 20), 40 << 20);
  use(shmem_align(4 << 20, 100), 100);
  for (int pe = 0; pe < PES; ++pe) shmem_long_atomic_inc(&arrivals, pe);
  shmem_long_wait_until(&arrivals, SHMEM_CMP_EQ, PES);
  if (option == 'v') {
    EXPECT(shmem_malloc(limit.rlim_cur / 2) == NULL && shmem_align(1 << 30, 8) == NULL);
    void* own = malloc(limit.rlim_cur / 4);
    EXPECT(own != NULL);
    free(own);
  }
  int status = -1;
  const pid_t child = fork();
  if (child == 0) _exit(array[sizeof(array) - 1]++ == PREVIOUS + 1 ? 0 : 1);
  EXPECT(waitpid(child, &status, 0) == child && status == 0 && array[sizeof(array) - 1] == PREVIOUS + 1);
  if (ME == 0) puts("it works under the limit");
  shmem_finalize();
  return 0;
}
