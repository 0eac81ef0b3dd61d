/* A program with no kernels of kshmem's gives host calls a buffer in GPU memory, before there is a GPU heap. */
#include <dlfcn.h>

#include "harness.h"

enum { kWords = 700000 };
static long sent[kWords], seen[kWords], target[kWords], counter;

/* CUDA's driver takes pointers and integers alike in registers. */
static void driver(const char* name, void* first, void* second, size_t third) {
  void* library = dlopen("libcuda.so.1", RTLD_NOW);
  EXPECT(library != NULL);
  int (*call)(void*, void*, size_t) = NULL;
  *(void**)&call = dlsym(library, name);
  EXPECT(call != NULL && call(first, second, third) == 0);
}

TEST(puts_gets_and_fetches_reach_it) {
  void* context = NULL;
  long* buffer = NULL;
  driver("cuInit", NULL, NULL, 0);
  driver("cuDevicePrimaryCtxRetain", (void*)&context, NULL, 0);
  driver("cuCtxSetCurrent", context, NULL, 0);
  driver("cuMemAlloc_v2", (void*)&buffer, (void*)sizeof(sent), 0);
  for (long i = 0; i < kWords; ++i) sent[i] = i * PES + ME;
  driver("cuMemcpy", buffer, sent, sizeof(sent));
  driver("cuCtxSynchronize", NULL, NULL, 0);
  counter = 40 + ME;
  shmem_long_put(target, buffer, kWords, NEXT);
  shmem_barrier_all();
  for (long i = 0; i < kWords; ++i) EXPECT(target[i] == i * PES + PREVIOUS);

  shmem_long_get(buffer, sent, kWords, NEXT);
  shmem_long_iget(buffer, sent, 2, 1, 2, NEXT);
  shmem_long_atomic_fetch_nbi(buffer + 1, &counter, NEXT);
  shmem_quiet();
  driver("cuMemcpy", seen, buffer, sizeof(seen));
  EXPECT(seen[0] == NEXT && seen[1] == 40 + NEXT && seen[2] == PES + NEXT);
  for (long i = 3; i < kWords; ++i) EXPECT(seen[i] == i * PES + NEXT);
}

int main(int argc, char** argv) {
  shmem_init();
  test_run_cases(argc, argv);
  shmem_finalize();
  return 0;
}
