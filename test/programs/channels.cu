// Contexts and queue pairs complete apart from each other, and a stopped PE holds up only what is addressed to it.
#include <nvshmem.h>
#include <unistd.h>

#include <csignal>
#include <fstream>

#include "harness.hpp"

using namespace test;

namespace {

constexpr size_t kWords = 40000;  // more than a small transfer
constexpr int kLive = 1, kStopped = 2;

// While it lives, PE kStopped's process is stopped. It is collective, and only PE 0 may work meanwhile.
class Stop {
 public:
  Stop() : pid_(1, kHostHeap) {
    *pid_.data() = getpid();
    settle();
    if (me() != 0) return;
    victim_ = shmem_int_g(pid_.data(), kStopped);
    EXPECT(kill(victim_, SIGSTOP) == 0);
    for (std::string line; line.find(") T ") == std::string::npos;)
      std::getline(std::ifstream("/proc/" + std::to_string(victim_) + "/stat"), line);
    usleep(100000);  // its other threads stop a little later
  }
  Stop(const Stop&) = delete;
  Stop& operator=(const Stop&) = delete;
  ~Stop() {
    if (me() == 0) EXPECT(kill(victim_, SIGCONT) == 0);
  }

 private:
  Array<int> pid_;
  pid_t victim_ = 0;
};

struct Buffers {
  uint32_t *source, *dest, *back;
  int* line;
};

struct Traffic {
  // Leaves puts to the stopped PE outstanding on one context, and completes puts and gets on the other.
  __host__ __device__ static void run(Buffers b, shmem_ctx_t stuck, shmem_ctx_t free) {
    shmem_ctx_uint32_put_nbi(stuck, b.dest, b.source, kWords, kStopped);
    shmem_ctx_uint32_p(stuck, b.back, 7, kStopped);
    for (uint32_t round = 1; round <= 3; ++round) {
      shmem_ctx_uint32_put(free, b.dest, b.source, kWords, kLive);
      shmem_ctx_uint32_p(free, b.back, round, kLive);
      if (free != stuck) {
        shmem_ctx_quiet(free);
      } else {
        const int live = kLive;
        shmem_ctx_pe_quiet(free, &live, 1);
      }
      CLAIM(b.line, shmem_ctx_uint32_g(free, b.back, kLive) == round);
      shmem_ctx_uint32_get(free, b.back, b.dest, kWords, kLive);
    }
  }
};

__global__ void traffic_on_queues(Buffers b, nvshmemx_qp_handle_t stuck, nvshmemx_qp_handle_t free) {
  nvshmemx_qp_uint32_put_nbi(b.dest, b.source, kWords, kStopped, stuck);
  nvshmemx_qp_uint32_p(b.back, 7, kStopped, stuck);
  nvshmemx_qp_uint32_put_nbi(b.dest, b.source, kWords, kLive, free);
  nvshmemx_qp_quiet(NVSHMEMX_PE_ALL, &free, 1);
  nvshmemx_qp_uint32_get(b.back, b.dest, kWords, kLive, free);
}

std::vector<uint32_t> noise_of(int seed) {
  std::vector<uint32_t> words(kWords);
  for (size_t i = 0; i < kWords; ++i) words[i] = noise(seed, i);
  return words;
}

template <class Work>
void with_a_pe_stopped(Scope scope, Work work) {
  EXPECT(pes() >= 3);
  const Space space = scope == kHost ? kHostHeap : kGpuHeap;
  const Array<uint32_t> source(kWords, space), dest(kWords, space), back(kWords, space);
  const Verdict verdict(scope);
  source.write(noise_of(me()));
  {
    const Stop stop;
    if (me() == 0) {
      work(Buffers{source.data(), dest.data(), back.data(), verdict.line()});
      shmemx::synchronize();
      EXPECT(back.read() == noise_of(0));
    }
  }
  EXPECT_CLAIMS(verdict);
  if (me() == kLive || me() == kStopped) EXPECT(dest.read() == noise_of(0));
  if (me() == kStopped) EXPECT(back.read(1)[0] == 7);
}

std::vector<shmem_ctx_t> make_contexts(size_t count) {
  std::vector<shmem_ctx_t> contexts(count);
  for (shmem_ctx_t& context : contexts) EXPECT(shmem_ctx_create(0, &context) == 0);
  return contexts;
}

void check_contexts(Scope scope) {
  const std::vector<shmem_ctx_t> contexts = make_contexts(2);
  const shmem_ctx_t pairs[][2] = {{contexts[0], contexts[1]},
                                  {SHMEM_CTX_DEFAULT, contexts[1]},
                                  {SHMEM_CTX_DEFAULT, SHMEM_CTX_DEFAULT},
                                  {contexts[0], contexts[0]}};
  for (const auto& pair : pairs) {
    note("pair", &pair - pairs);
    with_a_pe_stopped(scope, [&](Buffers b) { run_from<Traffic>(scope, b, pair[0], pair[1]); });
  }
  for (shmem_ctx_t context : contexts) shmem_ctx_destroy(context);
}

TEST(the_host_gets_past_a_stopped_pe) { check_contexts(kHost); }
TEST(a_kernel_gets_past_a_stopped_pe) { check_contexts(kThread); }

TEST(a_queue_pair_gets_past_a_stopped_pe) {
  nvshmemx_qp_handle_t* queues = nullptr;
  EXPECT(nvshmemx_qp_create(2, &queues) == NVSHMEMX_SUCCESS);
  with_a_pe_stopped(kThread,
                    [&](Buffers b) { shmemx::launch(traffic_on_queues, 1, 1, nullptr, b, queues[0], queues[1]); });
  std::free(queues);
}

constexpr int kContexts = 9, kRounds = 20;

struct Contexts {
  shmem_ctx_t of[kContexts];
};

// Neighbouring lanes use different contexts.
__global__ void add_on_contexts(Contexts contexts, uint64_t* sums, uint64_t* words, int* line) {
  const unsigned rank = blockIdx.x * blockDim.x + threadIdx.x;
  shmem_ctx_t context = contexts.of[rank % kContexts];
  for (uint64_t round = 1; round <= kRounds; ++round) {
    shmem_ctx_uint64_atomic_add(context, sums + rank % kContexts, 1, next());
    shmem_ctx_uint64_p(context, words + rank, round, next());
    if (round % 10 != 0) continue;
    shmem_ctx_quiet(context);
    CLAIM(line, shmem_ctx_uint64_g(contexts.of[(rank + 1) % kContexts], words + rank, next()) == round);
  }
}

TEST(more_contexts_than_channels_share_them) {
  constexpr unsigned kThreads = 8 * kContexts;
  const std::vector<shmem_ctx_t> made = make_contexts(kContexts);
  Contexts contexts{};
  std::copy(made.begin(), made.end(), contexts.of);
  const Array<uint64_t> sums(kContexts), words(2 * kThreads);
  const Verdict verdict(kThread);
  shmemx::launch(add_on_contexts, 2, kThreads, nullptr, contexts, sums.data(), words.data(), verdict.line());
  EXPECT_CLAIMS(verdict);
  EXPECT(sums.read() == std::vector<uint64_t>(kContexts, 2 * 8 * kRounds));
  for (shmem_ctx_t context : made) shmem_ctx_destroy(context);
}

TEST(a_barrier_completes_every_context) {
  const std::vector<shmem_ctx_t> contexts = make_contexts(kContexts);
  const Array<uint32_t> source(kWords), dest(kWords * kContexts);
  source.write(noise_of(me()));
  for (size_t i = 0; i < kContexts; ++i)
    shmem_ctx_uint32_put_nbi(contexts[i], dest + i * kWords, source.data(), kWords, next());
  shmem_barrier_all();
  const std::vector<uint32_t> arrived = dest.read(), expected = noise_of(previous());
  for (size_t i = 0; i < kContexts; ++i) EXPECT(std::equal(expected.begin(), expected.end(), &arrived[i * kWords]));
  for (shmem_ctx_t context : contexts) shmem_ctx_destroy(context);
}

}  // namespace

int main(int argc, char** argv) { return run(argc, argv); }
