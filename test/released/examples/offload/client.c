/* A PE with no GPU has matrices multiplied on another PE's, two at a time, and checks each product.
 *   oshrun -n 1 server [SIDE] : -n CLIENTS --no-gpu client [SIDE [PRODUCTS]] */
#include "matrices.h"

/* Small whole numbers, so that every sum is exact. */
static float entry(long product, size_t index) {
  const uint32_t x =
      ((uint32_t)index + 0x9e3779b9U * (uint32_t)(product * shmem_n_pes() + shmem_my_pe())) * 0x85ebca6bU;
  return (float)((x ^ x >> 15) * 0xc2b2ae35U >> 28) - 8;
}

static void apply(const float* matrix, const double* vector, double* result, size_t side) {
  for (size_t row = 0; row < side; ++row) {
    result[row] = 0;
    for (size_t column = 0; column < side; ++column) result[row] += matrix[row * side + column] * vector[column];
  }
}

/* Freivalds' test: the product must do to a vector with no zeros what its factors do in turn. */
static int is_right(Matrices all, const float* region, double* scratch) {
  double *vector = scratch, *halfway = vector + all.side, *wanted = halfway + all.side, *found = wanted + all.side;
  for (size_t i = 0; i < all.side; ++i) vector[i] = (double)(1 + i * 2654435761U % 1021);
  apply(region + all.cells, vector, halfway, all.side);
  apply(region, halfway, wanted, all.side);
  apply(region + 2 * all.cells, vector, found, all.side);
  size_t wrong = 0;
  for (size_t i = 0; i < all.side; ++i) wrong += wanted[i] != found[i];
  return wrong == 0;
}

static void require(int status) {
  if (status == SHMEMX_CALL_OK) return;
  fprintf(stderr, "PE %d: multiply: %s\n", shmem_my_pe(), shmemx_call_status_text(status));
  exit(1);
}

int main(int argc, char** argv) {
  shmem_init();
  const Matrices all = allocate_matrices(argc, argv);
  const long products = argument(argc, argv, 2, 20, 1000000);
  const size_t bytes = all.cells * sizeof(float);
  double* scratch = calloc(4 * all.side, sizeof(double));
  if (scratch == NULL) return 1;

  shmemx_call_init();
  shmemx_call_t calls[kInFlight];
  for (int turn = 0; turn < kInFlight; ++turn) {
    float* region = region_of(all, shmem_my_pe(), turn);
    require(shmemx_call_bind(&calls[turn], "multiply", region, 2 * bytes, region + 2 * all.cells, bytes, 0, kServer));
  }

  long right = 0;
  for (long product = 0; product < products + kInFlight; ++product) {
    const int turn = (int)(product % kInFlight);
    float* region = region_of(all, shmem_my_pe(), turn); /* with no GPU, the GPU heap is host memory */
    if (product >= kInFlight) {
      require(shmemx_call_wait(calls[turn]));
      right += is_right(all, region, scratch);
    }
    if (product >= products) continue;
    for (size_t i = 0; i < 2 * all.cells; ++i) region[i] = entry(product, i);
    require(shmemx_call_invoke(calls[turn]));
  }
  printf("offload: PE %d: %ld of %ld products of %zu x %zu are right\n", shmem_my_pe(), right, products, all.side,
         all.side);

  free(scratch);
  shmemx_call_finalize();
  shmem_finalize();
  return right == products ? 0 : 1;
}
