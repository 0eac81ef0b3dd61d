// Atomics, locks, waits and tests, from the host and from kernels.
#include "harness.hpp"

using namespace test;

namespace {

// Each works on a word of the next PE that nobody else touches. `top` has the sign bit set, to catch lost bits.
template <class T>
__host__ __device__ void check_arithmetic(T* word, int* line) {
  const int pe = next();
  const auto top = static_cast<T>(uint64_t{3} << (8 * sizeof(T) - 2));
  shmem_atomic_set(word, top, pe);
  shmem_fence();
  shmem_atomic_add(word, T{5}, pe);
  shmem_atomic_inc(SHMEM_CTX_DEFAULT, word, pe);
  shmem_fence();
  CLAIM(line, shmem_atomic_fetch_add(word, T{10}, pe) == top + 6);
  CLAIM(line, shmem_atomic_fetch_inc(word, pe) == top + 16);
  CLAIM(line, shmem_atomic_compare_swap(word, T{17}, T{1}, pe) == top + 17);
  CLAIM(line, shmem_atomic_compare_swap(word, static_cast<T>(top + 17), T{2}, pe) == top + 17);
  CLAIM(line, shmem_atomic_swap(word, T{3}, pe) == 2);
  T old[5] = {};
  shmem_atomic_fetch_add_nbi(&old[0], word, T{4}, pe);
  shmem_quiet();
  shmem_atomic_fetch_inc_nbi(&old[1], word, pe);
  shmem_quiet();
  shmem_atomic_compare_swap_nbi(&old[2], word, T{8}, T{9}, pe);
  shmem_quiet();
  shmem_atomic_swap_nbi(&old[3], word, top, pe);
  shmem_quiet();
  shmem_atomic_fetch_nbi(&old[4], word, pe);
  shmem_quiet();
  CLAIM(line, old[0] == 3 && old[1] == 7 && old[2] == 8 && old[3] == 9 && old[4] == top);
  CLAIM(line, shmem_atomic_fetch(word + 1, pe) == 0);
}

template <class T>
__host__ __device__ void check_bitwise(T* word, int* line) {
  const int pe = next();
  shmem_atomic_set(word, T{0xf0}, pe);
  shmem_fence();
  CLAIM(line, shmem_atomic_fetch_or(word, T{0x33}, pe) == 0xf0);
  CLAIM(line, shmem_atomic_fetch_and(word, T{0x3e}, pe) == 0xf3);
  CLAIM(line, shmem_atomic_fetch_xor(word, T{0x11}, pe) == 0x32);
  shmem_atomic_or(word, T{0x101}, pe);
  shmem_fence();
  shmem_atomic_and(word, T{0x1fd}, pe);
  shmem_fence();
  shmem_atomic_xor(word, T{0x21}, pe);
  shmem_fence();
  T old = 0;
  shmem_atomic_fetch_or_nbi(&old, word, T{0}, pe);
  shmem_quiet();
  CLAIM(line, old == 0x100);
}

struct EveryAtomic {
  __host__ __device__ static void run(uint64_t* words, int* line) {
    check_arithmetic(reinterpret_cast<int*>(words), line);
    check_arithmetic(words + 2, line);
    check_bitwise(reinterpret_cast<unsigned*>(words + 4), line);
    check_bitwise(reinterpret_cast<int64_t*>(words + 5), line);
    auto* single = reinterpret_cast<float*>(words + 6);
    auto* twice = reinterpret_cast<double*>(words + 7);
    shmem_float_atomic_set(single, 1.5F, next());
    shmemx_double_atomic_add(twice, -0.25, next());
    shmem_fence();
    CLAIM(line, shmemx_float_atomic_fetch_add(single, 2.0F, next()) == 1.5F);
    CLAIM(line, shmem_float_atomic_swap(single, -1.0F, next()) == 3.5F);
    CLAIM(line, shmemx_double_atomic_fetch_add(twice, 1.0, next()) == -0.25);
    CLAIM(line, shmem_double_atomic_fetch(twice, next()) == 0.75);
    shmem_signal_set(words + 8, 4, next());
    shmem_fence();
    shmem_signal_add(words + 8, 3, next());
    CLAIM(line, shmem_signal_wait_until(words + 8, SHMEM_CMP_GT, 4) == 7 && shmem_signal_fetch(words + 8) == 7);
  }
};

template <class Body, class T>
void check_everywhere(size_t count) {
  for (const Scope scope : {kHost, kThread}) {
    for (const Space space : kSpaces) {
      note("scope", scope, "space", space);
      const Array<T> words(count, space);
      const Verdict verdict(scope);
      run_from<Body>(scope, words.data(), verdict.line());
      EXPECT_CLAIMS(verdict);
    }
  }
}

TEST(every_atomic_returns_the_old_value_and_leaves_the_new) { check_everywhere<EveryAtomic, uint64_t>(9); }

__global__ void set_and_add(uint64_t* words, uint64_t operand) {
  shmem_uint64_atomic_set(words, operand, next());
  shmem_uint64_atomic_add(words + 1, operand, next());
}

TEST(an_atomic_that_is_made_again_takes_its_new_operand) {
  const Array<uint64_t> words(2);
  repeat_with_pauses([&](uint64_t round) {
    shmemx::launch(set_and_add, 1, 1, nullptr, words.data(), round);
    settle();
    EXPECT(words.read() == std::vector<uint64_t>{round, round * (round + 1) / 2});
  });
}

struct EveryWait {
  __host__ __device__ static void run(long* words, int* line) {
    const long values[4] = {-5, 7, 0, 7};
    const int skip_second[4] = {0, 1, 0, 0}, skip_all[4] = {1, 1, 1, 1};
    size_t found[4] = {};
    for (int i = 0; i < 4; ++i) shmem_long_p(words + i, values[i], next());
    shmem_long_wait_until_all_vector(words, 4, nullptr, SHMEM_CMP_EQ, values);
    shmem_long_wait_until(words, SHMEM_CMP_LT, 0);
    shmem_long_wait_until_all(words, 4, nullptr, SHMEM_CMP_LE, 7);
    CLAIM(line, shmem_long_test(words, SHMEM_CMP_GE, -5) == 1 && shmem_long_test(words, SHMEM_CMP_GT, -5) == 0);
    CLAIM(line, shmem_ulong_test(reinterpret_cast<unsigned long*>(words), SHMEM_CMP_GT, 7) == 1);
    CLAIM(line, shmem_short_test(reinterpret_cast<short*>(words), SHMEM_CMP_LT, 0) == 1);
    CLAIM(line, shmem_test_some(reinterpret_cast<short*>(words + 1), 4, found, nullptr, SHMEM_CMP_EQ, 0) == 3);
    CLAIM(line, shmem_int_test(reinterpret_cast<int*>(words + 1), SHMEM_CMP_NE, 7) == 0);
    CLAIM(line, shmem_long_test_all(words, 4, nullptr, SHMEM_CMP_GE, 0) == 0);
    CLAIM(line, shmem_long_test_all(words, 4, skip_all, SHMEM_CMP_GE, 99) == 1);
    CLAIM(line, shmem_long_test_all_vector(words, 4, nullptr, SHMEM_CMP_GE, values) == 1);
    CLAIM(line, shmem_long_wait_until_any(words, 4, skip_second, SHMEM_CMP_EQ, 7) == 3);
    CLAIM(line, shmem_long_wait_until_any(words, 4, skip_all, SHMEM_CMP_EQ, 99) == SIZE_MAX);
    CLAIM(line, shmem_long_test_any_vector(words, 4, nullptr, SHMEM_CMP_NE, values) == SIZE_MAX);
    CLAIM(line,
          shmem_long_wait_until_some(words, 4, found, nullptr, SHMEM_CMP_GT, 0) == 2 && found[0] == 1 && found[1] == 3);
    CLAIM(line, shmem_long_test_some_vector(words, 4, found, skip_second, SHMEM_CMP_EQ, values) == 3 && found[1] == 2);
    CLAIM(line, shmem_long_wait_until_some(nullptr, 0, nullptr, nullptr, SHMEM_CMP_EQ, 0) == 0);
    unsigned seen = 0;
    for (int i = 0; i < 200 && seen != 0b1010; ++i)
      seen |= 1U << shmem_long_test_any(words, 4, nullptr, SHMEM_CMP_EQ, 7);
    CLAIM(line, seen == 0b1010);
  }
};

TEST(waits_and_tests_compare_by_type_and_honour_the_status) { check_everywhere<EveryWait, long>(4); }

__global__ void draw_tickets(int* counter, int* drawn) {
  const int ticket = shmem_int_atomic_fetch_inc(counter, 0);
  shmem_int_atomic_add(drawn + ticket, 1, 0);
}

TEST(concurrent_fetches_each_get_their_own_value) {
  const unsigned blocks = kEmulated ? 8 : 400;
  const Array<int> counter(1), drawn(size_t{blocks} * 200 * pes());
  shmemx::launch(draw_tickets, blocks, 200, nullptr, counter.data(), drawn.data());
  settle();
  if (me() == 0) EXPECT(drawn.read() == std::vector<int>(size_t{blocks} * 200 * pes(), 1));
}

// With `total`, every thread then stays in the library until all have added, so the grid keeps the GPU full.
__global__ void add_and_wait(uint64_t* word, int adds, uint64_t total) {
  for (int i = 0; i < adds; ++i) {
    if (me() == 0) {
      atomicAdd(reinterpret_cast<unsigned long long*>(word), 1ULL);
    } else {
      shmem_uint64_atomic_add(word, 1, 0);
    }
  }
  if (total != 0 && me() == 0) shmem_uint64_wait_until(word, SHMEM_CMP_GE, total);
}

void add_from_everywhere(bool fill_the_gpu) {
  constexpr int kHostAdds = 2000;
  const Array<uint64_t> word(1);
  const unsigned threads = kEmulated ? 128 : 1024, others = kEmulated ? 2 : 8;
  const int adds = fill_the_gpu ? 4 : 50;
  static uint64_t mine, total;
  const unsigned blocks = me() == 0 && fill_the_gpu ? shmemx::resident_blocks(add_and_wait, threads) : others;
  mine = uint64_t{blocks} * threads * adds + kHostAdds;
  shmem_uint64_sum_reduce(SHMEM_TEAM_WORLD, &total, &mine, 1);
  shmemx::launch(add_and_wait, blocks, threads, nullptr, word.data(), adds, fill_the_gpu ? total : 0);
  for (int i = 0; i < kHostAdds; ++i) {
    if (i % 200 == 0) {
      EXPECT(shmem_uint64_atomic_fetch_inc(word.data(), 0) < total);
    } else {
      shmem_uint64_atomic_inc(word.data(), 0);
    }
  }
  settle();
  if (me() == 0) EXPECT(word.read()[0] == total);
}

TEST(hosts_a_local_kernel_and_peers_add_to_one_word) { add_from_everywhere(false); }
TEST(they_also_do_while_a_waiting_grid_fills_the_gpu) { add_from_everywhere(true); }

__host__ __device__ void increment_under_lock(long* lock, int* counter, int times, bool by_testing) {
  for (int i = 0; i < times; ++i) {
    if (by_testing) {
      while (shmem_test_lock(lock) != 0) {
      }
    } else {
      shmem_set_lock(lock);
    }
    shmem_int_p(counter, shmem_int_g(counter, pes() - 1) + 1, pes() - 1);
    shmem_clear_lock(lock);
  }
}

__global__ void increment_in_blocks(long* lock, int* counter, int times) {
  increment_under_lock(lock, counter, times, blockIdx.x == 0);
}

TEST(a_lock_keeps_out_hosts_and_kernels_alike) {
  for (const Space space : {kGpuHeap, kGlobals}) {
    note("space", space);
    const Array<long> lock(1, space);
    const Array<int> counter(1);
    shmemx::launch(increment_in_blocks, 3, 1, nullptr, lock.data(), counter.data(), 5);
    increment_under_lock(lock.data(), counter.data(), 5, me() % 2 == 1);
    settle();
    if (me() == pes() - 1) EXPECT(counter.read()[0] == 20 * pes());
  }
}

}  // namespace

int main(int argc, char** argv) { return run(argc, argv); }
