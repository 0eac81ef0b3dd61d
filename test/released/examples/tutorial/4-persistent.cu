// The rod, with one kernel for all steps.
#include "rod.hpp"

// The latest step whose halo has come from each side.
struct Arrived {
  uint64_t from_left, from_right;
};

__global__ void all_steps(Piece* pieces, Arrived* arrived) {
  for (int step = 1; step <= kSteps; ++step) {
    float* next = pieces[step % 2].cells;
    const float* now = pieces[1 - step % 2].cells;
    for (unsigned i = 1 + threadIdx.x; i <= kCells; i += blockDim.x) next[i] = blend(&now[i]);
    __syncthreads();
    if (threadIdx.x == 0) {
      shmem_float_put_signal(&next[kCells + 1], &next[1], 1, &arrived->from_right, step, SHMEM_SIGNAL_SET, left());
      shmem_float_put_signal(&next[0], &next[kCells], 1, &arrived->from_left, step, SHMEM_SIGNAL_SET, right());
      shmem_signal_wait_until(&arrived->from_left, SHMEM_CMP_GE, step);
      shmem_signal_wait_until(&arrived->from_right, SHMEM_CMP_GE, step);
    }
    __syncthreads();
  }
}

int main() {
  shmem_init();
  auto* arrived = static_cast<Arrived*>(shmemx_calloc_gpu(1, sizeof(Arrived)));
  Piece* pieces = make_pieces();
  shmemx::launch(all_steps, 1, kThreads, nullptr, pieces, arrived);
  return check_and_finalize(&pieces[kSteps % 2]);
}
