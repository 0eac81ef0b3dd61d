// Kernels that were compiled with the direct path alone.
#define KSHMEM_PATHS KSHMEM_PATH_DIRECT
#include "harness.hpp"

using namespace test;

namespace {

constexpr size_t kCount = 20000;

__global__ void put_and_sum(int* source, int* dest) {
  shmemx_int_put_block(dest, source, kCount, next());
  shmemx_barrier_all_block();
  shmemx_int_sum_reduce_block(SHMEM_TEAM_WORLD, source, dest, kCount);
}

TEST(a_put_and_a_large_reduction_need_no_other_path) {
  const Array<int> source(kCount), dest(kCount);
  source.write(std::vector<int>(kCount, me() + 1));
  shmemx::launch(put_and_sum, 1, 64, nullptr, source.data(), dest.data());
  settle();
  EXPECT(source.read() == std::vector<int>(kCount, pes() * (pes() + 1) / 2));
}

}  // namespace

int main(int argc, char** argv) { return run(argc, argv); }
