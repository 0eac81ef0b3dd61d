// Multiplies matrices on its GPU for clients that have none. See client.c.
#include "matrices.h"

constexpr unsigned kTile = 16;

__global__ void multiply(const float* left, const float* right, float* product, size_t side) {
  __shared__ float left_tile[kTile][kTile], right_tile[kTile][kTile];
  const unsigned x = threadIdx.x, y = threadIdx.y;
  const size_t column = blockIdx.x * kTile + x, row = blockIdx.y * kTile + y;
  float sum = 0;
  for (size_t start = 0; start < side; start += kTile) {
    left_tile[y][x] = row < side && start + x < side ? left[row * side + start + x] : 0;
    right_tile[y][x] = start + y < side && column < side ? right[(start + y) * side + column] : 0;
    __syncthreads();
    for (unsigned k = 0; k < kTile; ++k) sum += left_tile[y][k] * right_tile[k][x];
    __syncthreads();
  }
  if (row < side && column < side) product[row * side + column] = sum;
}

// It only launches. The library sends the output back when the stream is done.
static int launch_multiply(const shmemx_call_request_t* request) {
  const auto& all = *static_cast<const Matrices*>(request->user);
  const auto* left = static_cast<const float*>(request->input);
  const auto tiles = static_cast<unsigned>((all.side + kTile - 1) / kTile);
  shmemx::launch(multiply, dim3(tiles, tiles), dim3(kTile, kTile), static_cast<shmemx::Stream>(request->stream), left,
                 left + all.cells, static_cast<float*>(request->output), all.side);
  return SHMEMX_CALL_OK;
}

int main(int argc, char** argv) {
  shmem_init();
  Matrices all = allocate_matrices(argc, argv);
  const size_t bytes = all.cells * sizeof(float);
  shmemx_call_register_launch("multiply", launch_multiply, &all, 2 * bytes, bytes);
  shmemx_call_init();
  // This thread is free for other work. The PE serves until every PE has come to the next line.
  shmemx_call_finalize();
  shmem_finalize();
  return 0;
}
