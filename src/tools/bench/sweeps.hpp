// The rows that go through operations, sizes and scopes: latency, bandwidth, the rate of words, and collectives.
#pragma once

#include "stage.hpp"

namespace bench {
namespace sweeps {

enum Scope : int { kThread, kWarp, kBlock, kStream, kHost };
constexpr const char* kScopeNames[] = {"thread", "warp", "block", "stream", "host"};
// A launch for kWarp has whole warps of either width, of which one takes part.
constexpr unsigned kThreadsOf[] = {1, 64, 256};
constexpr unsigned kGrid = library::kEmulated ? 2 : 32, kGridThreads = kGrid * 256;

#define IN_SCOPE(scope, call, ...)                                      \
  do {                                                                  \
    if ((scope) == kThread) nvshmem_uint32_##call(__VA_ARGS__);         \
    if ((scope) == kWarp) nvshmemx_uint32_##call##_warp(__VA_ARGS__);   \
    if ((scope) == kBlock) nvshmemx_uint32_##call##_block(__VA_ARGS__); \
  } while (false)

__device__ inline unsigned width_of(Scope scope) {
  return scope == kThread ? 1 : scope == kWarp ? warpSize : blockDim.x;
}

enum Transfer : int { kPut, kGet, kPutSignal };
constexpr const char* kTransferNames[] = {"put", "get", "put-with-signal"};

// Each is complete before the next begins.
template <Scope S>
__global__ void one_by_one(Buffers b, uint64_t rounds, Transfer what, size_t count, int pe) {
  for (uint64_t round = 1; round <= rounds && threadIdx.x < width_of(S); ++round) {
    if (what == kPut) IN_SCOPE(S, put, b.dest, b.source, count, pe);
    if (what == kGet) IN_SCOPE(S, get, b.dest, b.source, count, pe);
    if (what == kPutSignal)
      IN_SCOPE(S, put_signal, b.dest, b.source, count, b.words + kFlag, round, NVSHMEM_SIGNAL_SET, pe);
    if (what != kGet && threadIdx.x == 0) nvshmem_quiet();
  }
}

inline void from_host(const Stage& s, Scope scope, Transfer what, size_t count, uint64_t round) {
  const Buffers& b = s.b;
  if (scope == kHost) {
    if (what == kPut) nvshmem_uint32_put(b.dest, b.source, count, s.peer);
    if (what == kGet) nvshmem_uint32_get(b.dest, b.source, count, s.peer);
    return nvshmem_quiet();
  }
  if (what == kGet) return nvshmemx_uint32_get_on_stream(b.dest, b.source, count, s.peer, s.stream);
  if (what == kPut) nvshmemx_uint32_put_on_stream(b.dest, b.source, count, s.peer, s.stream);
  if (what == kPutSignal)
    nvshmemx_uint32_put_signal_on_stream(b.dest, b.source, count, b.words + kFlag, round, NVSHMEM_SIGNAL_SET, s.peer,
                                         s.stream);
  nvshmemx_quiet_on_stream(s.stream);
}

inline Check moved(const Stage& s, Transfer what, size_t count) {
  return what == kGet ? s.holds(0, count, s.peer) : s.holds(s.peer, count, 0);
}

inline std::string title(const char* what, Scope scope) { return std::string(what) + " by " + kScopeNames[scope]; }

inline std::vector<size_t> sizes(Scope scope) {
  if (scope == kThread || library::kEmulated) return {2, kKiB, 32 * kKiB};
  if (scope < kStream) return {2, kKiB, 32 * kKiB, kMiB};
  return {2, kKiB, 32 * kKiB, kMiB, 16 * kMiB};
}

inline Group latency(const Stage& s) {
  Group group{"latency", {}};
  for (const Transfer what : {kPut, kGet, kPutSignal}) {
    for (const Scope scope : {kThread, kWarp, kBlock, kStream, kHost}) {
      if (what == kPutSignal && scope == kHost) continue;  // NVSHMEM has none
      const auto kernel = scope == kThread ? one_by_one<kThread>
                          : scope == kWarp ? one_by_one<kWarp>
                                           : one_by_one<kBlock>;
      for (const size_t count : sizes(scope)) {
        Run run = [=](uint64_t n) { s.launch(s.me == 0, kernel, 1, kThreadsOf[scope], n, what, count, s.peer); };
        if (scope >= kStream) {
          run = repeated([=](uint64_t round) {
            if (s.me == 0) from_host(s, scope, what, count, round);
          });
        }
        group.rows.push_back(
            {title(kTransferNames[what], scope), count * sizeof(uint32_t), "us", 0, count, run, moved(s, what, count)});
      }
    }
  }
  return group;
}

// The grid's threads, warps or blocks share out the messages, and wait only at the end.
template <Scope S>
__global__ void all_at_once(Buffers b, uint64_t rounds, Transfer what, size_t count, size_t total, int pe) {
  for (uint64_t round = 0; round < rounds; ++round) {
    for (size_t at = grid_rank() / width_of(S) * count; at < total; at += grid_size() / width_of(S) * count) {
      if (what == kPut) IN_SCOPE(S, put_nbi, b.dest + at, b.source + at, count, pe);
      if (what == kGet) IN_SCOPE(S, get_nbi, b.dest + at, b.source + at, count, pe);
    }
  }
  __syncthreads();
  if (threadIdx.x == 0) nvshmem_quiet();
}

#if NVSHMEM_VENDOR_VERSION >= 30700
static __global__ void with_lent_memory(Buffers b, uint64_t rounds, Transfer what, size_t count, size_t lent, int pe) {
  nvshmemx_give_smem(library::dynamic_shared<char>(), lent);
  __syncthreads();
  const size_t at = count * blockIdx.x;
  for (uint64_t round = 0; round < rounds; ++round) {
    if (what == kPut) nvshmemx_uint32_put_nbi_block(b.dest + at, b.source + at, count, pe);
    if (what == kGet) nvshmemx_uint32_get_nbi_block(b.dest + at, b.source + at, count, pe);
  }
  nvshmem_quiet();
  __syncthreads();
  nvshmemx_release_smem();
}

inline void add_lent_memory(const Stage& s, std::vector<Row>& rows) {
  constexpr size_t kLent = 64 << 10;
  for (const Transfer what : {kPut, kGet}) {
    for (const unsigned grid : {1U, kGrid}) {
      const size_t total = grid == 1 ? kLarge : kHuge;
      rows.push_back(
          {std::string("block ") + kTransferNames[what] + ", " + std::to_string(grid) + " x 256, 64 KiB lent", 0,
           "GB/s", static_cast<double>(total * sizeof(uint32_t)) / 1e9, total,
           [=](uint64_t n) {
             s.launch(s.me == 0, with_lent_memory, grid, {256, kLent}, n, what, total / grid, kLent, s.peer);
           },
           moved(s, what, total)});
    }
  }
}
#else
inline void add_lent_memory(const Stage& /*s*/, std::vector<Row>& /*rows*/) {}
#endif

inline Group bandwidth(const Stage& s) {
  Group group{"bandwidth", {}};
  for (const Transfer what : {kPut, kGet}) {
    for (const Scope scope : {kThread, kWarp, kBlock}) {
      const auto kernel = scope == kThread ? all_at_once<kThread>
                          : scope == kWarp ? all_at_once<kWarp>
                                           : all_at_once<kBlock>;
      for (const size_t count : sizes(scope)) {
        const size_t total = std::min(kHuge / 2, count * kGridThreads), messages = total / count;
        const bool small = count < kKiB;
        group.rows.push_back(
            {title(what == kPut ? "puts" : "gets", scope) + "s", count * sizeof(uint32_t), small ? "M/s" : "GB/s",
             small ? static_cast<double>(messages) / 1e6 : static_cast<double>(total * sizeof(uint32_t)) / 1e9, total,
             [=](uint64_t n) { s.launch(s.me == 0, kernel, kGrid, 256, n, what, count, total, s.peer); },
             moved(s, what, total)});
      }
    }
  }
  add_lent_memory(s, group.rows);
  return group;
}

// Every power of two, which shows a size at which a path changes its method for the worse.
inline Group all_sizes(const Stage& s) {
  Group group{"sizes", {}};
  for (const Transfer what : {kPut, kGet}) {
    for (size_t count = 2; count <= kLarge / 4; count *= library::kEmulated ? 32 : 2) {
      const size_t total = std::min(kLarge, count * kGrid * 64);
      group.rows.push_back(
          {kTransferNames[what] + std::string("s"), count * sizeof(uint32_t), "MB/s",
           static_cast<double>(total * sizeof(uint32_t)) / 1e6, total,
           [=](uint64_t n) { s.launch(s.me == 0, all_at_once<kBlock>, kGrid, 256, n, what, count, total, s.peer); },
           moved(s, what, total)});
    }
  }
  return group;
}

enum Update : int { kP, kG, kAdd, kFetchAdd, kSwap, kCompareSwap, kSignal };
constexpr const char* kUpdateNames[] = {"p", "g", "add", "fetch-add", "swap", "compare-swap", "signal"};

// Each thread has a word of its own, which all but `g` leave at the number of rounds.
static __global__ void on_words(Buffers b, uint64_t rounds, Update what, bool one_at_a_time, int pe) {
  uint64_t* word = reinterpret_cast<uint64_t*>(b.dest) + grid_rank();
  for (uint64_t round = 1; round <= rounds; ++round) {
    bool right = true;
    if (what == kP) nvshmem_uint64_p(word, rounds, pe);
    if (what == kG) right = nvshmem_uint32_g(b.source + grid_rank(), pe) == pattern(pe, grid_rank());
    if (what == kAdd) nvshmem_uint64_atomic_add(word, 1, pe);
    if (what == kFetchAdd) right = nvshmem_uint64_atomic_fetch_add(word, 1, pe) == round - 1;
    if (what == kSwap) right = nvshmem_uint64_atomic_swap(word, round, pe) == round - 1;
    if (what == kCompareSwap) right = nvshmem_uint64_atomic_compare_swap(word, round - 1, round, pe) == round - 1;
    if (what == kSignal) nvshmemx_signal_op(word, 1, NVSHMEM_SIGNAL_ADD, pe);
    if (!right) b.words[kMistakes] = 1;
    if (one_at_a_time && (what == kP || what == kAdd || what == kSignal)) nvshmem_quiet();
  }
  __syncthreads();
  if (threadIdx.x == 0) nvshmem_quiet();
}

inline Group words(const Stage& s) {
  Group group{"words", {}};
  for (const bool alone : {true, false}) {
    const size_t threads = alone ? 1 : kGridThreads;
    for (const Update what : {kP, kG, kAdd, kFetchAdd, kSwap, kCompareSwap, kSignal}) {
      group.rows.push_back(
          {kUpdateNames[what] + (alone ? " by one thread" : " by " + std::to_string(threads) + " threads"), 0,
           alone ? "us" : "M/s", alone ? 0 : kGridThreads / 1e6, 2 * threads,
           [=](uint64_t n) {
             s.launch(s.me == 0, on_words, alone ? 1 : kGrid, alone ? 1 : 256, n, what, alone, s.peer);
           },
           what == kG ? nullptr : s.counted(s.b.dest, threads)});
    }
  }
  return group;
}

enum Collective : int { kBroadcast, kFcollect, kAlltoall, kReduce };
constexpr const char* kCollectiveNames[] = {"broadcast", "fcollect", "alltoall", "sum-reduce"};

template <Scope S, Collective What>
__global__ void together(Buffers b, uint64_t rounds, size_t count) {
  for (uint64_t round = 0; round < rounds && threadIdx.x < width_of(S); ++round) {
    if (What == kBroadcast) IN_SCOPE(S, broadcast, NVSHMEM_TEAM_WORLD, b.dest, b.source, count, 0);
    if (What == kFcollect) IN_SCOPE(S, fcollect, NVSHMEM_TEAM_WORLD, b.dest, b.source, count);
    if (What == kAlltoall) IN_SCOPE(S, alltoall, NVSHMEM_TEAM_WORLD, b.dest, b.source, count);
    if (What == kReduce) IN_SCOPE(S, sum_reduce, NVSHMEM_TEAM_WORLD, b.dest, b.source, count);
  }
}
#undef IN_SCOPE

inline void on_stream(const Stage& s, Collective what, size_t count) {
  const Buffers& b = s.b;
  if (what == kBroadcast) nvshmemx_uint32_broadcast_on_stream(NVSHMEM_TEAM_WORLD, b.dest, b.source, count, 0, s.stream);
  if (what == kFcollect) nvshmemx_uint32_fcollect_on_stream(NVSHMEM_TEAM_WORLD, b.dest, b.source, count, s.stream);
  if (what == kAlltoall) nvshmemx_uint32_alltoall_on_stream(NVSHMEM_TEAM_WORLD, b.dest, b.source, count, s.stream);
  if (what == kReduce) nvshmemx_uint32_sum_reduce_on_stream(NVSHMEM_TEAM_WORLD, b.dest, b.source, count, s.stream);
}

inline void on_host(const Stage& s, Collective what, size_t count) {
  const Buffers& b = s.b;
  if (what == kBroadcast) nvshmem_uint32_broadcast(NVSHMEM_TEAM_WORLD, b.dest, b.source, count, 0);
  if (what == kFcollect) nvshmem_uint32_fcollect(NVSHMEM_TEAM_WORLD, b.dest, b.source, count);
  if (what == kAlltoall) nvshmem_uint32_alltoall(NVSHMEM_TEAM_WORLD, b.dest, b.source, count);
  if (what == kReduce) nvshmem_uint32_sum_reduce(NVSHMEM_TEAM_WORLD, b.dest, b.source, count);
}

template <Collective What>
void add_collective(const Stage& s, std::vector<Row>& rows) {
  for (const Scope scope : {kBlock, kStream, kHost}) {
    for (const size_t count : sizes(scope)) {
      if (count * s.pes > kHuge) continue;
      Run run = [=](uint64_t n) { s.launch(true, together<kBlock, What>, 1, 256, n, count); };
      if (scope == kStream) run = repeated([=](uint64_t) { on_stream(s, What, count); });
      if (scope == kHost) run = repeated([=](uint64_t) { on_host(s, What, count); });
      rows.push_back({title(kCollectiveNames[What], scope), count * sizeof(uint32_t), "us", 0, count * s.pes, run,
                      What == kBroadcast || What == kReduce
                          ? s.holds(-1, count, 0, What == kReduce ? s.pes : 1)
                          : s.holds_parts(count, What == kAlltoall ? count * s.me : 0)});
    }
  }
}

inline Group collectives(const Stage& s) {
  Group group{"collectives", {}};
  for (const auto add :
       {add_collective<kBroadcast>, add_collective<kFcollect>, add_collective<kAlltoall>, add_collective<kReduce>})
    add(s, group.rows);
  return group;
}

}  // namespace sweeps
}  // namespace bench
