// The problem of the last two steps: heat spreads round a ring-shaped rod, of which each PE has a piece.
#pragma once

#include <shmemx.h>

#include <cstdio>
#include <vector>

constexpr unsigned kCells = 1024, kThreads = 128;
constexpr int kSteps = 200;

// Cells 1 to kCells are this PE's. The two beyond are halos: copies of its neighbours' nearest cells.
struct Piece {
  float cells[kCells + 2];
};

__host__ __device__ inline float blend(const float* cell) { return 0.25F * (cell[-1] + 2 * cell[0] + cell[1]); }
__device__ inline int left() { return (shmem_my_pe() + shmem_n_pes() - 1) % shmem_n_pes(); }
__device__ inline int right() { return (shmem_my_pe() + 1) % shmem_n_pes(); }

// The whole rod, computed by the host alone.
inline Piece piece_after(int steps) {
  const size_t length = size_t{kCells} * shmem_n_pes();
  std::vector<float> now(length + 2), next(length + 2);
  for (size_t i = 0; i < now.size(); ++i) now[i] = static_cast<float>((i + length - 1) % length);
  for (int step = 0; step < steps; ++step, now.swap(next)) {
    for (size_t i = 1; i <= length; ++i) next[i] = blend(&now[i]);
    next.front() = next[length];
    next.back() = next[1];
  }
  Piece piece{};
  for (size_t i = 0; i < kCells + 2; ++i) piece.cells[i] = now[size_t{kCells} * shmem_my_pe() + i];
  return piece;
}

// Two symmetric pieces, which take turns. The first holds the start.
inline Piece* make_pieces() {
  auto* pieces = static_cast<Piece*>(shmemx_calloc_gpu(2, sizeof(Piece)));
  const Piece start = piece_after(0);
  shmemx::copy(pieces, &start, sizeof(Piece));
  shmem_barrier_all();
  return pieces;
}

// Returns the program's exit status.
inline int check_and_finalize(const Piece* result) {
  const Piece wanted = piece_after(kSteps);
  Piece found{};
  shmemx::copy(&found, result, sizeof(Piece));
  int wrong = 0;
  for (unsigned i = 1; i <= kCells; ++i) wrong += found.cells[i] != wanted.cells[i] ? 1 : 0;
  std::printf("PE %d has %d wrong cells after %d steps\n", shmem_my_pe(), wrong, kSteps);
  shmem_finalize();
  return wrong == 0 ? 0 : 1;
}
