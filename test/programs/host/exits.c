/* Ways to leave a job. The program's handlers and destructors are registered before init.
 *   exits handler | destructor | never | failing | all-failing
 *   exits global FOLDER STATUS      the last PE calls shmem_global_exit, while each has output in its buffers */
#define _GNU_SOURCE
#include <unistd.h>

#include "harness.h"

static const char* how = "";
static long* block;
static long sum;

static int is(const char* name) { return strcmp(how, name) == 0; }

static void exchange(const char* where) {
  shmem_long_p(block, ME + 1, NEXT);
  shmem_barrier_all();
  shmem_long_sum_reduce(SHMEM_TEAM_WORLD, &sum, block, 1);
  EXPECT(*block == PREVIOUS + 1 && sum == PES * (PES + 1) / 2);
  if (ME == 0) printf("the %s has made its calls\n", where);
  fflush(stdout);
  shmem_barrier_all();
}

static void handler(int status, void* unused) {
  (void)status, (void)unused;
  if (is("global")) {
    shmem_barrier_all();
    shmem_free(block);
    puts("the handler has run");
  } else {
    exchange("handler");
  }
  if (is("handler") || is("all-failing") || is("global")) shmem_finalize();
}

__attribute__((constructor)) static void before_main(void) { on_exit(handler, NULL); }

__attribute__((destructor)) static void after_main(void) {
  if (!is("destructor") && !is("never")) return;
  exchange("destructor");
  shmem_free(block);
  if (is("destructor")) shmem_finalize();
}

/* Of the others, some wait in the library and some do not. */
static void exit_globally(const char* folder, int status) {
  static char buffer[4096], name[4096];
  setvbuf(stdout, buffer, _IOFBF, sizeof(buffer));
  snprintf(name, sizeof(name), "%s/%d", folder, ME);
  FILE* file = fopen(name, "we");
  EXPECT(file != NULL);
  fputs("saved\n", file);
  printf("PE %d has spoken\n", ME);
  shmem_barrier_all();
  if (ME == PES - 1) shmem_global_exit(status);
  if (ME % 2 == 0) shmem_barrier_all();
  if (ME % 2 == 0) abort();
  for (;;) pause();
}

int main(int argc, char** argv) {
  if (argc < 2) return 2;
  shmem_init();
  block = shmem_calloc(1, sizeof(long));
  how = argv[1];
  if (is("global")) exit_globally(argv[2], (int)strtol(argv[3], NULL, 10));
  while (is("failing") && ME != 0) pause();
  return is("failing") || is("all-failing") ? 6 : 0;
}
