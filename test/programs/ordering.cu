// Fence, quiet, signals and barriers order what they should, on every path and across paths.
#include <thread>

#include "harness.hpp"

using namespace test;

namespace {

enum Means : int { kFenceThenFlag, kQuietThenFlag, kSignal };

__device__ void send_round(Means means, int* dest, int* source, size_t count, uint64_t* flag, int round) {
  for (size_t i = threadIdx.x; i < count; i += blockDim.x) source[i] = static_cast<int>(noise(round, i));
  if (means == kSignal) return shmemx_int_put_signal_block(dest, source, count, flag, round, SHMEM_SIGNAL_SET, next());
  shmemx_int_put_block(dest, source, count, next());
  if (threadIdx.x != 0) return;
  if (means == kFenceThenFlag) {
    shmem_fence();
  } else {
    shmem_quiet();
  }
  shmem_uint64_p(flag, round, next());
}

// The receiver is already spinning when the data comes, and reads it the moment that the flag is up.
__global__ void pass_rounds(Means means, int* dest, int* source, int* copy, size_t count, uint64_t* flags, int rounds,
                            int* line) {
  for (int round = 1; round <= rounds; ++round) {
    send_round(means, dest, source, count, &flags[0], round);
    if (threadIdx.x == 0) shmem_uint64_wait_until(&flags[0], SHMEM_CMP_EQ, round);
    __syncthreads();
    if (copy != nullptr) shmemx_int_get_block(copy, dest, count, me());
    const int* arrived = copy != nullptr ? copy : dest;
    for (size_t i = threadIdx.x; i < count; i += blockDim.x)
      CLAIM(line, arrived[count - 1 - i] == static_cast<int>(noise(round, count - 1 - i)));
    __syncthreads();
    if (threadIdx.x == 0) {
      shmem_uint64_p(&flags[1], round, previous());
      shmem_uint64_wait_until(&flags[1], SHMEM_CMP_EQ, round);
    }
    __syncthreads();
  }
}

void check_rounds(Space data, Space flag) {
  for (const Means means : {kFenceThenFlag, kQuietThenFlag, kSignal}) {
    for (const size_t count : {1, 300, 100000}) {
      note("means", means, "count", count, "data", data, "flag", flag);
      const Array<int> dest(count, data), source(count), copy(count);
      const Array<uint64_t> flags(2, flag);
      const Verdict verdict(kBlock);
      shmemx::launch(pass_rounds, 1, kEmulated ? 32 : 256, nullptr, means, dest.data(), source.data(),
                     data == kGpuHeap ? nullptr : copy.data(), count, flags.data(), kEmulated ? 6 : 40, verdict.line());
      EXPECT_CLAIMS(verdict);
    }
  }
}

TEST(data_arrives_before_its_flag) { check_rounds(kGpuHeap, kGpuHeap); }

TEST(it_also_does_when_they_take_different_paths) {
  check_rounds(kHostHeap, kGpuHeap);
  check_rounds(kGpuHeap, kHostHeap);
}

TEST(it_also_does_when_the_same_calls_are_made_again) {
  constexpr size_t kCount = 300;
  for (const Means means : {kFenceThenFlag, kSignal}) {
    const Array<int> dest(kCount), source(kCount);
    const Array<uint64_t> flags(2);
    const Verdict verdict(kBlock);
    repeat_with_pauses([&](int /*round*/) {
      shmemx::launch(pass_rounds, 1, 32, nullptr, means, dest.data(), source.data(), static_cast<int*>(nullptr), kCount,
                     flags.data(), 2, verdict.line());
      EXPECT_CLAIMS(verdict);
      flags.write({0, 0});
    });
  }
}

// A word goes through the inbox and an array through the copier, and each overwrites the other.
struct Overwrite {
  __host__ __device__ static void run(long* dest, const long* array, size_t count) {
    for (size_t i = 0; i < 40; ++i) {
      shmem_long_p(dest + i * count, -1, next());
      shmem_fence();
      shmem_long_put(dest + i * count, array, count, next());
      shmem_fence();
      shmem_long_p(dest + i * count + count - 1, -2, next());
    }
  }
};

TEST(a_fence_orders_small_and_large_writes_to_one_place) {
  constexpr size_t kCount = 600;
  for (const Scope scope : {kHost, kThread}) {
    note("scope", scope);
    const Array<long> dest(40 * kCount), array(kCount);
    array.write(std::vector<long>(kCount, 7));
    run_from<Overwrite>(scope, dest.data(), array.data(), kCount);
    settle();
    const std::vector<long> result = dest.read();
    for (size_t i = 0; i < result.size(); ++i) EXPECT(result[i] == (i % kCount == kCount - 1 ? -2 : 7));
  }
}

__global__ void update_then_fetch(int* words, int* line) {
  int* word = words + threadIdx.x;
  for (int turn = 0; turn < 20; ++turn) {
    shmem_int_p(word, -1, next());
    shmem_int_p(word, turn, next());
    shmem_int_atomic_add(word, 5, next());
    CLAIM(line, shmem_int_atomic_fetch_add(word, 1, next()) == turn + 5);
  }
}

TEST(a_threads_operations_on_one_word_keep_their_order) {
  const Array<int> words(64);
  const Verdict verdict(kBlock);
  shmemx::launch(update_then_fetch, 1, 64, nullptr, words.data(), verdict.line());
  EXPECT_CLAIMS(verdict);
}

__global__ void reduce_as_barrier(int* halos, int* sum, int* line) {
  for (int round = 1; round <= 200; ++round) {
    shmem_int_p(halos + round % 2, round, next());
    shmem_quiet();
    shmem_int_max_reduce(SHMEM_TEAM_WORLD, sum, sum, 1);
    CLAIM(line, halos[round % 2] == round);
  }
}

TEST(after_a_small_reduction_the_peers_completed_puts_are_seen) {
  const Array<int> halos(2), sum(1);
  const Verdict verdict(kThread);
  shmemx::launch(reduce_as_barrier, 1, 1, nullptr, halos.data(), sum.data(), verdict.line());
  EXPECT_CLAIMS(verdict);
}

__global__ void signal_self(int* dest, const int* on_host, size_t count, uint64_t* flag, int* line) {
  shmem_int_put_signal_nbi(dest, on_host, count, flag, 1, SHMEM_SIGNAL_SET, me());
  shmem_signal_wait_until(flag, SHMEM_CMP_EQ, 1);
  CLAIM(line, dest[count - 1] == 9);
}

TEST(a_signal_follows_data_that_comes_from_a_host_space) {
  constexpr size_t kCount = 20000;
  const Array<int> dest(kCount), source(kCount, kHostHeap);
  const Array<uint64_t> flag(1);
  const Verdict verdict(kThread);
  source.write(std::vector<int>(kCount, 9));
  shmemx::launch(signal_self, 1, 1, nullptr, dest.data(), source.data(), kCount, flag.data(), verdict.line());
  EXPECT_CLAIMS(verdict);
}

__global__ void test_until_set(uint64_t* flag) {
  while (shmem_uint64_test(flag, SHMEM_CMP_EQ, 1) == 0) {
  }
}

TEST(the_host_reaches_a_grid_that_fills_the_gpu_and_polls) {
  constexpr size_t kCount = 1 << 18;
  const Array<int> dest(kCount), source(kCount);
  const Array<uint64_t> flag(1);
  const unsigned threads = kEmulated ? 32 : 1024;
  source.write(std::vector<int>(kCount, me()));
  shmemx::launch_cooperative(test_until_set, 0, threads, nullptr, flag.data());
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  shmem_int_put_signal(dest.data(), source.data(), kCount, flag.data(), 1, SHMEM_SIGNAL_SET, next());
  shmemx::synchronize();
  EXPECT(dest.read() == std::vector<int>(kCount, previous()));
}

// Words, short arrays and fetches, so that messages of every kind cross the ring's end.
__global__ void flood(unsigned* sums, unsigned* arrays, int turns, int* line) {
  const unsigned rank = blockIdx.x * blockDim.x + threadIdx.x;
  unsigned own[9];
  for (int turn = 0; turn < turns; ++turn) {
    shmem_uint_atomic_add(sums + rank % 64, 1, (me() + turn) % pes());
    if (turn % 8 != 0) continue;
    for (unsigned& value : own) value = rank;
    shmem_uint_put(arrays + size_t{9} * rank, own, 9, next());
  }
  shmem_quiet();
  CLAIM(line, shmem_uint_g(arrays + size_t{9} * rank + 8, next()) == rank);
}

TEST(a_full_ring_loses_nothing) {
  const unsigned blocks = kEmulated ? 16 : 64;
  const int turns = (kEmulated ? 96 : 48) / pes() * pes();
  for (const Space space : {kGpuHeap, kHostHeap}) {
    note("space", space);
    const Array<unsigned> sums(64, space), arrays(size_t{9} * 256 * blocks, space);
    const Verdict verdict(kBlock);
    shmemx::launch(flood, blocks, 256, nullptr, sums.data(), arrays.data(), turns, verdict.line());
    EXPECT_CLAIMS(verdict);
    EXPECT(sums.read() == std::vector<unsigned>(64, blocks * 4 * turns));
  }
}

__global__ void put_and_leave(int* dest, const int* source, size_t count) {
  shmemx_int_put_nbi_block(dest, source, count, next());
}

__global__ void quiet_then_flag(uint64_t* flag) {
  shmem_quiet();
  shmem_uint64_atomic_inc(flag, next());
}

TEST(a_later_kernel_a_stream_or_the_host_completes_what_a_kernel_left) {
  constexpr size_t kCount = 1 << 20;
  for (const Scope scope : {kThread, kStream, kHost}) {
    note("scope", scope);
    const Array<int> dest(kCount), source(kCount);
    const Array<uint64_t> flag(1, kHostHeap);
    source.write(std::vector<int>(kCount, me() + 1));
    shmemx::launch(put_and_leave, 1, 64, nullptr, dest.data(), source.data(), kCount);
    if (scope == kThread) shmemx::launch(quiet_then_flag, 1, 1, nullptr, flag.data());
    if (scope == kStream) {
      shmemx_quiet_on_stream(nullptr);
      shmemx_signal_op_on_stream(flag.data(), 1, SHMEM_SIGNAL_ADD, next(), nullptr);
    }
    shmemx::synchronize();
    if (scope == kHost) {
      shmem_quiet();
      shmem_uint64_atomic_inc(flag.data(), next());
    }
    shmem_uint64_wait_until(flag.data(), SHMEM_CMP_EQ, 1);
    EXPECT(dest.read() == std::vector<int>(kCount, previous() + 1));
  }
}

__global__ void barrier_rounds(Scope scope, int* slots, int rounds, int* line) {
  for (int round = 1; round <= rounds; ++round) {
    int* row = slots + round % 2 * pes();
    for (int pe = static_cast<int>(threadIdx.x); pe < pes(); pe += static_cast<int>(blockDim.x))
      shmem_int_p(row + me(), round, pe);
    if (scope == kThread) shmem_barrier_all();
    if (scope == kWarp) shmemx_barrier_all_warp();
    if (scope == kBlock) shmemx_barrier_all_block();
    for (int pe = 0; pe < pes(); ++pe) CLAIM(line, row[pe] == round);
  }
}

TEST(a_barrier_completes_every_pes_puts) {
  for (const Scope scope : {kThread, kWarp, kBlock}) {
    note("scope", scope);
    const Array<int> slots(2 * static_cast<size_t>(pes()));
    const Verdict verdict(scope);
    shmemx::launch(barrier_rounds, 1,
                   scope == kThread ? 1
                   : scope == kWarp ? 32
                                    : 80,
                   nullptr, scope, slots.data(), 30, verdict.line());
    EXPECT_CLAIMS(verdict);
  }
}

TEST(a_stream_waits_for_words_and_signals) {
  const Array<long> words(3), copy(3);
  const Array<uint64_t> signal(1);
  const shmemx::Stream stream = shmemx::create_stream();
  shmemx_signal_wait_until_on_stream(signal.data(), SHMEM_CMP_EQ, 9, stream);
  shmemx_long_wait_until_all_on_stream(words.data(), 3, nullptr, SHMEM_CMP_EQ, 4, stream);
  shmemx_long_get_on_stream(copy.data(), words.data(), 3, me(), stream);
  shmem_barrier_all();
  shmem_signal_set(signal.data(), 9, next());
  shmem_barrier_all();
  for (int i = 0; i < 3; ++i) shmem_long_p(words + i, 4, next());
  shmem_quiet();
  shmemx::synchronize(stream);
  shmemx::destroy_stream(stream);
  EXPECT(copy.read() == std::vector<long>(3, 4));
}

}  // namespace

int main(int argc, char** argv) { return run(argc, argv); }
