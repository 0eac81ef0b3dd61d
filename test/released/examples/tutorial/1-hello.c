/* Each PE writes its number into the next one's memory. */
#include <shmem.h>
#include <stdio.h>

int main(void) {
  shmem_init();
  const int me = shmem_my_pe(), pes = shmem_n_pes();
  int* word = shmem_malloc(sizeof(int));

  shmem_int_p(word, me, (me + 1) % pes);
  shmem_barrier_all();
  printf("PE %d of %d has heard from PE %d\n", me, pes, *word);

  shmem_finalize();
  return 0;
}
