// Two PEs' kernels hand data back and forth while both processes are stopped. A child of each stops it, starts the
// rounds, and notes how many were done before it lets the process go on.
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <fstream>

#include "../harness.hpp"

using namespace test;

namespace {

constexpr int kWarmUp = 4, kRounds = 60;
constexpr size_t kCount = 100000;

struct Watch {
  volatile int go, done, done_while_stopped;
};

struct Buffers {
  uint32_t *source, *dest;
  uint64_t* signal;
  int* line;
};

// Without a plan it makes ordinary calls.
__global__ void exchange(Buffers b, shmemx_plan_t plan, int first, int last, Watch* watch) {
  while (watch != nullptr && watch->go == 0) {
  }
  for (int round = first; round <= last; ++round) {
    for (int sender = 0; sender < 2; ++sender) {
      if (sender != me()) {
        if (threadIdx.x == 0) shmem_signal_wait_until(b.signal, SHMEM_CMP_EQ, round);
        __syncthreads();
        for (size_t i = threadIdx.x; i < kCount; i += blockDim.x) CLAIM(b.line, b.dest[i] == noise(round + sender, i));
        continue;
      }
      for (size_t i = threadIdx.x; i < kCount; i += blockDim.x) b.source[i] = noise(round + sender, i);
      if (plan != SHMEMX_PLAN_INVALID) {
        shmemx_plan_wait_block(plan, shmemx_plan_fire_block(plan));
      } else {
        shmemx_uint32_put_signal_block(b.dest, b.source, kCount, b.signal, round, SHMEM_SIGNAL_SET, next());
      }
    }
    if (watch != nullptr && threadIdx.x == 0) watch->done = round - kWarmUp;
  }
}

bool is_stopped(pid_t process) {
  std::string line;
  std::getline(std::ifstream("/proc/" + std::to_string(process) + "/stat"), line);
  return line.find(") T ") != std::string::npos;
}

[[noreturn]] void watch_over(pid_t process, Watch* watch) {
  while (!is_stopped(process)) {
    if (getppid() != process) _exit(1);
    usleep(1000);
  }
  usleep(100000);  // its other threads stop a little later
  watch->go = 1;
  for (int i = 0; i < 2000 && watch->done != kRounds; ++i) usleep(1000);
  watch->done_while_stopped = is_stopped(process) ? watch->done : -1;
  usleep(100000);  // the other PE's watcher may not have looked yet
  _exit(kill(process, SIGCONT));
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  auto* watch = static_cast<Watch*>(mmap(nullptr, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
  const pid_t process = getpid(), watcher = fork();
  if (watcher == 0) watch_over(process, watch);
  shmem_init();
  EXPECT(pes() == 2);
  const Array<uint32_t> source(kCount), dest(kCount);
  const Array<uint64_t> signal(1);
  const Verdict verdict(kBlock);
  const Buffers buffers{source.data(), dest.data(), signal.data(), verdict.line()};
  EXPECT(cudaHostRegister(watch, 4096, cudaHostRegisterMapped) == cudaSuccess);
  shmemx_plan_t plan = SHMEMX_PLAN_INVALID;
  if (std::strcmp(argv[1], "plan") == 0) {
    plan = shmemx_plan_create();
    shmemx_plan_uint32_put_signal(plan, dest.data(), source.data(), kCount, signal.data(), 0, SHMEMX_SIGNAL_ROUND,
                                  next());
    shmemx_plan_commit(plan);
  }
  shmemx::launch(exchange, 1, 256, nullptr, buffers, plan, 1, kWarmUp, nullptr);
  settle();
  usleep(200000);  // for the calls to be learnt and armed
  settle();

  shmemx::launch(exchange, 1, 256, nullptr, buffers, plan, kWarmUp + 1, kWarmUp + kRounds, watch);
  EXPECT(cudaStreamQuery(nullptr) == cudaErrorNotReady);
  EXPECT(raise(SIGSTOP) == 0 && waitpid(watcher, nullptr, 0) == watcher);
  EXPECT_CLAIMS(verdict);
  std::printf("PE %d: %d of %d rounds while stopped, data right\n", me(), watch->done_while_stopped, kRounds);
  return 0;
}
