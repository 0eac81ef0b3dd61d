/* What the C11 test programs share. */
#ifndef KSHMEM_TEST_HARNESS_H
#define KSHMEM_TEST_HARNESS_H

#include <shmem.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static inline _Noreturn void fail(const char* claim, const char* file, int line) {
  fprintf(stderr, "FAILED: %s:%d: %s\n", file, line, claim);
  exit(1);
}
#define EXPECT(...) ((__VA_ARGS__) ? (void)0 : fail(#__VA_ARGS__, __FILE__, __LINE__))

#define ME shmem_my_pe()
#define PES shmem_n_pes()
#define NEXT ((ME + 1) % PES)
#define PREVIOUS ((ME + PES - 1) % PES)

static int cases_passed;

#define RUN(name)                          \
  do {                                     \
    name();                                \
    shmem_barrier_all();                   \
    if (ME == 0) printf("ok %s\n", #name); \
    ++cases_passed;                        \
  } while (0)

static inline int finish(void) {
  if (ME == 0) printf("all %d cases passed\n", cases_passed);
  shmem_finalize();
  return 0;
}

#endif
