// Jacobi relaxation on a square grid whose rows are shared out among the PEs. The left and right edges are fixed, and
// top and bottom wrap round. Kernels send their edge rows to the neighbours' halos as soon as they have computed them.
#include <cstring>

#include "common.hpp"

namespace {

constexpr int kTileWidth = 256, kTileHeight = 16;

// This PE's rows, with a halo row above and one below.
struct Slab {
  int width, rows, first_row;
  int above, below;  // the neighbours
  int rows_above;    // the upper neighbour's, whose lower halo comes after them

  __host__ __device__ int strips() const { return (width + kTileWidth - 1) / kTileWidth; }
  __host__ __device__ int tiles() const { return strips() * ((rows + kTileHeight - 1) / kTileHeight); }
  __host__ __device__ size_t at(int row, int column) const { return static_cast<size_t>(row) * width + column; }
};

struct Counters {
  uint64_t arrived[2][2];  // the step whose halo has come, for each of the two grids, from above and from below
  unsigned long long strips[2], finished;  // tiles done at the lower and the upper edge, and blocks done with a step
};

__device__ float relaxed(float left, float right, float up, float down) { return 0.25F * (left + right + up + down); }

__global__ void fill(float* grid, int width, int rows, int first_row) {
  for (int row = static_cast<int>(blockIdx.x); row < rows; row += static_cast<int>(gridDim.x)) {
    const auto global_row = static_cast<uint64_t>((first_row + row + width) % width);
    for (int column = static_cast<int>(threadIdx.x); column < width; column += static_cast<int>(blockDim.x)) {
      grid[static_cast<size_t>(row) * width + column] =
          static_cast<float>(scrambled(global_row * width + column) % 1024);
    }
  }
}

// Returns true in the block that has finished the last strip of an edge.
__device__ bool completes_edge(const Slab& slab, unsigned long long* strips) {
  __threadfence();
  __syncthreads();
  const bool last = __syncthreads_or(threadIdx.x == 0 && (atomicAdd(strips, 1ULL) + 1) % slab.strips() == 0) != 0;
  __threadfence();
  return last;
}

// Relaxes one tile. With a step other than 0, each halo is signalled.
__device__ void relax_tile(const Slab& slab, int tile, float* next, const float* now, Counters* counters, int step) {
  // The last row of tiles comes first, so that both halos travel while the inside is computed.
  tile = (tile + slab.tiles() - slab.strips()) % slab.tiles();
  const int left = tile % slab.strips() * kTileWidth, column = left + static_cast<int>(threadIdx.x);
  const int top = 1 + tile / slab.strips() * kTileHeight;
  const int end = top + kTileHeight <= slab.rows ? top + kTileHeight : slab.rows + 1;
  if (column > 0 && column < slab.width - 1) {
    for (size_t i = slab.at(top, column); i < slab.at(end, column); i += slab.width) {
      next[i] = relaxed(now[i - 1], now[i + 1], now[i - slab.width], now[i + slab.width]);
    }
  }

  for (int upwards = 0; upwards < 2; ++upwards) {
    if ((upwards != 0 ? top != 1 : end != slab.rows + 1) || !completes_edge(slab, &counters->strips[upwards])) continue;
    float* halo = next + slab.at(upwards != 0 ? slab.rows_above + 1 : 0, 0);
    const float* edge = next + slab.at(upwards != 0 ? 1 : slab.rows, 0);
    const int pe = upwards != 0 ? slab.above : slab.below;
    if (step == 0) {
      shmemx_float_put_nbi_block(halo, edge, slab.width, pe);
    } else {
      uint64_t* arrived = &counters->arrived[step % 2][upwards];
      shmemx_float_put_signal_nbi_block(halo, edge, slab.width, arrived, step, SHMEM_SIGNAL_SET, pe);
    }
  }
}

__global__ void one_step(Slab slab, float* next, const float* now, Counters* counters) {
  relax_tile(slab, static_cast<int>(blockIdx.x), next, now, counters, 0);
}

// The host is not involved between steps. A PE waits only for its own blocks and its two neighbours.
__global__ void all_steps(Slab slab, float* now, float* next, Counters* counters, int steps) {
  for (int step = 1; step <= steps; ++step) {
    for (int tile = static_cast<int>(blockIdx.x); tile < slab.tiles(); tile += static_cast<int>(gridDim.x)) {
      relax_tile(slab, tile, next, now, counters, step);
    }
    __syncthreads();
    if (threadIdx.x == 0) {
      if (blockIdx.x == 0) {
        for (uint64_t& arrived : counters->arrived[step % 2]) shmem_signal_wait_until(&arrived, SHMEM_CMP_GE, step);
      }
      __threadfence();
      atomicAdd(&counters->finished, 1ULL);
      while (atomicAdd(&counters->finished, 0ULL) < static_cast<unsigned long long>(step) * gridDim.x) {
      }
      __threadfence();
    }
    __syncthreads();
    float* done = next;
    next = now;
    now = done;
  }
}

// The whole grid on one PE, with no communication.
__global__ void one_step_alone(int width, float* next, const float* now) {
  const size_t row = blockIdx.x, up = (row + width - 1) % width, down = (row + 1) % width;
  for (int column = 1 + static_cast<int>(threadIdx.x); column < width - 1; column += static_cast<int>(blockDim.x)) {
    const size_t i = row * width + column;
    next[i] = relaxed(now[i - 1], now[i + 1], now[up * width + column], now[down * width + column]);
  }
}

Slab slab_of_this_pe(int size) {
  const int me = shmem_my_pe(), pes = shmem_n_pes(), above = (me + pes - 1) % pes;
  const auto first_row = [&](int pe) { return static_cast<int>(long{size} * pe / pes); };
  return {size,           first_row(me + 1) - first_row(me),      first_row(me), above,
          (me + 1) % pes, first_row(above + 1) - first_row(above)};
}

std::vector<float> solve_alone(const Slab& slab, int steps) {
  float* grids[2];
  for (float*& grid : grids) {
    grid = static_cast<float*>(shmemx::malloc_private(slab.at(slab.width, 0) * sizeof(float)));
    shmemx::launch(fill, 256, 256, nullptr, grid, slab.width, slab.width, 0);
  }
  for (int step = 0; step < steps; ++step) {
    shmemx::launch(one_step_alone, slab.width, 256, nullptr, slab.width, grids[1 - step % 2], grids[step % 2]);
  }
  std::vector<float> mine = download(grids[steps % 2] + slab.at(slab.first_row, 0), slab.at(slab.rows, 0));
  for (float* grid : grids) shmemx::free_private(grid);
  return mine;
}

// Returns how many points are wrong.
long solve(const Slab& slab, int steps, bool persistent, const std::vector<float>& reference) {
  float* grids[2];
  for (float*& grid : grids) {
    grid = symmetric<float>(slab.at(slab.width / shmem_n_pes() + 3, 0));
    shmemx::launch(fill, 256, 256, nullptr, grid, slab.width, slab.rows + 2, slab.first_row - 1);
  }
  auto* counters = symmetric<Counters>(1);

  const double time = seconds([&] {
    if (persistent)
      return shmemx::launch_cooperative(all_steps, 0, kTileWidth, nullptr, slab, grids[0], grids[1], counters, steps);
    for (int step = 0; step < steps; ++step) {
      shmemx::launch(one_step, slab.tiles(), kTileWidth, nullptr, slab, grids[1 - step % 2], grids[step % 2], counters);
      shmemx_barrier_all_on_stream(nullptr);
    }
  });

  const long wrong = differences(download(grids[steps % 2] + slab.at(1, 0), slab.at(slab.rows, 0)), reference);
  if (shmem_my_pe() == 0) {
    std::printf("jacobi: %d x %d, %d PEs, %s: %.1f us a step; %s\n", slab.width, slab.width, shmem_n_pes(),
                persistent ? "one persistent kernel" : "a kernel for each step", time * 1e6 / steps, verdict(wrong));
  }
  shmem_free(counters);
  for (float* grid : grids) shmem_free(grid);
  return wrong;
}

}  // namespace

int main(int argc, char** argv) {
  shmem_init();
  const char* usage = "jacobi [SIZE [STEPS [both|steps|persistent]]]";
  const auto size =
      static_cast<int>(number(argc, argv, 1, 1024, shmem_n_pes() < 3 ? 3 : shmem_n_pes(), 1 << 20, usage));
  const auto steps = static_cast<int>(number(argc, argv, 2, 100, 1, 1 << 30, usage));
  const auto is_mode = [&](const char* name) { return std::strcmp(argc > 3 ? argv[3] : "both", name) == 0; };
  if (argc > 4 || !(is_mode("both") || is_mode("steps") || is_mode("persistent"))) refuse(usage);

  const Slab slab = slab_of_this_pe(size);
  const std::vector<float> reference = solve_alone(slab, steps);
  long wrong = 0;
  if (!is_mode("persistent")) wrong += solve(slab, steps, false, reference);
  if (!is_mode("steps")) wrong += solve(slab, steps, true, reference);
  shmem_finalize();
  return wrong == 0 ? 0 : 1;
}
