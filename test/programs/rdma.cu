// What an RDMA NIC does with no CPU at the target. The jobs look at the counts of KSHMEM_STATS too.
#include <nvshmem.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <future>

#include "harness.hpp"

using namespace test;

namespace {

constexpr size_t kWords = 70000;
constexpr long kHints = SHMEM_MALLOC_ATOMICS_REMOTE | SHMEM_MALLOC_SIGNAL_REMOTE;
constexpr int kTarget = 1;

struct Counters {
  uint64_t sum, bits, last;
  uint32_t low, high;
};

// Symmetric and zeroed.
class Hinted {
 public:
  explicit Hinted(Space space) : on_gpu_(space == kGpuHeap) {
    data_ = static_cast<Counters*>(
        (on_gpu_ ? shmemx_malloc_gpu_with_hints : shmem_malloc_with_hints)(sizeof(Counters), kHints));
    const Counters zeros{};
    move(data_, &zeros);
    settle();
  }
  Hinted(const Hinted&) = delete;
  Hinted& operator=(const Hinted&) = delete;
  ~Hinted() { shmem_free(data_); }

  Counters* data() const { return data_; }
  // It then lies elsewhere.
  void grow() { data_ = static_cast<Counters*>(shmem_realloc(data_, 3 << 20)); }
  Counters read() const {
    Counters values{};
    move(&values, data_);
    return values;
  }

 private:
  void move(Counters* to, const Counters* from) const {
    if (on_gpu_) return shmemx::copy(to, from, sizeof(Counters));
    *to = *from;
  }

  bool on_gpu_;
  Counters* data_;
};

std::vector<uint32_t> noise_of(int seed) {
  std::vector<uint32_t> words(kWords);
  for (size_t i = 0; i < kWords; ++i) words[i] = noise(seed, i);
  return words;
}

bool all_threads_are_stopped(pid_t process) {
  for (const auto& task : std::filesystem::directory_iterator("/proc/" + std::to_string(process) + "/task")) {
    std::string line;
    std::getline(std::ifstream(task.path() / "stat"), line);
    if (line.find(") T ") == std::string::npos) return false;
  }
  return true;
}

// PE 0 does the work with the target's process stopped, which goes on after KSHMEM_TEST_STOP seconds at the latest.
template <class Work>
void with_the_target_stopped(const char* what, Work work) {
  const Array<int> pid(1, kHostHeap);
  *pid.data() = getpid();
  settle();
  if (me() != 0) return;
  const pid_t target = shmem_int_g(pid.data(), kTarget);
  shmem_quiet();
  EXPECT(kill(target, SIGSTOP) == 0);
  while (!all_threads_are_stopped(target)) usleep(1000);
  const char* seconds = std::getenv("KSHMEM_TEST_STOP");
  std::promise<void> done;
  std::thread timer([&] {
    const auto status = done.get_future().wait_for(std::chrono::seconds(seconds != nullptr ? std::stoi(seconds) : 30));
    std::printf("%s: %s while the target was stopped\n", what,
                status == std::future_status::ready ? "complete" : "stuck");
    kill(target, SIGCONT);
  });
  work();
  shmemx::synchronize();
  done.set_value();
  timer.join();
}

struct Buffers {
  uint32_t *source, *dest, *back;
  uint64_t* signal;
  Counters* counters;
  int* line;
};

struct Transfers {
  __host__ __device__ static void run(Buffers b, shmem_ctx_t context) {
    uint32_t own[300];
    shmem_uint32_p(b.dest, noise(0, 0), kTarget);
    shmem_quiet();
    for (size_t i = 0; i < 300; ++i) own[i] = noise(0, 1 + i);
    shmem_uint32_put(b.dest + 1, own, 9, kTarget);
    shmem_uint32_put(b.dest + 10, own + 9, 290, kTarget);
    shmem_ctx_uint32_put_nbi(context, b.dest + 300, b.source + 300, 4700, kTarget);
    shmem_uint32_put_signal(b.dest + 5000, b.source + 5000, 1000, b.signal, 1, SHMEM_SIGNAL_SET, kTarget);
    shmem_uint32_put_signal_nbi(b.dest + 6000, b.source + 6000, kWords - 6000, b.signal + 1, 2, SHMEM_SIGNAL_SET,
                                kTarget);
    shmem_quiet();
    CLAIM(b.line, shmem_uint64_g(b.signal + 1, kTarget) == 2);
    shmem_uint32_get(own, b.dest + 7000, 300, kTarget);
    CLAIM(b.line, own[0] == noise(0, 7000) && own[299] == noise(0, 7299));
    shmem_uint32_get(b.back, b.dest, kWords, kTarget);
  }
};

struct Atomics {
  __host__ __device__ static void run(Buffers b) {
    Counters* c = b.counters;
    CLAIM(b.line, shmem_uint64_atomic_fetch_add(&c->sum, 40, kTarget) == 0);
    shmem_uint32_put_signal(b.back, b.source, 100, &c->sum, 2, SHMEM_SIGNAL_ADD, kTarget);
    CLAIM(b.line, shmem_uint64_atomic_compare_swap(&c->last, 1, 5, kTarget) == 0);
    CLAIM(b.line, shmem_uint64_atomic_compare_swap(&c->last, 0, 6, kTarget) == 0);
    CLAIM(b.line, shmem_uint64_atomic_swap(&c->last, 7, kTarget) == 6);
    shmem_uint64_atomic_or(&c->bits, 12, kTarget);
    shmem_uint64_atomic_xor(&c->bits, 5, kTarget);
    shmem_uint32_atomic_set(&c->low, ~0U, kTarget);
    shmem_uint32_atomic_add(&c->high, 3, kTarget);
    CLAIM(b.line, shmem_uint32_atomic_fetch_add(&c->low, 2, kTarget) == ~0U);
    shmem_uint32_atomic_fetch_inc_nbi(b.dest, &c->high, kTarget);
    shmem_quiet();
  }
};

void check_stopped(const char* what, Space space, Scope scope) {
  const Array<uint32_t> source(kWords, space), dest(kWords, space), back(kWords, space);
  const Array<uint64_t> signal(2, space);
  const Hinted hinted(space);
  const Verdict verdict(scope);
  shmem_ctx_t context = SHMEM_CTX_INVALID;
  EXPECT(shmem_ctx_create(0, &context) == 0);
  source.write(noise_of(me()));
  const Buffers buffers{source.data(), dest.data(), back.data(), signal.data(), hinted.data(), verdict.line()};
  with_the_target_stopped((std::string("transfers, ") + what).c_str(),
                          [&] { run_from<Transfers>(scope, buffers, context); });
  with_the_target_stopped((std::string("atomics, ") + what).c_str(), [&] { run_from<Atomics>(scope, buffers); });
  EXPECT_CLAIMS(verdict);
  shmem_ctx_destroy(context);
  if (me() == 0) EXPECT(back.read() == noise_of(0) && dest.read(1)[0] == 3);
  if (me() != kTarget) return;
  const Counters c = hinted.read();
  EXPECT(dest.read() == noise_of(0) && signal.read() == (std::vector<uint64_t>{1, 2}) &&
         back.read()[99] == noise(0, 99));
  EXPECT(c.sum == 42 && c.bits == 9 && c.last == 7 && c.low == 1 && c.high == 4);
}

TEST(stopped_host_heap) { check_stopped("host heap", kHostHeap, kHost); }
TEST(stopped_globals) { check_stopped("global variables", kGlobals, kHost); }
TEST(stopped_gpu_heap) { check_stopped("GPU heap from a kernel", kGpuHeap, kThread); }
TEST(stopped_gpu_heap_from_the_host) { check_stopped("GPU heap from the host", kGpuHeap, kHost); }

struct WithinTheHeap {
  __host__ __device__ static void run(Buffers b) {
    shmem_uint32_put_signal(b.dest, b.source, kWords, b.signal, 1, SHMEM_SIGNAL_SET, kTarget);
    CLAIM(b.line, shmem_uint64_g(b.signal, kTarget) == 1);
    shmem_uint32_get(b.back, b.dest, kWords, kTarget);
  }
};

// For a job whose transport has no NIC.
TEST(stopped_on_gda) {
  const Array<uint32_t> source(kWords), dest(kWords), back(kWords);
  const Array<uint64_t> signal(1);
  const Verdict verdict(kThread);
  source.write(noise_of(me()));
  const Buffers buffers{source.data(), dest.data(), back.data(), signal.data(), nullptr, verdict.line()};
  with_the_target_stopped("transfers", [&] { run_from<WithinTheHeap>(kThread, buffers); });
  EXPECT_CLAIMS(verdict);
  EXPECT((me() == 0 ? back : dest).read() == noise_of(0));
}

constexpr uint32_t kTurns = 40;

struct Contend {
  __host__ __device__ static void run(Counters* c) {
    for (uint32_t turn = 0; turn < kTurns; ++turn) {
      shmem_uint64_atomic_inc(&c->sum, 0);
      shmem_uint32_atomic_fetch_inc(&c->low, 0);
      shmem_uint32_atomic_add(&c->high, 2, 0);
      shmem_uint64_atomic_xor(&c->bits, uint64_t{noise(me(), turn)}, 0);
    }
  }
};

// PE 0 makes 160 atomics from the host and as many from a kernel, on its own copy in each heap.
TEST(all_pes_take_the_nic_for_a_hinted_block) {
  for (const Space space : {kHostHeap, kGpuHeap}) {
    Hinted hinted(space);
    const Array<int> neighbour(1, space);
    hinted.grow();
    run_from<Contend>(kThread, hinted.data());
    run_from<Contend>(kHost, hinted.data());
    settle();
    const Counters c = hinted.read();
    const uint32_t count = me() == 0 ? 2 * kTurns * pes() : 0;
    EXPECT(c.sum == count && c.low == count && c.high == 2 * count && c.bits == 0);
  }
}

// PE 1 maps PE 0, and still makes 50 atomics.
TEST(a_plan_takes_the_nic_for_a_hinted_block) {
  const Hinted hinted(kGpuHeap);
  shmemx_plan_t plan = shmemx_plan_create();
  shmemx_plan_uint64_atomic_add(plan, &hinted.data()->sum, 1, 0);
  shmemx_plan_commit(plan);
  for (int round = 0; round < 50; ++round) shmemx_plan_fire_on_stream(plan, nullptr);
  shmemx_plan_wait_on_stream(plan, SHMEMX_ALL_ROUNDS, nullptr);
  settle();
  EXPECT(hinted.read().sum == (me() == 0 ? 50U * pes() : 0));
  shmemx_plan_destroy(plan);
}

struct Stream {
  __host__ __device__ static void run(uint32_t* dest, const uint32_t* source, uint64_t* signal, int* line) {
    for (uint64_t round = 0; round < 250; ++round) {
      const size_t at = round * 100;
      if (me() == 0) shmem_uint32_put_signal(dest + at, source + at, 100, signal, round + 1, SHMEM_SIGNAL_SET, kTarget);
      if (me() != kTarget) continue;
      shmem_signal_wait_until(signal, SHMEM_CMP_GT, round);
      CLAIM(line, dest[at] == noise(0, at) && dest[at + 99] == noise(0, at + 99));
    }
  }
};

// 500 in all, from the host and from a kernel.
TEST(puts_with_signals) {
  for (const Scope scope : {kHost, kThread}) {
    const Space space = scope == kHost ? kHostHeap : kGpuHeap;
    const Array<uint32_t> source(kWords, space), dest(kWords, space);
    const Array<uint64_t> signal(1, space);
    const Verdict verdict(scope);
    source.write(noise_of(me()));
    shmem_quiet();
    run_from<Stream>(scope, dest.data(), static_cast<const uint32_t*>(source.data()), signal.data(), verdict.line());
    shmemx::synchronize();
    EXPECT_CLAIMS(verdict);
  }
}

// 20 transfers of 280,000 bytes.
TEST(a_registered_buffer) {
  const Array<uint32_t> dest(kWords, kHostHeap);
  std::vector<uint32_t> own = noise_of(me());
  EXPECT(nvshmemx_buffer_register(own.data(), kWords * sizeof(uint32_t)) == NVSHMEMX_SUCCESS);
  for (int round = 0; round < 10; ++round) {
    shmem_uint32_put(dest.data(), own.data(), kWords, next());
    std::fill(own.begin(), own.end(), 0);
    shmem_quiet();
    shmem_uint32_get(own.data(), dest.data(), kWords, next());
    EXPECT(own == noise_of(me()));
  }
  EXPECT(nvshmemx_buffer_unregister(own.data()) == NVSHMEMX_SUCCESS);
}

}  // namespace

int main(int argc, char** argv) { return run(argc, argv); }
