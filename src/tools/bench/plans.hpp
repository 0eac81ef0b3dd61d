// The kernels of the rows that NVSHMEM has no twin of: plans, and ordinary calls that the runtime can learn.
#pragma once

#include "kernels.hpp"

namespace bench {

__global__ void fire_and_wait(Buffers /*b*/, uint64_t rounds, shmemx_plan_t plan) {
  for (uint64_t i = 0; i < rounds; ++i) shmemx_plan_wait_block(plan, shmemx_plan_fire_block(plan));
}

// In each step PEs 0 and 1 compute, swap halos, and wait for each other's. Two buffers take turns.
__global__ void halo_steps(Buffers b, uint64_t rounds, size_t count, int work, int me) {
  uint32_t sum = threadIdx.x;
  for (uint64_t step = 1; step <= rounds; ++step) {
    for (int i = 0; i < work; ++i) sum = sum * sum + static_cast<uint32_t>(i);
    const size_t at = step % 2 * count;
    uint64_t* flag = b.words + kFlag + step % 2;
    shmemx_uint32_put_signal_nbi_block(b.dest + at, b.source + at, count, flag, step, SHMEM_SIGNAL_SET, 1 - me);
    if (threadIdx.x == 0) shmem_signal_wait_until(flag, SHMEM_CMP_GE, step);
    __syncthreads();
  }
  if (threadIdx.x == 0) shmem_quiet();
  b.words[kData] = sum;
}

}  // namespace bench
