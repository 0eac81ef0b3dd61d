// Locks in a job of more than eight PEs on several nodes, where a waiter is woken by the holder before it.
#include "harness.hpp"

using namespace test;

namespace {

__host__ __device__ void count_under_lock(long* lock, int* counter, int times, bool by_testing) {
  for (int i = 0; i < times; ++i) {
    if (!by_testing) shmem_set_lock(lock);
    while (by_testing && shmem_test_lock(lock) != 0) {
    }
    shmem_int_p(counter, shmem_int_g(counter, pes() - 1) + 1, pes() - 1);
    shmem_clear_lock(lock);
  }
}

__global__ void count_in_lanes(long* lock, int* counter) {
  shmemx::with_lock(lock, [=] { shmem_int_p(counter, shmem_int_g(counter, pes() - 1) + 1, pes() - 1); });
}

void expect_count(const Array<int>& counter, int count) {
  settle();
  if (me() == pes() - 1) EXPECT(counter.read()[0] == count);
}

// Close to 2^32 turns, where tickets start again from 0.
TEST(one_caller_on_each_pe_keeps_the_others_out_also_as_tickets_wrap) {
  const Array<long> lock(1, kHostHeap);
  const Array<int> counter(1, kHostHeap);
  if (me() == 0) lock.write({-(3L * pes() << 32)});
  settle();
  count_under_lock(lock.data(), counter.data(), 10, false);
  expect_count(counter, 10 * pes());
  if (me() == 1) EXPECT(shmem_test_lock(lock.data()) == 0 && shmem_test_lock(lock.data()) == 1);
}

TEST(so_do_more_threads_and_lanes_than_there_are_pes) {
  for (const Space space : {kGpuHeap, kGlobals}) {
    note("space", space);
    const Array<long> lock(1, space);
    const Array<int> counter(1);
    shmemx::launch(count_in_lanes, 2, 2, nullptr, lock.data(), counter.data());
    std::thread other(count_under_lock, lock.data(), counter.data(), 2, me() == 3);
    count_under_lock(lock.data(), counter.data(), 2, false);
    other.join();
    expect_count(counter, 8 * pes());
  }
}

// The PEs ask from the last to the first, each once the queue on PE 0 has grown by the one before.
TEST(callers_get_the_lock_in_the_order_in_which_they_asked) {
  const Array<long> lock(1, kHostHeap);
  const Array<int> served(1, kHostHeap);
  const int place = pes() - 1 - me();
  const auto await_length = [&](int length) {
    while ((shmem_long_atomic_fetch(lock.data(), 0) & 0xffff) != length)
      std::this_thread::sleep_for(std::chrono::milliseconds(2));
  };
  await_length(place);
  shmem_set_lock(lock.data());
  if (place == 0) await_length(pes());
  EXPECT(shmem_int_atomic_fetch_inc(served.data(), 0) == place);
  shmem_clear_lock(lock.data());
}

}  // namespace

int main(int argc, char** argv) {
  int provided = 0;
  shmem_init_thread(SHMEM_THREAD_MULTIPLE, &provided);
  test_run_cases(argc, argv);
  shmem_finalize();
  return 0;
}
