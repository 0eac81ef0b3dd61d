// Three exchanges that each need one call to order them, with that call or without. It exits with 3 on stale data.
//   unordered host|kernel fence|source|get with|without
#include "harness.hpp"

using namespace test;

namespace {

constexpr long kRounds = 100, kCount = 1024;
enum Need : int { kFence, kQuietBeforeReuse, kQuietBeforeUse };
enum Word : int { kSent = 2 * kCount, kTaken, kStale, kWords };

struct Exchange {
  __host__ __device__ static void fill(long* source, long value) {
    for (long i = 0; i < kCount; ++i) source[i] = value;
  }

  __host__ __device__ static void give(long* words, long round, Need need, bool ordered) {
    long* source = words + kCount;
    fill(source, round);
    if (need == kFence) shmem_long_put(words, source, kCount, 1);
    if (need == kQuietBeforeReuse) shmem_long_put_nbi(words, source, kCount, 1);
    if (need == kQuietBeforeReuse && ordered) shmem_quiet();
    if (need == kQuietBeforeReuse) fill(source, -1);
    if (need != kFence || ordered) shmem_fence();
    shmem_long_p(words + kSent, round, 1);
    shmem_long_wait_until(words + kTaken, SHMEM_CMP_EQ, round);
  }

  __host__ __device__ static void take(long* words, long round, Need need, bool ordered) {
    shmem_long_wait_until(words + kSent, SHMEM_CMP_EQ, round);
    if (need == kQuietBeforeUse) shmem_long_get_nbi(words, words + kCount, kCount, 0);
    if (need == kQuietBeforeUse && ordered) shmem_quiet();
    if (*static_cast<volatile long*>(words) != round) words[kStale] = 1;
    shmem_quiet();
    shmem_long_p(words + kTaken, round, 0);
  }

  __host__ __device__ static void run(long* words, Need need, bool ordered) {
    for (long round = 1; round <= kRounds; ++round)
      me() == 0 ? give(words, round, need, ordered) : take(words, round, need, ordered);
  }
};

}  // namespace

int main(int argc, char** argv) {
  if (argc != 4) return 2;
  const std::string where = argv[1], what = argv[2], how = argv[3];
  shmem_init();
  bool stale = false;
  {
    const Array<long> words(kWords, where == "host" ? kHostHeap : kGpuHeap);
    const Need need = what == "fence" ? kFence : what == "source" ? kQuietBeforeReuse : kQuietBeforeUse;
    run_from<Exchange>(where == "host" ? kHost : kThread, words.data(), need, how == "with");
    settle();
    stale = words.read()[kStale] != 0;
  }
  if (me() == 1) std::printf("the data was %s\n", stale ? "stale" : "right");
  shmem_finalize();
  return stale ? 3 : 0;
}
