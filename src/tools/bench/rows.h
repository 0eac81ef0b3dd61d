/* How the benchmarks in C time a row and print it. */
#ifndef KSHMEM_BENCH_ROWS_H
#define KSHMEM_BENCH_ROWS_H

#define _POSIX_C_SOURCE 200809L
#include <pthread.h>
#include <shmem.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

struct Row {
  const char *name, *unit;
  double amount; /* of a round, in the unit's numerator; 0 for a time */
  size_t words;  /* that the target must then hold */
  void (*run)(long rounds);
};

static inline double seconds_on(clockid_t clock) {
  struct timespec time;
  clock_gettime(clock, &time);
  return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static inline double now(void) { return seconds_on(CLOCK_MONOTONIC); }

static inline void require_right_data(const struct Row* row, int right) {
  if (right) return;
  fprintf(stderr, "%s: WRONG DATA\n", row->name);
  shmem_global_exit(1);
}

static inline int ascending(const void* a, const void* b) {
  return (*(const double*)a > *(const double*)b) - (*(const double*)a < *(const double*)b);
}

/* `time_row` must return the same on every PE. */
static inline void measure(const struct Row* row, double (*time_row)(const struct Row* row, long rounds)) {
  long rounds = 1;
  time_row(row, rounds);
  while (time_row(row, rounds) < 0.02) rounds *= 4;
  double values[5];
  for (int i = 0; i < 5; ++i) {
    const double each = time_row(row, rounds) / (double)rounds;
    values[i] = row->amount == 0 ? each * 1e6 : row->amount / each;
  }
  qsort(values, 5, sizeof(double), ascending);
  if (shmem_my_pe() == 0)
    printf("%-44s %10.3f %-5s (%.3f to %.3f)\n", row->name, values[2], row->unit, values[0], values[4]);
}

#endif
