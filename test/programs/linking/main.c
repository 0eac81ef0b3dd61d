/* A C program with no kernels of its own. One library is linked in, and the other is loaded after init. */
#include <dlfcn.h>
#include <shmemx.h>
#include <stdio.h>

void first_part(int* word, int value);

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  shmem_init();
  int* word = shmemx_calloc_gpu(1, sizeof(int));
  first_part(word, 1);

  void* library = dlopen(argv[1], RTLD_NOW);
  void (*second_part)(int*, int) = NULL;
  if (library != NULL) *(void**)&second_part = dlsym(library, "second_part");
  if (second_part == NULL) {
    fprintf(stderr, "%s\n", dlerror());
    return 1;
  }
  second_part(word, 10);
  dlclose(library);

  /* Growing the heap writes every loaded library's state again. */
  shmem_free(shmemx_malloc_gpu((size_t)64 << 20));
  first_part(word, 100);
  shmem_barrier_all();
  const int sum = shmem_int_g(word, shmem_my_pe());
  if (shmem_my_pe() == 0) printf("the sum is %d\n", sum);
  shmem_finalize();
  return sum == 111 ? 0 : 1;
}
