/* What the server and its clients agree on. Every PE allocates the same, so that the regions are symmetric. */
#ifndef OFFLOAD_MATRICES_H
#define OFFLOAD_MATRICES_H

#include <shmemx.h>
#include <stdio.h>
#include <stdlib.h>

enum { kServer = 0, kInFlight = 2 };

/* Each call's region holds three square matrices of floats, by rows: the two factors, and then their product. */
typedef struct {
  float* regions;
  size_t side, cells;
} Matrices;

static inline float* region_of(Matrices all, int pe, int turn) {
  return all.regions + ((size_t)(pe - 1) * kInFlight + (size_t)turn) * 3 * all.cells;
}

static inline long argument(int argc, char** argv, int index, long fallback, long most) {
  if (index >= argc) return fallback;
  char* end = argv[index];
  const long value = strtol(argv[index], &end, 10);
  if (*end == '\0' && value >= 1 && value <= most) return value;
  fprintf(stderr, "\"%s\" is not a whole number from 1 to %ld\n", argv[index], most);
  exit(2);
}

/* Collective. */
static inline Matrices allocate_matrices(int argc, char** argv) {
  if (shmem_n_pes() < 2) {
    fprintf(stderr, "usage: oshrun -n 1 server [SIDE] : -n CLIENTS --no-gpu client [SIDE [PRODUCTS]]\n");
    exit(2);
  }
  Matrices all;
  all.side = (size_t)argument(argc, argv, 1, 512, 16384);
  all.cells = all.side * all.side;
  all.regions = (float*)shmemx_malloc_gpu((size_t)(shmem_n_pes() - 1) * kInFlight * 3 * all.cells * sizeof(float));
  if (!all.regions) exit(1); /* the library has said why */
  return all;
}

#endif
