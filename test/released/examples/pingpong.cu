// Two PEs hit a ball back and forth, and a kernel changes it at each hit. The same game is driven three ways: by the
// host, by a plan that a stream fires, and by a plan that one long kernel fires.
#include "common.hpp"

namespace {

struct Table {
  unsigned *arrived, *leaving;
  size_t count;
  uint64_t* hits;  // that have come from the other side
  int side;        // 0 serves
  shmemx_plan_t send;

  // The server starts with the ball in hand.
  __host__ __device__ uint64_t hits_before(int round) const { return round - 1 + side; }
};

__host__ __device__ unsigned spun(unsigned value, int side) { return value * 31 + static_cast<unsigned>(side) + 1; }

__device__ void spin(const Table& table) {
  for (size_t i = threadIdx.x; i < table.count; i += blockDim.x) table.leaving[i] = spun(table.arrived[i], table.side);
}

__global__ void hit(Table table) { spin(table); }

__global__ void __launch_bounds__(1024) play(Table table, int rounds) {
  for (int round = 1; round <= rounds; ++round) {
    if (threadIdx.x == 0) shmem_signal_wait_until(table.hits, SHMEM_CMP_GE, table.hits_before(round));
    __syncthreads();
    spin(table);
    shmemx_plan_fire_block(table.send);
  }
}

void drive(const Table& table, int rounds, Drive how) {
  if (how == Drive::kernel) shmemx::launch(play, 1, 1024, nullptr, table, rounds);
  for (int round = 1; round <= rounds && how == Drive::stream; ++round) {
    shmemx_signal_wait_until_on_stream(table.hits, SHMEM_CMP_GE, table.hits_before(round), nullptr);
    shmemx::launch(hit, 1, 1024, nullptr, table);
    shmemx_plan_fire_on_stream(table.send, nullptr);
  }
  for (int round = 1; round <= rounds && how == Drive::host; ++round) {
    shmem_signal_wait_until(table.hits, SHMEM_CMP_GE, table.hits_before(round));
    shmemx::launch(hit, 1, 1024, nullptr, table);
    shmemx::synchronize();
    shmem_uint_put_signal(table.arrived, table.leaving, table.count, table.hits, round, SHMEM_SIGNAL_SET,
                          1 - table.side);
  }
  shmemx_signal_wait_until_on_stream(table.hits, SHMEM_CMP_GE, rounds, nullptr);
}

// Returns how many elements are wrong.
long game(size_t count, int rounds, Drive how) {
  const int side = shmem_my_pe();
  const Table table{symmetric<unsigned>(count), symmetric<unsigned>(count), count, symmetric<uint64_t>(1), side,
                    shmemx_plan_create()};
  shmemx_plan_uint_put_signal(table.send, table.arrived, table.leaving, count, table.hits, 0, SHMEMX_SIGNAL_ROUND,
                              1 - side);
  shmemx_plan_commit(table.send);
  std::vector<unsigned> reference(count);
  for (size_t i = 0; i < count; ++i) reference[i] = static_cast<unsigned>(scrambled(i));
  if (side == 0) shmemx::copy(table.arrived, reference.data(), count * sizeof(unsigned));

  const double time = seconds([&] { drive(table, rounds, how); });

  for (int hits = 0; hits < 2 * rounds - side; ++hits) {
    for (unsigned& value : reference) value = spun(value, hits % 2);
  }
  const long wrong = differences(download(table.arrived, count), reference);
  if (side == 0) {
    std::printf("pingpong: %zu elements, %s: %.1f us a round trip; %s\n", count, describe(how, table.send).c_str(),
                time * 1e6 / rounds, verdict(wrong));
  }
  shmemx_plan_destroy(table.send);
  for (void* memory : std::initializer_list<void*>{table.hits, table.leaving, table.arrived}) shmem_free(memory);
  return wrong;
}

}  // namespace

int main(int argc, char** argv) {
  shmem_init();
  const char* usage = "oshrun -n 2 pingpong [ELEMENTS [ROUNDS [all|host|stream|kernel]]]";
  const auto count = static_cast<size_t>(number(argc, argv, 1, 256, 1, 1L << 32, usage));
  const auto rounds = static_cast<int>(number(argc, argv, 2, 500, 1, 1L << 29, usage));
  if (shmem_n_pes() != 2) refuse(usage);
  long wrong = 0;
  for (const Drive how : drives(argc, argv, 3, usage)) wrong += game(count, rounds, how);
  shmem_finalize();
  return wrong == 0 ? 0 : 1;
}
