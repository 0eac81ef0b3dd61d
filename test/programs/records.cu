// Many records at once, of every size and alignment, which the proxy copies in lists, and many words, which it
// sends in runs.
#include "harness.hpp"

using namespace test;

namespace {

constexpr unsigned kRecords = kEmulated ? 128 : 2048, kPitch = 9000;

// The same on every PE. Records lie in another order than they are sent.
struct Record {
  __host__ __device__ explicit Record(unsigned number)
      : to(number * 37 % kRecords * kPitch + noise(1, number) % 32),
        from(number * kPitch + noise(2, number) % 32),
        bytes(1 + noise(3, number) % (number % 2 == 0 ? 200 : kPitch - 32)) {}
  size_t to, from, bytes;
};

__global__ void move_records(bool put, char* dest, const char* source, uint64_t* arrived) {
  const unsigned warps = gridDim.x * blockDim.x / warpSize;
  for (unsigned number = (blockIdx.x * blockDim.x + threadIdx.x) / warpSize; number < kRecords; number += warps) {
    const Record r(number);
    if (put) {
      shmemx_putmem_signal_nbi_warp(dest + r.to, source + r.from, r.bytes, arrived, 1, SHMEM_SIGNAL_ADD, next());
    } else {
      shmemx_getmem_nbi_warp(dest + r.to, source + r.from, r.bytes, previous());
    }
  }
}

// It looks as soon as it is told, with no barrier in between.
__global__ void look(bool put, const char* dest, uint64_t* arrived, int* line) {
  if (threadIdx.x == 0 && put) shmem_signal_wait_until(arrived, SHMEM_CMP_EQ, kRecords);
  shmemx_quiet_block();
  for (unsigned number = threadIdx.x; number < kRecords; number += blockDim.x) {
    const Record r(number);
    for (size_t i = 0; i < r.bytes; ++i)
      CLAIM(line, dest[r.to + i] == static_cast<char>(noise(previous(), r.from + i) | 1));
    CLAIM(line, dest[r.to + r.bytes] == 0 && (r.to % kPitch == 0 || dest[r.to - 1] == 0));
  }
}

void check(bool put) {
  std::vector<char> bytes(size_t{kRecords} * kPitch);
  for (size_t i = 0; i < bytes.size(); ++i) bytes[i] = static_cast<char>(noise(me(), i) | 1);
  const Array<char> source(bytes.size()), dest(bytes.size());
  const Array<uint64_t> arrived(1);
  const Verdict verdict(kBlock);
  source.write(bytes);
  settle();
  shmemx::launch(move_records, 4, 128, nullptr, put, dest.data(), source.data(), arrived.data());
  shmemx::launch(look, 1, 256, nullptr, put, dest.data(), arrived.data(), verdict.line());
  EXPECT_CLAIMS(verdict);
}

TEST(each_put_is_there_when_its_signal_is_and_touches_nothing_else) { check(true); }
TEST(each_get_is_there_after_a_quiet_and_touches_nothing_else) { check(false); }

constexpr unsigned kBlocks = kEmulated ? 2 : 32, kThreads = 256, kAll = kBlocks * kThreads;

// Neighbouring lanes name different PEs. No fence stands between the calls on a word, which keep their order anyway.
__global__ void update_words(uint64_t* own, uint16_t* narrow, unsigned* tickets, uint8_t* taken, int* line) {
  const unsigned rank = blockIdx.x * blockDim.x + threadIdx.x, at = me() * kAll + rank * 37 % kAll;
  const int pe = static_cast<int>(rank % pes());
  const uint64_t high = uint64_t{1} << 63 | rank;
  shmem_uint64_p(own + at, 5, pe);
  shmem_uint16_p(narrow + at, static_cast<uint16_t>(rank), pe);
  shmem_uint64_p(own + at, high, pe);
  shmem_uint64_atomic_add(own + at, 2, pe);
  CLAIM(line, shmem_uint64_g(own + at, pe) == high + 2 && shmem_uint16_g(narrow + at, pe) == rank);
  CLAIM(line, shmem_uint64_atomic_compare_swap(own + at, high + 2 + rank % 2, ~high, pe) == high + 2);
  CLAIM(line, shmem_uint64_atomic_swap(own + at, 0, pe) == (rank % 2 == 0 ? ~high : high + 2));
  shmem_uint8_p(taken + shmem_uint_atomic_fetch_inc(tickets, 0), 1, 0);
}

TEST(a_grid_of_calls_on_words_gets_each_thread_its_own_answers) {
  const size_t all = size_t{kAll} * pes();
  const Array<uint64_t> own(all);
  const Array<uint16_t> narrow(all);
  const Array<unsigned> tickets(1);
  const Array<uint8_t> taken(all);
  const Verdict verdict(kThread);
  shmemx::launch(update_words, kBlocks, kThreads, nullptr, own.data(), narrow.data(), tickets.data(), taken.data(),
                 verdict.line());
  EXPECT_CLAIMS(verdict);
  EXPECT(own.read() == std::vector<uint64_t>(all) && taken.read() == std::vector<uint8_t>(all, me() == 0 ? 1 : 0));
}

}  // namespace

int main(int argc, char** argv) { return run(argc, argv); }
