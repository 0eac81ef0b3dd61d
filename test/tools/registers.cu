// Compiled but never run: test/tools/registers reads how many registers each kernel takes. The name ends in the limit.
#include <shmemx.h>

#include <initializer_list>

// Without -rdc, a kernel whose warps or blocks copy in a loop adds its own values to what the library takes.
#ifdef __CUDACC_RDC__
#define LEAN(name) name##_32
#define BUSY(name) name##_32
#define TOKENS tokens_by_warp_40
#else
#define LEAN(name) name##_64
#define BUSY(name) name##_88
#define TOKENS tokens_by_warp_88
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

__global__ void BUSY(loop_of_block_puts)(float* dest, const float* source, size_t count, int pieces, int pe) {
  for (int i = static_cast<int>(blockIdx.x); i < pieces; i += static_cast<int>(gridDim.x))
    shmemx_float_put_nbi_block(dest + i * count, source + i * count, count, pe);
  shmem_quiet();
}

__global__ void TOKENS(char* dest, const char* source, const int* experts, size_t bytes, int tokens,
                       uint64_t* arrived) {
  const int warps = static_cast<int>(gridDim.x * blockDim.x / 32);
  for (int i = static_cast<int>((blockIdx.x * blockDim.x + threadIdx.x) / 32); i < tokens; i += warps) {
    shmemx_putmem_signal_nbi_warp(dest + i * bytes, source + i * bytes, bytes, arrived + experts[i], 1,
                                  SHMEM_SIGNAL_ADD, experts[i] % shmem_n_pes());
  }
}

__global__ void LEAN(loop_of_thread_puts)(double* dest, const double* source, int count, int rows) {
  for (int i = static_cast<int>(blockIdx.x * blockDim.x + threadIdx.x); i < rows; i += 1024)
    shmem_double_put(dest + i * count, source + i * count, count, i % shmem_n_pes());
  shmem_fence();
}

__global__ void BUSY(puts_to_all_and_barrier)(int* dest, const int* source, size_t count) {
  for (int pe = 0; pe < shmem_n_pes(); ++pe)
    shmemx_int_put_block(dest + shmem_my_pe() * count, source + pe * count, count, pe);
  shmemx_barrier_all_block();
}

__global__ void BUSY(steps_of_a_halo)(float* field, size_t width, size_t rows, uint64_t* flags, int up, int down,
                                      int steps) {
  for (int step = 1; step <= steps; ++step) {
    shmemx_float_put_signal_nbi_block(field + (rows + 1) * width, field + width, width, flags, step, SHMEM_SIGNAL_SET,
                                      up);
    shmemx_float_put_signal_nbi_block(field, field + rows * width, width, flags + 1, step, SHMEM_SIGNAL_SET, down);
    if (threadIdx.x < 2) shmem_signal_wait_until(flags + threadIdx.x, SHMEM_CMP_GE, step);
    __syncthreads();
  }
}

__global__ void BUSY(loop_of_warp_gets)(float* dest, const float* source, const int* rows, int count, int width,
                                        int pe) {
  for (int i = static_cast<int>(threadIdx.x / 32); i < count; i += static_cast<int>(blockDim.x / 32))
    shmemx_float_get_warp(dest + i * width, source + rows[i] * width, width, pe);
}

__global__ void LEAN(column)(float* dest, const float* source, ptrdiff_t pitch, size_t count, int pe) {
  shmemx_float_iput_block(dest + blockIdx.x * count, source + blockIdx.x, 1, pitch, count, pe);
  shmem_quiet();
}

__global__ void LEAN(words)(long* table, const int* places, int count) {
  for (int i = static_cast<int>(blockIdx.x * blockDim.x + threadIdx.x); i < count; i += 4096) {
    const int pe = places[i] % shmem_n_pes();
    shmem_long_atomic_add(table + places[i], shmem_long_g(table + i, pe), pe);
  }
}

__global__ void LEAN(adds_and_wait)(uint64_t* word, int adds, uint64_t total) {
  for (int i = 0; i < adds; ++i) shmem_uint64_atomic_add(word, 1, 0);
  if (total != 0 && shmem_my_pe() == 0) shmem_uint64_wait_until(word, SHMEM_CMP_GE, total);
}

// Such a one is mostly launched in blocks of 32 by 32.
__global__ void LEAN(stencil_of_words)(float* next, const float* now, float* norm, int width, int first, int end,
                                       int up, int down) {
  const int x = static_cast<int>(blockIdx.x * blockDim.x + threadIdx.x);
  const int y = static_cast<int>(blockIdx.y * blockDim.y + threadIdx.y) + first, here = y * width + x;
  const float value = next[here] = (now[here - 1] + now[here + 1] + now[here - width] + now[here + width]) / 4;
  if (y == first) shmem_float_p(next + end * width + x, value, up);
  if (y == end - 1) shmem_float_p(next + x, value, down);
  atomicAdd(norm, value - now[here]);
}

// The shape of a stencil code, whose own values live across the puts.
__global__ void BUSY(stencil)(float* next, const float* now, float* norm, int width, int first, int end, int up,
                              int down) {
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

__global__ void LEAN(block_barrier)() { shmemx_barrier_all_block(); }

__global__ void block_reduce_96(float* dest, const float* source, size_t count) {
  shmemx_float_sum_reduce_block(SHMEM_TEAM_WORLD, dest, source, count);
}
}

// The device linker drops a kernel that the host never mentions.
template <class... Kernels>
void mention(const void** list, Kernels... kernels) {
  (void)std::initializer_list<const void*>{* list++ = reinterpret_cast<const void*>(kernels)...};
}
void mention_all(const void** list) {
  mention(list, LEAN(p_and_wait), LEAN(thread_put_and_wait), LEAN(block_put_and_wait), LEAN(block_barrier),
          BUSY(loop_of_block_puts), LEAN(loop_of_thread_puts), BUSY(puts_to_all_and_barrier), BUSY(steps_of_a_halo),
          BUSY(loop_of_warp_gets), LEAN(column), LEAN(words), LEAN(stencil_of_words), LEAN(adds_and_wait),
          BUSY(stencil), TOKENS, fire_and_wait_96, block_reduce_96);
}
