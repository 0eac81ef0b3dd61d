// The rod, with a kernel and a barrier for each step.
#include "rod.hpp"

__global__ void one_step(Piece* next, const Piece* now) {
  const unsigned i = 1 + blockIdx.x * blockDim.x + threadIdx.x;
  const float value = next->cells[i] = blend(&now->cells[i]);
  if (i == 1) shmem_float_p(&next->cells[kCells + 1], value, left());
  if (i == kCells) shmem_float_p(&next->cells[0], value, right());
}

int main() {
  shmem_init();
  Piece* pieces = make_pieces();
  for (int step = 1; step <= kSteps; ++step) {
    shmemx::launch(one_step, kCells / kThreads, kThreads, nullptr, &pieces[step % 2], &pieces[1 - step % 2]);
    shmemx_barrier_all_on_stream(nullptr);
  }
  return check_and_finalize(&pieces[kSteps % 2]);
}
