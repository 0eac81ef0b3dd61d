/* The named cases of a test program, in C and C++. */
#ifndef KSHMEM_TEST_CASES_H
#define KSHMEM_TEST_CASES_H

#include <shmem.h>
#include <string.h>

#include "expect.h"

enum { kMostCases = 256 };

/* Indexed by their order in the file, since constructors run in an order of the compiler's choice. */
static struct {
  const char* name;
  void (*body)(void);
} test_cases[kMostCases];

#define TEST(function)                                                  \
  static void function(void);                                           \
  __attribute__((constructor)) static void function##_is_listed(void) { \
    const int index = __COUNTER__;                                      \
    EXPECT(index < kMostCases);                                         \
    test_cases[index].name = #function;                                 \
    test_cases[index].body = function;                                  \
  }                                                                     \
  static void function(void)

/* Collective. Runs the cases that the arguments name, or all. */
static inline void test_run_cases(int argc, char** argv) {
  int count = 0;
  for (int index = 0; index < kMostCases; ++index) {
    const char* name = test_cases[index].name;
    if (!name) continue;
    int wanted = argc == 1;
    for (int i = 1; i < argc; ++i) wanted = wanted || strcmp(argv[i], name) == 0;
    if (!wanted) continue;
    snprintf(test_note, sizeof(test_note), "%s", name);
    test_cases[index].body();
    shmem_barrier_all();
    if (shmem_my_pe() == 0) printf("ok %s\n", name);
    fflush(stdout);
    ++count;
  }
  EXPECT(argc == 1 || count == argc - 1);
  if (shmem_my_pe() == 0) printf("all %d cases passed\n", count);
}

#endif
