// What breaks where the lanes of a warp run in lock step: locks, waits for room in the ring, and rounds of a plan.
// With `naive-lock` or `naive-wait` it makes a mistake that matters only there.
#include "harness.hpp"

using namespace test;

namespace {

constexpr unsigned kLocks = 8, kThreads = 72;

__device__ void count_one(int* counter) { shmem_int_p(counter, shmem_int_g(counter, 0) + 1, 0); }

enum Manner : int { kWithLock, kByTesting, kBySetting };

__global__ void share_a_lock(Manner manner, long* lock, int* counter) {
  if (threadIdx.x % 9 != 0) return;
  if (manner == kWithLock) return shmemx::with_lock(lock, [=] { count_one(counter); });
  if (manner == kBySetting) {
    shmem_set_lock(lock);
    count_one(counter);
    return shmem_clear_lock(lock);
  }
  for (bool done = false; !done;) {
    done = shmem_test_lock(lock) == 0;
    if (!done) continue;
    count_one(counter);
    shmem_clear_lock(lock);
  }
}

// Odd warps list the locks backwards.
__global__ void take_a_lock_each(long* locks, int* counters) {
  const unsigned lane = threadIdx.x % warpSize, index = threadIdx.x / warpSize % 2 == 0 ? lane : kLocks - 1 - lane;
  if (lane >= kLocks) return;
  shmem_set_lock(locks + index);
  count_one(counters + index);
  shmem_clear_lock(locks + index);
}

// A ring holds some 1,000 of these messages.
constexpr size_t kWords = 1024;
constexpr unsigned kBlocks = 2, kFullBlock = 1024;

__global__ void __launch_bounds__(kFullBlock) fetch_much(uint32_t* own, const uint32_t* far) {
  shmem_uint32_get(own + (blockIdx.x * blockDim.x + threadIdx.x) * kWords, far + threadIdx.x, kWords, next());
}

__global__ void fire(shmemx_plan_t plan) { shmemx_plan_fire(plan); }

// Each lane waits for the one before it.
__global__ void pass_along(long* word) {
  shmem_long_wait_until(word, SHMEM_CMP_GE, threadIdx.x);
  shmem_long_atomic_inc(word, me());
}

void contend(Manner manner) {
  const Array<long> lock(1);
  const Array<int> counter(1);
  shmemx::launch(share_a_lock, 2, kThreads, nullptr, manner, lock.data(), counter.data());
  settle();
  if (me() == 0) EXPECT(counter.read()[0] == 16 * pes());
}

}  // namespace

TEST(the_lanes_of_a_warp_share_a_lock) {
  for (const Manner manner : {kWithLock, kByTesting}) contend(manner);
}

TEST(warps_whose_lanes_want_the_same_locks_in_other_orders_all_get_them) {
  const Array<long> locks(kLocks);
  const Array<int> counters(kLocks);
  shmemx::launch(take_a_lock_each, 1, 128, nullptr, locks.data(), counters.data());
  settle();
  const std::vector<int> counts = counters.read();
  if (me() == 0) EXPECT(counts == std::vector<int>(kLocks, 2 * pes()) || counts == std::vector<int>(kLocks, 4 * pes()));
}

TEST(lanes_that_overfill_the_ring_all_get_room) {
  std::vector<uint32_t> values(kWords + kFullBlock), got(kWords * kBlocks * kFullBlock);
  for (size_t i = 0; i < values.size(); ++i) values[i] = noise(me(), i);
  const Array<uint32_t> far(values.size());
  far.write(values);
  auto* own = static_cast<uint32_t*>(shmemx::malloc_private(got.size() * sizeof(uint32_t)));
  shmem_barrier_all();
  shmemx::launch(fetch_much, kBlocks, kFullBlock, nullptr, own, far.data());
  shmemx::copy(got.data(), own, got.size() * sizeof(uint32_t));
  for (size_t i = 0; i < got.size(); ++i) EXPECT(got[i] == noise(next(), i / kWords % kFullBlock + i % kWords));
  settle();
  shmemx::free_private(own);
}

TEST(the_lanes_of_a_warp_fire_one_plan) {
  const Array<uint64_t> sum(1);
  shmemx_plan_t plan = shmemx_plan_create();
  shmemx_plan_uint64_atomic_add(plan, sum.data(), 1, next());
  shmemx_plan_commit(plan);
  shmemx::launch(fire, 1, kThreads, nullptr, plan);
  shmemx::synchronize();
  shmemx_plan_wait(plan, SHMEMX_ALL_ROUNDS);
  settle();
  EXPECT(sum.read()[0] == kThreads);
  shmemx_plan_destroy(plan);
}

int main(int argc, char** argv) {
  const std::string mistake = argc == 2 ? argv[1] : "";
  if (mistake != "naive-lock" && mistake != "naive-wait") return run(argc, argv);
  shmem_init();
  if (mistake == "naive-lock") {
    contend(kBySetting);
  } else {
    const Array<long> word(1);
    shmemx::launch(pass_along, 1, 4, nullptr, word.data());
  }
  std::puts("it has got away with it");
  shmem_finalize();
  return 0;
}
