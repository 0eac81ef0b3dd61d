// The benchmarks' kernels. PEs 0 and 1 do the point-to-point ones. Each leaves data behind that the host then checks.
#pragma once

#include "library.hpp"

namespace bench {

struct Buffers {
  uint32_t *source, *dest;
  uint64_t* words;  // zeroed before each run
};
enum Word : int { kFlag = 0, kData = 16, kMistakes = 32, kWords = 48 };

// Small enough that a sum over many PEs is exact.
__host__ __device__ inline uint32_t pattern(int pe, size_t index) {
  return (static_cast<uint32_t>(index) * 2654435761U >> 12) + static_cast<uint32_t>(pe) + 1;
}

__device__ inline size_t grid_rank() { return size_t{blockIdx.x} * blockDim.x + threadIdx.x; }
__device__ inline size_t grid_size() { return size_t{gridDim.x} * blockDim.x; }

__global__ void prepare(Buffers b, size_t count, int me) {
  for (size_t i = grid_rank(); i < count; i += grid_size()) {
    b.source[i] = pattern(me, i);
    b.dest[i] = 0;
  }
  if (grid_rank() < kWords) b.words[grid_rank()] = 0;
}

// Element i must be the sum, over `pes` PEs from `first`, of their element i + shift.
__global__ void verify(Buffers b, size_t at, size_t count, int first, int pes, size_t shift) {
  for (size_t i = grid_rank(); i < count; i += grid_size()) {
    uint32_t expected = 0;
    for (int pe = first; pe < first + pes; ++pe) expected += pattern(pe, i + shift);
    if (b.dest[at + i] != expected) b.words[kMistakes] = 1;
  }
}

__global__ void p_round_trip(Buffers b, uint64_t rounds, int me) {
  for (uint64_t i = 1; i <= rounds; ++i) {
    if (me == 0) SHMEM(uint64_p)(b.words + kFlag, i, 1);
    SHMEM(uint64_wait_until)(b.words + kFlag, CONSTANT(CMP_GE), i);
    if (me == 1) SHMEM(uint64_p)(b.words + kFlag, i, 0);
  }
}

__global__ void signal_round_trip(Buffers b, uint64_t rounds, int me) {
  for (uint64_t i = 1; i <= rounds; ++i) {
    if (me == 0) SHMEM(uint32_put_signal)(b.dest, b.source, 2, b.words + kFlag, i, CONSTANT(SIGNAL_SET), 1);
    SHMEM(signal_wait_until)(b.words + kFlag, CONSTANT(CMP_GE), i);
    if (me == 1) SHMEM(uint32_put_signal)(b.dest, b.source, 2, b.words + kFlag, i, CONSTANT(SIGNAL_SET), 0);
  }
}

__global__ void put_and_quiet(Buffers b, uint64_t rounds, size_t count, int pe) {
  for (uint64_t i = 0; i < rounds; ++i) {
    SHMEM(uint32_put)(b.dest, b.source, count, pe);
    SHMEM(quiet)();
  }
}

__global__ void fetch_add(Buffers b, uint64_t rounds, int pe) {
  for (uint64_t i = 0; i < rounds; ++i) {
    if (SHMEM(uint64_atomic_fetch_add)(b.words + kData, 1, pe) != i) b.words[kMistakes] = 1;
  }
}

// An odd factor visits every one of a power of two of words.
__global__ void scatter(Buffers b, uint64_t rounds, uint32_t words, int pe) {
  for (uint64_t round = 0; round < rounds; ++round) {
    for (auto i = static_cast<uint32_t>(grid_rank()); i < words; i += static_cast<uint32_t>(grid_size())) {
      const size_t word = i * 40503U & (words - 1);
      SHMEM(uint64_p)(reinterpret_cast<uint64_t*>(b.dest) + word,
                      pattern(0, 2 * word) | uint64_t{pattern(0, 2 * word + 1)} << 32, pe);
    }
  }
  __syncthreads();
  if (threadIdx.x == 0) SHMEM(quiet)();
}

template <bool Put>
__global__ void __launch_bounds__(1024) stream_blocks(Buffers b, uint64_t rounds, size_t count, size_t shift, int pe) {
  const size_t each = count / gridDim.x, at = each * blockIdx.x;
  for (uint64_t i = 0; i < rounds; ++i) {
    if (Put) {
      SHMEMX(uint32_put_nbi_block)(b.dest + at, b.source + at + shift, each, pe);
    } else {
      SHMEMX(uint32_get_nbi_block)(b.dest + at, b.source + at + shift, each, pe);
    }
  }
  __syncthreads();
  if (threadIdx.x == 0) SHMEM(quiet)();
}

template <bool Block>
__global__ void barriers(Buffers b, uint64_t rounds, int next) {
  if (threadIdx.x == 0) SHMEM(uint64_p)(b.words + kFlag, 1, next);
  for (uint64_t i = 0; i < rounds; ++i) {
    if (Block) {
      SHMEMX(barrier_all_block)();
    } else {
      SHMEM(barrier_all)();
    }
    if (i == 0 && b.words[kFlag] != 1) b.words[kMistakes] = 1;
  }
}

__global__ void reductions(Buffers b, uint64_t rounds, size_t count) {
  for (uint64_t i = 0; i < rounds; ++i) SHMEMX(uint32_sum_reduce_block)(CONSTANT(TEAM_WORLD), b.dest, b.source, count);
}

__global__ void exchanges(Buffers b, uint64_t rounds, size_t count) {
  for (uint64_t i = 0; i < rounds; ++i) SHMEMX(uint32_alltoall_block)(CONSTANT(TEAM_WORLD), b.dest, b.source, count);
}

}  // namespace bench
