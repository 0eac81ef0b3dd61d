// Runs on the fakes of the GPUs' runtimes, and shows which GPU, routes and shared team each PE has got.
//   layout [before|after GPU,GPU,...] CASE...    the PEs first choose these GPUs, before init or after it
#include <dlfcn.h>
#include <nvshmem.h>

#include <algorithm>
#include <numeric>

#include "../../fakes/cuda/traffic.hpp"
#include "../../fakes/rank.hpp"
#include "../harness.hpp"

using namespace test;

namespace {

// Null if this fake has no such call.
template <class Function>
Function* of_the_fake(const char* name) {
  return reinterpret_cast<Function*>(dlsym(dlopen("kshmem_cpu.so", RTLD_NOW), name));
}

template <class Work>
FakeTraffic traffic_of(Work work) {
  FakeTraffic traffic{};
  of_the_fake<void()>("fake_cuda_start_counting")();
  work();
  shmemx::synchronize();
  of_the_fake<void(FakeTraffic*)>("fake_cuda_stop_counting")(&traffic);
  return traffic;
}

long total(const long (&bytes)[8]) { return std::accumulate(std::begin(bytes), std::end(bytes), 0L); }

// PE 0 prints every PE's word in one line.
void show(const char* title, const std::string& mine) {
  constexpr size_t kRoom = 32;
  const Array<char> all(kRoom * pes(), kHostHeap);
  shmem_putmem(all + kRoom * me(), mine.c_str(), mine.size() + 1, 0);
  settle();
  std::string line = title;
  for (int pe = 0; pe < pes(); ++pe) line += ' ' + std::string(all + kRoom * pe);
  if (me() == 0) std::printf("%s;\n", line.c_str());
}

TEST(gpus) {
  const Array<int> binds_the_gpu(1);
  show("GPUs:", std::to_string(of_the_fake<int()>("fake_gpu_in_use")()));
}

__global__ void touch(long* word, bool atomically, int pe) {
  if (atomically) {
    nvshmem_long_atomic_add(word, 1, pe);
  } else {
    nvshmem_long_p(word + 1, 1, pe);
  }
  nvshmem_quiet();
}

// By what crosses the link: A for atomics too, S for stores only, and P for nothing, since the proxy takes all.
TEST(routes) {
  const Array<long> words(2);
  std::string routes;
  for (int pe = 0; pe < pes(); ++pe) {
    const auto crosses = [&](bool atomically) {
      return total(traffic_of([&] { shmemx::launch(touch, 1, 1, nullptr, words.data(), atomically, pe); }).written) !=
             0;
    };
    const bool stores = crosses(false), atomics = crosses(true);
    routes += pe == me() ? '.' : atomics ? 'A' : stores ? 'S' : 'P';
  }
  settle();
  EXPECT(words.read() == (std::vector<long>{pes(), 1}));
  show("routes:", routes);
}

__global__ void store_in_each_member(int* words, int* line) {
  for (int member = 0; member < nvshmem_team_n_pes(NVSHMEM_TEAM_SHARED); ++member) {
    auto* theirs = static_cast<int*>(
        nvshmem_ptr(words, nvshmem_team_translate_pe(NVSHMEM_TEAM_SHARED, member, NVSHMEM_TEAM_WORLD)));
    CLAIM(line, theirs != nullptr);
    if (theirs != nullptr) theirs[me()] = 1;
  }
  nvshmem_barrier(NVSHMEM_TEAM_SHARED);
}

TEST(shared_team) {
  const Array<int> words(pes());
  const Verdict verdict(kThread);
  shmemx::launch(store_in_each_member, 1, 1, nullptr, words.data(), verdict.line());
  EXPECT_CLAIMS(verdict);
  nvshmem_barrier(NVSHMEM_TEAM_SHARED);
  const std::vector<int> stored = words.read();
  std::string members;
  for (int pe = 0; pe < pes(); ++pe) {
    const bool member = nvshmem_team_translate_pe(NVSHMEM_TEAM_WORLD, pe, NVSHMEM_TEAM_SHARED) >= 0;
    EXPECT(stored[pe] == (member ? 1 : 0) && (!member || nvshmem_ptr(words.data(), pe) != nullptr));
    if (member) members += std::to_string(pe);
  }
  show("shared teams:", members);
}

// The sizes differ from each other and from the heap's first piece. A new thread has no GPU current but the first.
TEST(growth) {
  const Array<int> binds_the_gpu(1);
  for (const size_t count : {size_t{16} << 20, size_t{5} << 20, size_t{23} << 20}) {
    int* block = nullptr;
    std::thread([&] { block = static_cast<int*>(nvshmem_malloc(count * sizeof(int))); }).join();
    EXPECT(block != nullptr);
    shmemx::launch(touch, 1, 1, nullptr, reinterpret_cast<long*>(block + count) - 2, false, next());
    settle();
    EXPECT(nvshmem_long_g(reinterpret_cast<long*>(block + count) - 1, me()) == 1);
  }
}

TEST(a_barrier_stores_to_each_peer_and_needs_no_atomic) {
  const Array<int> binds_the_gpu(1);
  const FakeTraffic traffic = traffic_of([] { nvshmemx_barrier_on_stream(NVSHMEMX_TEAM_NODE, nullptr); });
  const auto peers =
      std::count_if(std::begin(traffic.written), std::end(traffic.written), [](long n) { return n != 0; });
  EXPECT(traffic.atomics == 0 && peers == nvshmem_team_n_pes(NVSHMEMX_TEAM_NODE) - 1);
}

// A GPU's link to the switch carries what it writes and what others read of it one way, and the converse the other way.
template <class Work>
void expect_fair_shares(const char* what, long fair, Work work) {
  const Array<FakeTraffic> all(pes(), kHostHeap);
  const FakeTraffic mine = traffic_of(work);
  for (int pe = 0; pe < pes(); ++pe) shmem_putmem(all + me(), &mine, sizeof(mine), pe);
  settle();
  long most = 0;
  for (int gpu = 0; gpu < pes(); ++gpu) {
    long out = total(all.data()[gpu].written), in = total(all.data()[gpu].read);
    for (const FakeTraffic& other : all.read()) {
      out += other.read[gpu];
      in += other.written[gpu];
    }
    most = std::max({most, out, in});
  }
  if (me() == 0)
    std::printf("%s: the busiest link carries %.2f of its fair share\n", what, double(most) / double(fair));
  EXPECT(most >= fair && most <= 2 * fair);
}

// Each GPU must get a broadcast once. In a reduction it sends all but its own slice, and gets as much.
TEST(links_carry_their_fair_share) {
  constexpr size_t kCount = (1 << 19) + 3;
  constexpr long kBytes = kCount * sizeof(int);
  const Array<int> dest(kCount), source(kCount);
  source.write(std::vector<int>(kCount, me() + 1));
  settle();
  expect_fair_shares("broadcast", kBytes, [&] {
    nvshmemx_int_broadcast_on_stream(NVSHMEM_TEAM_WORLD, dest.data(), source.data(), kCount, 2, nullptr);
  });
  EXPECT(dest.read() == std::vector<int>(kCount, 3));
  expect_fair_shares("reduction", 2 * kBytes / pes() * (pes() - 1), [&] {
    nvshmemx_int_sum_reduce_on_stream(NVSHMEM_TEAM_WORLD, dest.data(), source.data(), kCount, nullptr);
  });
  EXPECT(dest.read() == std::vector<int>(kCount, pes() * (pes() + 1) / 2));
}

}  // namespace

int main(int argc, char** argv) {
  const std::string when = argc > 2 ? argv[1] : "";
  const auto choose = [&] { of_the_fake<void(int)>("fake_gpu_choose")(argv[2][2 * fake::rank()] - '0'); };
  if (when == "before") choose();
  nvshmem_init();
  if (when == "after") choose();
  const int skipped = when == "before" || when == "after" ? 2 : 0;
  test_run_cases(argc - skipped, argv + skipped);
  nvshmem_finalize();
  return 0;
}
