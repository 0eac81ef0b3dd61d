// A 27-point stencil on a periodic 3-D grid, of which each PE has a cube. In each step it exchanges faces, edges and
// corners with its 26 neighbours: from the host, by a plan that a stream fires, or by one that a long kernel fires.
#include <cmath>

#include "common.hpp"

namespace {

// A direction's three digits in base 3 are 0 for down, 1 for along and 2 for up. Number 13 leads nowhere.
constexpr int kDirections = 27, kHere = 13, kThreads = 256;
__host__ __device__ int digit(int direction, int axis) { return direction / (axis == 0 ? 1 : axis == 1 ? 3 : 9) % 3; }
__host__ __device__ int opposite(int direction) { return kDirections - 1 - direction; }

// Steps take turns at two of everything, so a neighbour that is one step ahead overwrites nothing that is in use.
struct Cube {
  int side;
  int pes[3], place[3];
  unsigned* cells[2];  // with a halo one cell thick
  unsigned *outgoing, *incoming;
  uint64_t* signals;  // the uses of each incoming buffer
  unsigned long long* arrivals;
  shmemx_plan_t plans[2];

  __host__ __device__ int at(int x, int y, int z) const { return (z * (side + 2) + y) * (side + 2) + x; }
  __host__ __device__ size_t buffer(int turn, int direction) const {
    return static_cast<size_t>(turn * kDirections + direction) * side * side;
  }
  __host__ __device__ int extent(int direction, int axis) const { return digit(direction, axis) == 1 ? side : 1; }
  __host__ __device__ int size(int direction) const {
    return extent(direction, 0) * extent(direction, 1) * extent(direction, 2);
  }
  // The i-th cell of the rim in a direction, or with depth 1 of the halo beyond it.
  __host__ __device__ int cell(int direction, int i, int depth) const {
    int index[3];
    for (int axis = 0; axis < 3; i /= extent(direction, axis++)) {
      const int way = digit(direction, axis);
      index[axis] = way == 0 ? 1 - depth : way == 2 ? side + depth : 1 + i % side;
    }
    return at(index[0], index[1], index[2]);
  }
  // Counts cells or PEs in the whole grid, which wraps round.
  __host__ __device__ int whole(int x, int y, int z, int scale) const {
    const int nx = pes[0] * scale, ny = pes[1] * scale, nz = pes[2] * scale;
    return ((z + nz) % nz * ny + (y + ny) % ny) * nx + (x + nx) % nx;
  }
  __host__ __device__ int in_whole(int i) const {
    return whole(place[0] * side + i % side, place[1] * side + i / side % side, place[2] * side + i / side / side,
                 side);
  }
  int neighbour(int direction) const {
    return whole(place[0] + digit(direction, 0) - 1, place[1] + digit(direction, 1) - 1,
                 place[2] + digit(direction, 2) - 1, 1);
  }
};

__device__ int grid_rank() { return static_cast<int>(blockIdx.x * blockDim.x + threadIdx.x); }
__device__ int grid_size() { return static_cast<int>(gridDim.x * blockDim.x); }

// Each direction has a weight of its own, so a halo in the wrong place shows.
template <class Neighbour>
__device__ unsigned stencil(Neighbour neighbour) {
  unsigned sum = 0;
  for (int d = 0; d < kDirections; ++d) sum += (2 * d + 1) * neighbour(d % 3 - 1, d / 3 % 3 - 1, d / 9 - 1);
  return sum;
}

__global__ void fill(Cube cube) {
  for (int i = grid_rank(); i < cube.size(kHere); i += grid_size())
    cube.cells[0][cube.cell(kHere, i, 0)] = static_cast<unsigned>(scrambled(cube.in_whole(i)));
}

__device__ void pack(const Cube& cube, int turn) {
  for (int d = static_cast<int>(blockIdx.x); d < kDirections; d += static_cast<int>(gridDim.x)) {
    for (int i = static_cast<int>(threadIdx.x); i < cube.size(d) && d != kHere; i += kThreads)
      cube.outgoing[cube.buffer(turn, d) + i] = cube.cells[turn][cube.cell(d, i, 0)];
  }
}

__device__ void unpack(const Cube& cube, int step) {
  const int turn = step % 2;
  for (int d = static_cast<int>(blockIdx.x); d < kDirections; d += static_cast<int>(gridDim.x)) {
    if (d == kHere) continue;
    if (threadIdx.x == 0) shmem_signal_wait_until(&cube.signals[turn * kDirections + d], SHMEM_CMP_GE, step / 2 + 1);
    __syncthreads();
    for (int i = static_cast<int>(threadIdx.x); i < cube.size(d); i += kThreads)
      cube.cells[turn][cube.cell(d, i, 1)] = cube.incoming[cube.buffer(turn, d) + i];
  }
}

__device__ void update(const Cube& cube, int turn) {
  for (int i = grid_rank(); i < cube.size(kHere); i += grid_size()) {
    const int cell = cube.cell(kHere, i, 0);
    cube.cells[1 - turn][cell] =
        stencil([&](int x, int y, int z) { return cube.cells[turn][cell + cube.at(x, y, z)]; });
  }
}

__global__ void pack_all(Cube cube, int turn) { pack(cube, turn); }
__global__ void unpack_all(Cube cube, int step) { unpack(cube, step); }
__global__ void update_all(Cube cube, int turn) { update(cube, turn); }

__device__ void meet_other_blocks(const Cube& cube, int meetings) {
  __syncthreads();
  if (threadIdx.x == 0) {
    __threadfence();
    atomicAdd(cube.arrivals, 1ULL);
    while (atomicAdd(cube.arrivals, 0ULL) < static_cast<unsigned long long>(meetings) * gridDim.x) {
    }
    __threadfence();
  }
  __syncthreads();
}

// The plan's threshold is the number of blocks, so it goes when the last has packed, and none waits for that.
__global__ void all_steps(Cube cube, int steps) {
  for (int step = 0; step < steps; ++step) {
    pack(cube, step % 2);
    shmemx_plan_fire_block(cube.plans[step % 2]);
    unpack(cube, step);
    meet_other_blocks(cube, 2 * step + 1);
    update(cube, step % 2);
    meet_other_blocks(cube, 2 * step + 2);
  }
}

// Calls send(dest, source, count, signal, pe) for each neighbour.
template <class Send>
void to_each_neighbour(const Cube& cube, int turn, Send send) {
  for (int d = 0; d < kDirections; ++d) {
    if (d == kHere) continue;
    send(cube.incoming + cube.buffer(turn, opposite(d)), cube.outgoing + cube.buffer(turn, d), cube.size(d),
         &cube.signals[turn * kDirections + opposite(d)], cube.neighbour(d));
  }
}

void drive(const Cube& cube, int steps, unsigned blocks, Drive how) {
  if (how == Drive::kernel) return shmemx::launch_cooperative(all_steps, blocks, kThreads, nullptr, cube, steps);
  for (int step = 0; step < steps; ++step) {
    shmemx::launch(pack_all, blocks, kThreads, nullptr, cube, step % 2);
    if (how == Drive::stream) {
      shmemx_plan_fire_on_stream(cube.plans[step % 2], nullptr);
    } else {
      shmemx::synchronize();
      to_each_neighbour(cube, step % 2, [&](unsigned* to, unsigned* from, int count, uint64_t* signal, int pe) {
        shmem_uint_put_signal_nbi(to, from, count, signal, step / 2 + 1, SHMEM_SIGNAL_SET, pe);
      });
      shmem_quiet();
    }
    shmemx::launch(unpack_all, blocks, kThreads, nullptr, cube, step);
    shmemx::launch(update_all, blocks, kThreads, nullptr, cube, step % 2);
  }
}

// The whole grid on one PE, with no communication. Without `now` it only fills the grid.
__global__ void step_alone(Cube cube, unsigned* next, const unsigned* now) {
  const int nx = cube.pes[0] * cube.side, ny = cube.pes[1] * cube.side, nz = cube.pes[2] * cube.side;
  for (int i = grid_rank(); i < nx * ny * nz; i += grid_size()) {
    next[i] = now == nullptr ? static_cast<unsigned>(scrambled(i)) : stencil([&](int x, int y, int z) {
      return now[cube.whole(i % nx + x, i / nx % ny + y, i / nx / ny + z, cube.side)];
    });
  }
}

std::vector<unsigned> solve_alone(const Cube& cube, int steps, unsigned blocks) {
  const size_t count = static_cast<size_t>(cube.size(kHere)) * shmem_n_pes();
  auto* grids = static_cast<unsigned*>(shmemx::malloc_private(2 * count * sizeof(unsigned)));
  for (int step = 0; step <= steps; ++step) {
    shmemx::launch(step_alone, blocks, kThreads, nullptr, cube, grids + step % 2 * count,
                   step == 0 ? nullptr : grids + (1 - step % 2) * count);
  }
  const std::vector<unsigned> whole = download(grids + steps % 2 * count, count);
  shmemx::free_private(grids);
  std::vector<unsigned> mine(cube.size(kHere));
  for (int i = 0; i < cube.size(kHere); ++i) mine[i] = whole[cube.in_whole(i)];
  return mine;
}

// The prime factors of the number of PEs are dealt to the axes in turn.
Cube cube_of_this_pe(int side) {
  Cube cube{};
  cube.side = side;
  cube.pes[0] = cube.pes[1] = cube.pes[2] = 1;
  for (int left = shmem_n_pes(), factor = 2, axis = 0; left > 1; ++factor) {
    for (; left % factor == 0; left /= factor) cube.pes[axis++ % 3] *= factor;
  }
  for (int axis = 0, me = shmem_my_pe(); axis < 3; me /= cube.pes[axis++]) cube.place[axis] = me % cube.pes[axis];
  return cube;
}

// Returns how many cells are wrong.
long solve(Cube cube, int steps, unsigned blocks, Drive how, const std::vector<unsigned>& reference) {
  const auto padded = static_cast<size_t>(cube.at(0, 0, cube.side + 2));
  cube.cells[0] = symmetric<unsigned>(2 * padded + 2 * cube.buffer(2, 0));
  cube.cells[1] = cube.cells[0] + padded;
  cube.outgoing = cube.cells[1] + padded;
  cube.incoming = cube.outgoing + cube.buffer(2, 0);
  cube.signals = symmetric<uint64_t>(size_t{2} * kDirections);
  cube.arrivals = symmetric<unsigned long long>(1);
  for (int turn = 0; turn < 2; ++turn) {
    shmemx_plan_t plan = cube.plans[turn] = shmemx_plan_create();
    to_each_neighbour(cube, turn, [&](unsigned* to, unsigned* from, int count, uint64_t* signal, int pe) {
      shmemx_plan_uint_put_signal(plan, to, from, count, signal, 0, SHMEMX_SIGNAL_ROUND, pe);
    });
    if (how == Drive::kernel) shmemx_plan_set_threshold(plan, static_cast<int>(blocks));
    shmemx_plan_commit(plan);
  }
  shmemx::launch(fill, blocks, kThreads, nullptr, cube);

  const double time = seconds([&] { drive(cube, steps, blocks, how); });

  const std::vector<unsigned> cells = download(cube.cells[steps % 2], padded);
  std::vector<unsigned> mine(cube.size(kHere));
  for (int i = 0; i < cube.size(kHere); ++i) mine[i] = cells[cube.cell(kHere, i, 0)];
  const long wrong = differences(mine, reference);
  if (shmem_my_pe() == 0) {
    std::printf("halo3d: %d x %d x %d cubes of side %d, %s: %.1f us a step; %s\n", cube.pes[0], cube.pes[1],
                cube.pes[2], cube.side, describe(how, cube.plans[0]).c_str(), time * 1e6 / steps, verdict(wrong));
  }
  for (shmemx_plan_t plan : cube.plans) shmemx_plan_destroy(plan);
  for (void* memory : std::initializer_list<void*>{cube.arrivals, cube.signals, cube.cells[0]}) shmem_free(memory);
  return wrong;
}

}  // namespace

int main(int argc, char** argv) {
  shmem_init();
  const char* usage = "halo3d [SIDE [STEPS [all|host|stream|kernel]]]";
  // The whole grid's cells are counted in an int.
  const auto largest = static_cast<long>(std::cbrt(1e9 / shmem_n_pes()));
  const Cube cube = cube_of_this_pe(static_cast<int>(number(argc, argv, 1, 64, 1, largest, usage)));
  const auto steps = static_cast<int>(number(argc, argv, 2, 100, 1, 1 << 29, usage));
  const std::vector<Drive> ways = drives(argc, argv, 3, usage);
  // The GPU copies with its multiprocessors too, so the long kernel leaves half of them free.
  const unsigned blocks = (shmemx::resident_blocks(all_steps, kThreads) + 1) / 2;
  const std::vector<unsigned> reference = solve_alone(cube, steps, blocks);
  long wrong = 0;
  for (const Drive how : ways) wrong += solve(cube, steps, blocks, how, reference);
  shmem_finalize();
  return wrong == 0 ? 0 : 1;
}
