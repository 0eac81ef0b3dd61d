// The work that `kshmem-bench compare` gives every mode: two PEs compute and swap data, with ordinary calls.
#pragma once

#include "traffic.hpp"

namespace bench {
namespace exchange {

constexpr unsigned kThreads = library::kEmulated ? 32 : 256;

struct Step {
  size_t count;        // 0 for no message
  int before, during;  // turns of computing, before the message leaves and while it travels
  bool in_turn;        // PE 1 answers, instead of sending at the same time
  size_t tokens = 0;   // if not 0, the message goes as so many scattered puts, and then a fence and a signal

  __host__ __device__ size_t token_at(uint64_t step, size_t token) const {
    return at(step) + traffic::place(token, tokens) * traffic::kToken;
  }
  // Two buffers take turns.
  __host__ __device__ size_t at(uint64_t step) const { return step % 2 * count; }
  __host__ __device__ static uint64_t* flag(const Buffers& b, uint64_t step) { return b.words + kFlag + step % 2; }
};

__device__ inline uint32_t churn(uint32_t sum, int turns) {
  for (int i = 0; i < turns; ++i) sum = sum * sum + static_cast<uint32_t>(i);
  return sum;
}

__device__ inline void receive(const Buffers& b, uint64_t step) {
  if (threadIdx.x == 0) nvshmem_signal_wait_until(Step::flag(b, step), NVSHMEM_CMP_GE, step);
  __syncthreads();
}

__device__ inline void send_tokens(const Buffers& b, uint64_t step, const Step& what, int pe) {
  for (size_t token = traffic::warp_rank(); token < what.tokens; token += traffic::warp_count()) {
    const size_t at = what.token_at(step, token);
    nvshmemx_uint32_put_nbi_warp(b.dest + at, b.source + at, traffic::kToken, pe);
  }
  __syncthreads();
  if (threadIdx.x != 0) return;
  nvshmem_fence();
  nvshmemx_signal_op(Step::flag(b, step), step, NVSHMEM_SIGNAL_SET, pe);
}

static __global__ void all_steps(Buffers b, uint64_t steps, Step what, int me) {
  const bool answers = what.in_turn && me == 1;
  uint32_t sum = threadIdx.x;
  for (uint64_t step = 1; step <= steps; ++step) {
    if (answers) receive(b, step);
    sum = churn(sum, what.before);
    if (what.tokens != 0) {
      send_tokens(b, step, what, 1 - me);
    } else if (what.count != 0) {
      nvshmemx_uint32_put_signal_nbi_block(b.dest + what.at(step), b.source + what.at(step), what.count,
                                           Step::flag(b, step), step, NVSHMEM_SIGNAL_SET, 1 - me);
    }
    sum = churn(sum, what.during);
    if (what.count != 0 && !answers) receive(b, step);
  }
  if (threadIdx.x == 0) nvshmem_quiet();
  b.words[kData] = sum;
}

inline Run in_one_kernel(const Stage& s, Step what) {
  return [=](uint64_t steps) { s.launch(s.me < 2, all_steps, 1, kThreads, steps, what, s.me); };
}

#ifndef KSHMEM_BENCH_NVSHMEM
static __global__ void compute(Buffers b, int turns) { b.words[kData] = churn(threadIdx.x, turns); }

// A kernel makes each message, even if that takes it no time, and the host must see it end.
inline Run from_the_host(const Stage& s, Step what) {
  const bool answers = what.in_turn && s.me == 1;
  return repeated([=](uint64_t step) {
    if (s.me > 1) return;
    uint64_t* flag = Step::flag(s.b, step);
    if (answers) shmem_signal_wait_until(flag, SHMEM_CMP_GE, step);
    if (what.count != 0) {
      s.launch(true, compute, 1, kThreads, what.before);
      library::synchronize(s.stream);
    }
    s.launch(what.during != 0, compute, 1, kThreads, what.during);
    if (what.tokens != 0) {
      for (size_t token = 0; token < what.tokens; ++token) {
        const size_t at = what.token_at(step, token);
        shmem_uint32_put_nbi(s.b.dest + at, s.b.source + at, traffic::kToken, 1 - s.me);
      }
      shmem_fence();
      shmem_signal_set(flag, step, 1 - s.me);
    } else if (what.count != 0) {
      shmem_uint32_put_signal(s.b.dest + what.at(step), s.b.source + what.at(step), what.count, flag, step,
                              SHMEM_SIGNAL_SET, 1 - s.me);
    }
    if (what.count != 0 && !answers) shmem_signal_wait_until(flag, SHMEM_CMP_GE, step);
    library::synchronize(s.stream);
  });
}
#endif

// The runs are long, since a busy host may be a time slice late in seeing their end. The warm-ups outlast the time for
// which the calls of the row before keep their trigger slots.
inline Group group(const Stage& s, Run (*drive)(const Stage&, Step)) {
  constexpr int kWork = library::kEmulated ? 500 : 8000;
  Group result{"exchange", {}, 0.05, 2};
  if (s.pes == 1) return result;
  const auto add = [&](const char* work, const char* unit, Step what, std::vector<Run> halves) {
    result.rows.push_back({work, what.count * sizeof(uint32_t), unit, 0, 2 * what.count, drive(s, what),
                           s.holds(1, 2 * what.count, 0), std::move(halves)});
  };
  for (const size_t count : {size_t{2}, kKiB, 32 * kKiB, kMiB}) add("round trip", "us", {count, 0, 0, true}, {});
  for (const size_t count : {kKiB, 32 * kKiB, kMiB}) add("halo step", "us", {count, kWork, 0, false}, {});
  constexpr size_t kTokens = traffic::kTokens / 4;
  add("token exchange", "us", {kTokens * traffic::kToken, 0, 0, false, kTokens}, {});
  add("overlap", "%", {kMiB, 0, kWork, false}, {drive(s, {kMiB, 0, 0, false}), drive(s, {0, 0, kWork, false})});
  return result;
}

}  // namespace exchange
}  // namespace bench
