// Compiled but never run: test/tools/registers reads how many registers each kernel takes. The name ends in the limit.
#include <shmemx.h>

#ifdef __CUDACC_RDC__
#define LEAN(name) name##_32
#define STENCIL stencil_32
#else
#define LEAN(name) name##_64
#define STENCIL stencil_96
#endif

extern "C" {

__global__ void LEAN(p_and_wait)(int* word, int pe) {
  shmem_int_p(word, 1, pe);
  shmem_int_wait_until(word, SHMEM_CMP_GE, 1);
}

__global__ void LEAN(thread_put_and_wait)(float* dest, const float* source, size_t count, uint64_t* signal, int pe) {
  shmem_float_put_signal(dest, source, count, signal, 1, SHMEM_SIGNAL_ADD, pe);
  shmem_signal_wait_until(signal, SHMEM_CMP_GE, 1);
}

__global__ void LEAN(block_put_and_wait)(float* dest, const float* source, size_t count, uint64_t* signal, int pe) {
  shmemx_float_put_signal_nbi_block(dest, source, count, signal, 1, SHMEM_SIGNAL_ADD, pe);
  shmem_signal_wait_until(signal, SHMEM_CMP_GE, 1);
  shmem_quiet();
}

// The shape of a stencil code, whose own values live across the puts.
__global__ void STENCIL(float* next, const float* now, float* norm, int width, int first, int end, int up, int down) {
  const int left = static_cast<int>(blockIdx.x * blockDim.x), top = static_cast<int>(blockIdx.y * blockDim.y) + first;
  const int here = (top + static_cast<int>(threadIdx.y)) * width + left + static_cast<int>(threadIdx.x);
  next[here] = (now[here - 1] + now[here + 1] + now[here - width] + now[here + width]) / 4;
  const float change = next[here] - now[here];
  const unsigned count = min(blockDim.x, width - left);
  if (top == first) shmemx_float_put_nbi_block(&next[end * width + left], &next[first * width + left], count, up);
  if (top + blockDim.y >= end) shmemx_float_put_nbi_block(&next[left], &next[(end - 1) * width + left], count, down);
  atomicAdd(norm, change * change);
}

__global__ void fire_and_wait_96(shmemx_plan_t plan, uint64_t* signal, int rounds) {
  for (int round = 1; round <= rounds; ++round) {
    shmemx_plan_fire_block(plan);
    shmem_signal_wait_until(signal, SHMEM_CMP_GE, round);
    shmemx_plan_wait_block(plan, round);
  }
}

__global__ void block_barrier_64() { shmemx_barrier_all_block(); }

__global__ void block_reduce_96(float* dest, const float* source, size_t count) {
  shmemx_float_sum_reduce_block(SHMEM_TEAM_WORLD, dest, source, count);
}
}

// The device linker drops a kernel that the host never mentions.
const void* kept[] = {reinterpret_cast<const void*>(LEAN(p_and_wait)),
                      reinterpret_cast<const void*>(LEAN(thread_put_and_wait)),
                      reinterpret_cast<const void*>(LEAN(block_put_and_wait)),
                      reinterpret_cast<const void*>(fire_and_wait_96),
                      reinterpret_cast<const void*>(STENCIL),
                      reinterpret_cast<const void*>(block_barrier_64),
                      reinterpret_cast<const void*>(block_reduce_96)};
