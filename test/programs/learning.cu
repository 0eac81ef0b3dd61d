// Ordinary calls keep their meaning when the runtime arms those that come again. Each case repeats its calls with
// pauses, in which they are learnt, so it meets them on the proxy path, on the triggered path, and on the way between.
#include <chrono>
#include <thread>

#include "harness.hpp"

using namespace test;

namespace {

constexpr size_t kCount = 5000;
constexpr int kBursts = 6, kBurst = 12;

void linger(int milliseconds) {
  settle();
  std::this_thread::sleep_for(std::chrono::milliseconds(milliseconds));
  settle();
}

struct Buffers {
  uint32_t *source, *dest;
  uint64_t* words;
  int* line;
};
enum Word : int { kFlag, kReply, kSum, kWords };

class Stage {
 public:
  Buffers buffers() const { return {source.data(), dest.data(), words.data(), verdict.line()}; }

  template <class... Parameters, class... Arguments>
  void repeat(void (*kernel)(Parameters...), Arguments... arguments) {
    for (int burst = 0; burst < kBursts; ++burst, rounds += kBurst) {
      shmemx::launch(kernel, 1, 64, nullptr, buffers(), rounds + 1, rounds + kBurst, arguments...);
      linger(10);
    }
    EXPECT_CLAIMS(verdict);
  }

  const Array<uint32_t> source{kCount}, dest{2 * kCount};
  const Array<uint64_t> words{kWords};
  const Verdict verdict{kBlock};
  int rounds = 0;
};

__device__ void fill(const Buffers& b, int round) {
  for (size_t i = threadIdx.x; i < kCount; i += blockDim.x) b.source[i] = noise(round + me(), i);
}

__device__ void check(const Buffers& b, const uint32_t* data, int seed) {
  for (size_t i = threadIdx.x; i < kCount; i += blockDim.x) CLAIM(b.line, data[i] == noise(seed, i));
  __syncthreads();
}

__device__ void receive(const Buffers& b, const uint32_t* data, int round) {
  if (threadIdx.x == 0) shmem_signal_wait_until(b.words + kFlag, SHMEM_CMP_EQ, round);
  __syncthreads();
  check(b, data, round + previous());
  if (threadIdx.x == 0) {
    shmem_signal_set(b.words + kReply, round, previous());
    shmem_signal_wait_until(b.words + kReply, SHMEM_CMP_EQ, round);
  }
  __syncthreads();
}

__global__ void signalled(Buffers b, int first, int last, size_t at) {
  for (int round = first; round <= last; ++round) {
    fill(b, round);
    shmemx_uint32_put_signal_nbi_block(b.dest + at, b.source, kCount, b.words + kFlag, round, SHMEM_SIGNAL_SET, next());
    receive(b, b.dest + at, round);
  }
}

TEST(a_signal_that_changes_each_round_follows_its_data) { Stage().repeat(signalled, size_t{0}); }

// With `wander` the data goes to a new place each round, so only the flag can be learnt.
__global__ void fenced(Buffers b, int first, int last, bool wander) {
  for (int round = first; round <= last; ++round) {
    uint32_t* dest = b.dest + (wander ? round : 0);
    fill(b, round);
    shmemx_uint32_put_nbi_block(dest, b.source, kCount, next());
    if (threadIdx.x == 0) {
      shmem_fence();
      if (wander) shmem_uint64_p(b.words + kFlag, round, next());
      if (!wander) shmem_uint64_atomic_swap(b.words + kFlag, round, next());
    }
    receive(b, dest, round);
  }
}

TEST(a_fence_orders_a_learnt_call_and_another_either_way_round) {
  Stage().repeat(fenced, true);
  Stage().repeat(fenced, false);
}

__global__ void fetching(Buffers b, int first, int last) {
  for (int round = first; round <= last; ++round) {
    fill(b, round);
    shmemx_barrier_all_block();
    shmemx_uint32_get_nbi_block(b.dest, b.source, kCount, next());
    if (threadIdx.x == 0) shmem_quiet();
    __syncthreads();
    check(b, b.dest, round + next());
    shmemx_barrier_all_block();
  }
}

TEST(a_quiet_completes_a_learnt_get) { Stage().repeat(fetching); }

__global__ void adding(Buffers b, int first, int last) {
  for (int round = first; round <= last; ++round) shmem_uint64_atomic_add(b.words + kSum, round, next());
}

TEST(threads_that_make_one_call_at_once_lose_nothing) {
  Stage stage;
  stage.repeat(adding);
  EXPECT(stage.words.read()[kSum] == uint64_t{32} * stage.rounds * (stage.rounds + 1));
}

// No engine arms both the add and the store. The signals come from two calls that take turns, with nothing to wait for.
__global__ void on_one_word(Buffers b, int first, int last) {
  for (int round = first; round <= last && threadIdx.x == 0; ++round) {
    shmem_uint64_atomic_fetch_inc(b.words + kReply, next());
    for (int i = 0; i < 50; ++i) shmem_uint32_p(b.dest + kCount + round * 50 + i, 0, next());
    shmem_uint32_put_signal_nbi(b.dest + round, b.source, 1, b.words + kSum, 5, SHMEM_SIGNAL_ADD, next());
    shmem_uint64_p(b.words + kSum, round, next());
    CLAIM(b.line, shmem_uint64_atomic_fetch(b.words + kSum, next()) == static_cast<uint64_t>(round));
    for (int i = 1; i <= 6; ++i) {
      shmem_uint32_put_signal_nbi(b.dest, b.source, i % 2 != 0 ? kCount : 1, b.words + kFlag, i, SHMEM_SIGNAL_SET,
                                  next());
    }
    shmem_quiet();
    CLAIM(b.line, shmem_uint64_g(b.words + kFlag, next()) == 6);
  }
}

TEST(a_threads_calls_on_one_word_keep_their_order_across_paths) { Stage().repeat(on_one_word); }

__global__ void check_last(Buffers b, const uint32_t* data, size_t count, uint32_t round) {
  shmem_signal_wait_until(b.words + kFlag, SHMEM_CMP_EQ, round);
  CLAIM(b.line, data[count - 1] == round);
}

TEST(a_host_fence_orders_a_put_before_a_learnt_signal) {
  constexpr size_t kLarge = 1 << 20;
  const Stage stage;
  const Array<uint32_t> dest(kLarge);
  for (uint32_t round = 1; round <= 12; ++round) {
    const std::vector<uint32_t> source(kLarge, round);
    shmem_uint32_put_nbi(dest.data(), source.data(), kLarge, next());
    shmem_fence();
    shmemx_signal_op_on_stream(stage.words + kFlag, round, SHMEM_SIGNAL_SET, next(), nullptr);
    shmemx::launch(check_last, 1, 1, nullptr, stage.buffers(), dest.data(), kLarge, round);
    linger(3);
  }
  EXPECT_CLAIMS(stage.verdict);
}

__global__ void leave_a_put(Buffers b, int round) {
  fill(b, round);
  shmemx_uint32_put_nbi_block(b.dest, b.source, kCount, next());
}

TEST(a_host_barrier_completes_a_learnt_put) {
  const Stage stage;
  for (int round = 1; round <= 20; ++round) {
    shmemx::launch(leave_a_put, 1, 64, nullptr, stage.buffers(), round);
    settle();
    EXPECT(stage.dest.read()[kCount - 1] == noise(round + previous(), kCount - 1));
    linger(3);
  }
}

__global__ void scatter(Buffers b, int first, int last, int places) {
  for (int round = first; round <= last && threadIdx.x == 0; ++round) {
    for (int i = 0; i < places; ++i) shmem_uint32_put(b.dest + kCount + 4 * i, b.source, 4, next());
  }
}

// The second pattern has more calls than there are lanes, and pushes the first out once that has been idle.
TEST(a_call_that_is_no_longer_made_writes_no_more) {
  Stage stage;
  stage.repeat(signalled, size_t{0});
  const std::vector<uint32_t> blank(kCount);
  stage.dest.write(blank);
  stage.words.write({0});
  linger(120);
  const int rounds = stage.rounds;
  stage.repeat(scatter, 20);
  EXPECT(stage.dest.read(kCount) == blank && stage.words.read(1)[0] == 0);
  stage.rounds = rounds;
  linger(120);
  stage.repeat(signalled, size_t{0});
}

// The last stage is never freed, so its calls are still armed when the program finalizes.
TEST(memory_that_is_freed_and_allocated_again_is_left_alone) {
  Stage().repeat(signalled, kCount);
  static Stage* const second = new Stage;
  linger(30);
  EXPECT(second->dest.read() == std::vector<uint32_t>(2 * kCount) && second->words.read()[kFlag] == 0);
  settle();
  second->repeat(signalled, kCount);
}

}  // namespace

int main(int argc, char** argv) { return run(argc, argv); }
