/* The assertions of every test program, in C and C++. Include it after shmem.h, if the program uses that. */
#ifndef KSHMEM_TEST_EXPECT_H
#define KSHMEM_TEST_EXPECT_H

#include <stdio.h>
#include <stdlib.h>

/* Printed with a failure, to tell which case and which turn of a loop it was. */
static char test_note[256];

__attribute__((noreturn)) static inline void test_fail(const char* claim, const char* file, int line) {
  fflush(stdout);
#ifdef SHMEM_MAJOR_VERSION
  int initialized = 0;
  shmem_query_initialized(&initialized);
  if (initialized) {
    fprintf(stderr, "FAILED on PE %d: %s:%d: %s [%s]\n", shmem_my_pe(), file, line, claim, test_note);
    shmem_global_exit(1);
  }
#endif
  fprintf(stderr, "FAILED: %s:%d: %s [%s]\n", file, line, claim, test_note);
  _Exit(1);
}

/* On the host. A failure ends the job with status 1. */
#define EXPECT(...) ((__VA_ARGS__) ? (void)0 : test_fail(#__VA_ARGS__, __FILE__, __LINE__))

/* In a kernel too, whose output would be lost if it ended the job. The int at `line` keeps the first line that fails.
 */
#define CLAIM(line, ...) ((__VA_ARGS__) || *(line) != 0 ? (void)0 : (void)(*(line) = __LINE__))

/* On the host, with the test::Verdict whose line() the claims were given. */
#define EXPECT_CLAIMS(verdict) test_expect_no_line((verdict).failed_line(), __FILE__)

static inline void test_expect_no_line(int line, const char* file) {
  if (line != 0) test_fail("the claim on this line", file, line);
}

#endif
