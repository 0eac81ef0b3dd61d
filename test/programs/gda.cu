// What is particular to the gda path. The jobs look at the counts of KSHMEM_STATS and of the NIC's model too.
#include "harness.hpp"

using namespace test;

namespace {

// Beside a GPU, the model makes a driver call for each request.
constexpr unsigned kBlocks = kEmulated ? 4 : 8, kThreads = kEmulated ? 192 : 256, kAll = kBlocks * kThreads;

__device__ unsigned rank_in_grid() { return blockIdx.x * blockDim.x + threadIdx.x; }

// Neighbouring lanes name different PEs, some sit a round out, and all together want more slots than a queue has.
__global__ void scatter(uint32_t* words, unsigned rounds, int* line) {
  const unsigned rank = rank_in_grid();
  for (unsigned round = 0; round < rounds; ++round) {
    const int pe = static_cast<int>((rank / 3 + round) % static_cast<unsigned>(pes()));
    uint32_t* word = words + (size_t{round} * pes() + me()) * kAll + rank;
    if (noise(me(), rank + round) % 8 != 0) shmem_uint32_p(word, noise(me(), rank + round), pe);
    if (rank % 2 == 0)
      CLAIM(line, shmem_uint32_g(word, pe) == (noise(me(), rank + round) % 8 != 0 ? noise(me(), rank + round) : 0));
  }
}

TEST(a_grid_fills_the_queues_many_times) {
  const char* given = std::getenv("KSHMEM_TEST_ROUNDS");
  const unsigned rounds = given != nullptr ? std::stoul(given) : 8;
  const Array<uint32_t> words(size_t{rounds} * pes() * kAll);
  const Verdict verdict(kThread);
  shmemx::launch(scatter, kBlocks, kThreads, nullptr, words.data(), rounds, verdict.line());
  EXPECT_CLAIMS(verdict);
  const std::vector<uint32_t> seen = words.read();
  for (size_t at = 0; at < seen.size(); ++at) {
    const size_t rank = at % kAll, round = at / kAll / pes();
    const uint32_t value = noise(static_cast<int>(at / kAll % pes()), rank + round);
    const bool sent = static_cast<int>((rank / 3 + round) % pes()) == me() && value % 8 != 0;
    EXPECT(seen[at] == (sent ? value : 0));
  }
}

__global__ void one_word_each(uint64_t* words, unsigned rounds) {
  for (unsigned round = 1; round <= rounds; ++round) shmem_uint64_p(words + threadIdx.x, round, next());
}

// One warp makes 20 puts a lane, and leaves them to the host's barrier.
TEST(a_warp_rings_once_and_the_host_completes_it) {
  const Array<uint64_t> words(32);
  shmemx::launch(one_word_each, 1, 32, nullptr, words.data(), 20U);
  settle();
  EXPECT(words.read() == std::vector<uint64_t>(32, 20));
}

// A block has one thread, so each is alone in its warp, and all share a queue. The bytes between the words stay 0.
__global__ void lone_words(uint8_t* dest, uint64_t* flags, unsigned rounds) {
  __shared__ uint64_t own[2];
  for (unsigned round = 0; round < rounds; ++round) {
    const size_t turn = size_t{round} * gridDim.x + blockIdx.x;
    uint8_t* at = dest + 64 * turn;
    const auto byte = static_cast<uint8_t>(noise(me(), turn) | 1);
    own[0] = own[1] = byte * 0x0101010101010101ULL;
    shmem_uint8_p(at + 1, byte, next());
    shmem_uint16_p(reinterpret_cast<uint16_t*>(at + 4), static_cast<uint16_t>(own[0]), next());
    shmem_putmem(at + 8, own, 4, next());
    shmem_putmem(at + 16, own, 8, next());
    shmem_putmem(at + 28, own, 8, next());
    shmem_putmem(at + 40, reinterpret_cast<char*>(own) + 2, 8, next());
    shmem_putmem_signal(at + 56, own, 4, flags + blockIdx.x, round + 1, SHMEM_SIGNAL_SET, next());
  }
}

TEST(lone_threads_share_a_queue_with_words_of_each_size) {
  constexpr unsigned kLone = 8, kRounds = 40;
  const std::string written = ".x..xx..xxxx....xxxxxxxx....xxxxxxxx....xxxxxxxx........xxxx....";
  const Array<uint8_t> dest(size_t{64} * kLone * kRounds);
  const Array<uint64_t> flags(kLone);
  shmemx::launch(lone_words, kLone, 1, nullptr, dest.data(), flags.data(), kRounds);
  settle();
  const std::vector<uint8_t> seen = dest.read();
  for (size_t i = 0; i < seen.size(); ++i)
    EXPECT(seen[i] == (written[i % 64] == 'x' ? static_cast<uint8_t>(noise(previous(), i / 64) | 1) : 0));
  EXPECT(flags.read() == std::vector<uint64_t>(kLone, kRounds));
}

__global__ void from_shared_memory(uint8_t* dest, unsigned bytes, int* line) {
  __shared__ uint8_t own[4096];
  for (unsigned i = threadIdx.x; i <= bytes; i += blockDim.x) own[i] = static_cast<uint8_t>(noise(me(), i + bytes));
  shmemx_putmem_block(dest + 3, own + 1, bytes, next());
  for (unsigned i = threadIdx.x; i < 4096; i += blockDim.x) own[i] = 0;
  __syncthreads();
  if (threadIdx.x == 0) shmem_quiet();
  shmemx_getmem_block(own + 2, dest + 3, bytes, next());
  for (unsigned i = threadIdx.x; i < bytes + 8; i += blockDim.x)
    CLAIM(line, own[i] == (i - 2 < bytes ? static_cast<uint8_t>(noise(me(), i - 1 + bytes)) : 0));
}

// All but the last size go in pieces.
TEST(a_buffer_with_no_key_travels_in_pieces_or_by_proxy) {
  const Array<uint8_t> dest(4096);
  const Verdict verdict(kBlock);
  for (const unsigned bytes : {1, 7, 12, 13, 24, 25, 100, 3072, 3073}) {
    note("bytes", bytes);
    shmemx::launch(from_shared_memory, 1, 64, nullptr, dest.data(), bytes, verdict.line());
    EXPECT_CLAIMS(verdict);
  }
}

struct ThereAndBack {
  __host__ __device__ static void run(uint32_t* dest, uint32_t* source, size_t count) {
    shmem_uint32_put(dest, source + 1, count - 1, next());
    shmem_quiet();
    shmem_uint32_get(source, dest, count - 1, next());
  }
};

// Each array begins in what was left of one chunk, and ends in the next.
TEST(a_transfer_spans_the_chunks_that_the_heap_grows_by) {
  for (const size_t count : {size_t{3} << 18, size_t{5} << 19}) {
    const Array<uint32_t> dest(count), source(count);
    std::vector<uint32_t> values(count);
    for (size_t i = 0; i < count; ++i) values[i] = noise(me(), i);
    source.write(values);
    run_from<ThereAndBack>(kThread, dest.data(), source.data(), count);
    settle();
    const std::vector<uint32_t> there = dest.read(), back = source.read();
    for (size_t i = 0; i + 1 < count; ++i) EXPECT(there[i] == noise(previous(), i + 1) && back[i] == values[i + 1]);
  }
}

// Adding goes by proxy here, and all else by the NIC.
__global__ void alternate(uint64_t* data, uint64_t* words, int* line) {
  constexpr size_t kCount = 64;
  uint64_t *source = data + kCount, *word = words, *signal = words + 1, *answer = words + 2;
  for (uint64_t round = 1; round <= 30; ++round) {
    shmem_uint64_atomic_set(word, 10 * round, next());
    shmem_uint64_atomic_inc(word, next());
    CLAIM(line, shmem_uint64_atomic_fetch(word, next()) == 10 * round + 1);

    for (size_t i = 0; i < kCount; ++i) source[i] = round;
    shmem_uint64_put_signal_nbi(data, source, kCount, signal, 1, SHMEM_SIGNAL_ADD, next());
    shmem_signal_wait_until(signal, SHMEM_CMP_GE, round);
    CLAIM(line, data[0] == round && data[kCount - 1] == round);

    shmem_uint64_atomic_inc(answer + 1, previous());
    shmem_fence();
    shmem_uint64_put_nbi(answer, source, 1, previous());
    shmem_uint64_wait_until(answer, SHMEM_CMP_EQ, round);
    CLAIM(line, shmem_uint64_test(answer + 1, SHMEM_CMP_EQ, round));
    shmem_barrier_all();
  }
}

TEST(the_nic_and_the_proxy_keep_each_others_order) {
  const Array<uint64_t> data(128), words(4);
  const Verdict verdict(kThread);
  shmemx::launch(alternate, 1, 1, nullptr, data.data(), words.data(), verdict.line());
  EXPECT_CLAIMS(verdict);
}

// The flag goes as it would from a file whose KSHMEM_PATHS leaves this path out.
__global__ void flag_without_gda(uint64_t* words, int* line) {
  const kshmem::device::Agent<kshmem::Thread, KSHMEM_PATH_DIRECT | KSHMEM_PATH_PROXY> agent{"a test"};
  for (uint64_t round = 1; round <= 10; ++round) {
    for (int i = 1; i <= 20; ++i) shmem_uint64_p(words + i, round, next());
    agent.fence();
    agent.amo(kshmem::Command::put_scalar(8), words, round, 0, next());
    shmem_uint64_wait_until(words, SHMEM_CMP_GE, round);
    CLAIM(line, shmem_uint64_test(words + 20, SHMEM_CMP_GE, round));
  }
}

TEST(code_without_the_path_keeps_its_order) {
  const Array<uint64_t> words(21);
  const Verdict verdict(kThread);
  shmemx::launch(flag_without_gda, 1, 1, nullptr, words.data(), verdict.line());
  EXPECT_CLAIMS(verdict);
}

// Each thread makes three atomics. Only those on `hinted` may be the NIC's.
__global__ void count_on(uint64_t* hinted, uint64_t* plain, uint64_t* drawn, int* line) {
  const uint64_t ticket = shmem_uint64_atomic_fetch_inc(hinted, 0);
  shmem_uint64_atomic_add(hinted + 1, ticket, 0);
  shmem_uint64_atomic_inc(plain, 0);
  drawn[threadIdx.x] = ticket;
  if (threadIdx.x != 0) return;
  uint64_t* own = hinted + 2 + me();
  CLAIM(line, shmem_uint64_atomic_compare_swap(own, 1, 2, next()) == 0);
  CLAIM(line, shmem_uint64_atomic_compare_swap(own, 0, 0x0102030405060708, next()) == 0);
  CLAIM(line, shmem_uint64_atomic_fetch_add(own, 1, next()) == 0x0102030405060708);
}

__global__ void add_then_flag(uint64_t* hinted, uint64_t* flags, int* line) {
  for (uint64_t round = 1; round <= 100; ++round) {
    shmem_uint64_atomic_inc(hinted, next());
    shmem_fence();
    shmem_uint64_p(flags, round, next());
    shmem_uint64_wait_until(flags, SHMEM_CMP_GE, round);
    CLAIM(line, shmem_uint64_test(hinted, SHMEM_CMP_GE, round));
  }
}

// A plain block lies between two hinted ones, and another beyond them.
TEST(only_hinted_blocks_get_the_nics_atomics) {
  constexpr unsigned kCounters = 64;
  const size_t bytes = (2 + pes()) * sizeof(uint64_t);
  const auto allocate = [&] {
    void* block = shmemx_malloc_gpu_with_hints(bytes, SHMEM_MALLOC_ATOMICS_REMOTE);
    shmemx::copy(block, std::vector<char>(bytes).data(), bytes);
    return static_cast<uint64_t*>(block);
  };
  uint64_t* first = allocate();
  const Array<uint64_t> plain(1), drawn(kCounters);
  uint64_t* second = allocate();
  const Array<uint64_t> flag(1);
  const Verdict verdict(kThread);
  EXPECT(first < plain.data() && plain.data() < second && second < flag.data());
  shmemx::launch(count_on, 1, kCounters, nullptr, second, plain.data(), drawn.data(), verdict.line());
  shmemx::launch(add_then_flag, 1, 1, nullptr, first, flag.data(), verdict.line());
  EXPECT_CLAIMS(verdict);
  const uint64_t count = uint64_t{kCounters} * pes();
  EXPECT(shmem_uint64_g(second, 0) == count && shmem_uint64_g(second + 1, 0) == count * (count - 1) / 2);
  EXPECT(shmem_uint64_g(plain.data(), 0) == count);
  shmem_free(second);
  shmem_free(first);
}

__global__ void wait_for_last(uint64_t* words, uint64_t rounds) {
  shmem_uint64_wait_until(words, SHMEM_CMP_EQ, rounds);
}

// For a job in which the NIC fails one of these puts. No thread ever looks at their completions.
TEST(puts_that_nobody_completes) {
  const Array<uint64_t> words(1);
  shmemx::launch(one_word_each, 1, 1, nullptr, words.data(), 200U);
  shmemx::launch(wait_for_last, 1, 1, nullptr, words.data(), uint64_t{200});
}

template <bool ByValue>
__global__ void burst(uint64_t* word, const uint64_t* source, unsigned rounds, int pe) {
  const uint64_t value = *source;
  for (unsigned round = 0; round < rounds; ++round) {
    if (ByValue) shmem_uint64_p(word, value, pe);
    if (!ByValue) shmem_uint64_put_nbi(word, source, 1, pe);
  }
}

// The difference between a long burst and a short one, both of which fit the queue.
TEST(the_time_to_issue_a_put) {
  constexpr unsigned kFew = 16, kMany = 400;
  const Array<uint64_t> words(1), source(1);
  uint64_t value = 0;
  const auto fastest = [&](auto kernel, unsigned rounds) {
    std::chrono::duration<double, std::micro> best = std::chrono::hours(1);
    source.write({++value});
    for (int run = 0; run < (kEmulated ? 2 : 20); ++run) {
      shmemx_quiet_on_stream(nullptr);
      settle();
      const auto start = std::chrono::steady_clock::now();
      if (me() == 0) shmemx::launch(kernel, 1, 1, nullptr, words.data(), source.data(), rounds, next());
      shmemx::synchronize();
      best = std::min<decltype(best)>(best, std::chrono::steady_clock::now() - start);
    }
    settle();
    EXPECT(me() != 1 || words.read()[0] == value);
    return best.count();
  };
  const auto each = [&](auto kernel) {
    const double few = fastest(kernel, kFew);
    return (fastest(kernel, kMany) - few) / (kMany - kFew);
  };
  const double by_value = each(burst<true>), from_memory = each(burst<false>);
  // The timed bursts repeat one value. Of differing ones, the last must stay.
  for (const unsigned rounds : {kFew, kMany}) {
    settle();
    if (me() == 0) shmemx::launch(one_word_each, 1, 1, nullptr, words.data(), rounds);
    settle();
    EXPECT(me() != 1 || words.read()[0] == rounds);
  }
  if (me() == 0) {
    std::printf("gda: issuing an 8 B put takes %.2f us by value, and %.2f us from memory%s\n", by_value, from_memory,
                kEmulated ? " (emulated)" : "");
  }
}

}  // namespace

int main(int argc, char** argv) { return run(argc, argv); }
