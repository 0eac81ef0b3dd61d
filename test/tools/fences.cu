// Kernels in whose PTX and AMD assembly fences.py looks for the fences and cache operations.
#include <shmemx.h>

extern "C" {

__global__ void put_then_signal(long* data, uint64_t* signal, int pe) {
  shmem_long_put_signal(data, data + 8, 4, signal, 1, SHMEM_SIGNAL_ADD, pe);
}

__global__ void block_put_then_signal(char* data, size_t bytes, uint64_t* signal, int pe) {
  shmemx_putmem_signal_block(data, data + bytes, bytes, signal, 1, SHMEM_SIGNAL_ADD, pe);
}

__global__ void wait_then_read(long* flag, long* data) {
  shmem_long_wait_until(flag, SHMEM_CMP_EQ, 1);
  data[0] = data[1];
}

__global__ void fire_a_plan(shmemx_plan_t plan) { shmemx_plan_fire(plan); }

__global__ void fence_then_store(char* flag) {
  shmem_fence();
  *flag = 1;
}

__global__ void quiet_then_store(char* flag) {
  shmem_quiet();
  *flag = 1;
}

__global__ void quiet_then_load(char* flag, const unsigned short* theirs) {
  *flag = 1;
  shmem_quiet();
  flag[1] = static_cast<char>(theirs[threadIdx.x] / 3);
}
}
