/* Passes a word round the ring under any launcher. Each argument is a further thing to do:
 *   again   start a second time after finalize
 *   grow    make the heap grow, which takes rounds of the bootstrap
 *   exit    the last PE calls shmem_global_exit(7)
 *   die     the last PE is killed
 *   hold    PE 0 prints "holding", and waits for a line of input before finalize */
#include <shmem.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "../expect.h"

static int asked(char** argv, const char* deed) {
  while (*++argv != NULL) {
    if (strcmp(*argv, deed) == 0) return 1;
  }
  return 0;
}

int main(int argc, char** argv) {
  (void)argc;
  for (int run = 1; run <= 1 + asked(argv, "again"); ++run) {
    shmem_init();
    const int me = shmem_my_pe(), pes = shmem_n_pes();
    int* word = shmem_malloc(asked(argv, "grow") ? (size_t)64 << 20 : sizeof(int));
    shmem_int_p(word, me + run, (me + 1) % pes);
    shmem_barrier_all();
    EXPECT(*word == (me + pes - 1) % pes + run);
    if (me == pes - 1 && asked(argv, "exit")) shmem_global_exit(7);
    if (me == pes - 1 && asked(argv, "die")) raise(SIGKILL);
    if (me == 0 && asked(argv, "hold")) {
      puts("holding");
      fflush(stdout);
      getchar();
    }
    shmem_barrier_all();
    if (me == 0) printf("run %d: a ring of %d\n", run, pes);
    fflush(stdout);
    shmem_finalize();
  }
  return 0;
}
