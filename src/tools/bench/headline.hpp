// The rows by which the project measures itself against NVSHMEM.
#pragma once

#include "stage.hpp"

namespace bench {
namespace headline {

__device__ inline void bounce_word(Buffers b, uint64_t rounds, int me) {
  for (uint64_t i = 1; i <= rounds; ++i) {
    if (me == 0) nvshmem_uint64_p(b.words + kFlag, i, 1);
    nvshmem_uint64_wait_until(b.words + kFlag, NVSHMEM_CMP_GE, i);
    if (me == 1) nvshmem_uint64_p(b.words + kFlag, i, 0);
  }
}

static __global__ void p_round_trip(Buffers b, uint64_t rounds, int me) { bounce_word(b, rounds, me); }

// The other blocks stream puts to PE 1 until the first has made its round trips.
static __global__ void loaded_round_trip(Buffers b, uint64_t rounds, size_t count, int me) {
  if (blockIdx.x == 0) {
    if (threadIdx.x == 0) bounce_word(b, rounds, me);
    return;
  }
  const volatile uint64_t* made = b.words + kFlag;
  const size_t at = count * (blockIdx.x - 1);
  do {
    nvshmemx_uint32_put_block(b.dest + at, b.source + at, count, 1);
  } while (__syncthreads_or(threadIdx.x == 0 && *made < rounds));
}

static __global__ void signal_round_trip(Buffers b, uint64_t rounds, int me) {
  for (uint64_t i = 1; i <= rounds; ++i) {
    if (me == 0) nvshmem_uint32_put_signal(b.dest, b.source, 2, b.words + kFlag, i, NVSHMEM_SIGNAL_SET, 1);
    nvshmem_signal_wait_until(b.words + kFlag, NVSHMEM_CMP_GE, i);
    if (me == 1) nvshmem_uint32_put_signal(b.dest, b.source, 2, b.words + kFlag, i, NVSHMEM_SIGNAL_SET, 0);
  }
}

static __global__ void put_and_quiet(Buffers b, uint64_t rounds, size_t count, int pe) {
  for (uint64_t i = 0; i < rounds; ++i) {
    nvshmem_uint32_put(b.dest, b.source, count, pe);
    nvshmem_quiet();
  }
}

static __global__ void fetch_add(Buffers b, uint64_t rounds, int pe) {
  for (uint64_t i = 0; i < rounds; ++i) {
    if (nvshmem_uint64_atomic_fetch_add(b.words + kData, 1, pe) != i) b.words[kMistakes] = 1;
  }
}

// An odd factor visits every one of a power of two of words.
static __global__ void scatter(Buffers b, uint64_t rounds, uint32_t words, int pe) {
  for (uint64_t round = 0; round < rounds; ++round) {
    for (auto i = static_cast<uint32_t>(grid_rank()); i < words; i += static_cast<uint32_t>(grid_size())) {
      const size_t word = i * 40503U & (words - 1);
      nvshmem_uint64_p(reinterpret_cast<uint64_t*>(b.dest) + word,
                       pattern(0, 2 * word) | uint64_t{pattern(0, 2 * word + 1)} << 32, pe);
    }
  }
  __syncthreads();
  if (threadIdx.x == 0) nvshmem_quiet();
}

template <bool Put>
__global__ void __launch_bounds__(1024) stream_blocks(Buffers b, uint64_t rounds, size_t count, size_t shift, int pe) {
  const size_t each = count / gridDim.x, at = each * blockIdx.x;
  for (uint64_t i = 0; i < rounds; ++i) {
    if (Put) {
      nvshmemx_uint32_put_nbi_block(b.dest + at, b.source + at + shift, each, pe);
    } else {
      nvshmemx_uint32_get_nbi_block(b.dest + at, b.source + at + shift, each, pe);
    }
  }
  __syncthreads();
  if (threadIdx.x == 0) nvshmem_quiet();
}

template <bool Block>
__global__ void barriers(Buffers b, uint64_t rounds, int next) {
  if (threadIdx.x == 0) nvshmem_uint64_p(b.words + kFlag, 1, next);
  for (uint64_t i = 0; i < rounds; ++i) {
    if (Block) {
      nvshmemx_barrier_all_block();
    } else {
      nvshmem_barrier_all();
    }
    if (i == 0 && b.words[kFlag] != 1) b.words[kMistakes] = 1;
  }
}

static __global__ void reductions(Buffers b, uint64_t rounds, size_t count) {
  for (uint64_t i = 0; i < rounds; ++i) nvshmemx_uint32_sum_reduce_block(NVSHMEM_TEAM_WORLD, b.dest, b.source, count);
}

static __global__ void exchanges(Buffers b, uint64_t rounds, size_t count) {
  for (uint64_t i = 0; i < rounds; ++i) nvshmemx_uint32_alltoall_block(NVSHMEM_TEAM_WORLD, b.dest, b.source, count);
}

inline void add_latencies(const Stage& s, std::vector<Row>& rows) {
  if (s.pes > 1) {
    // Each wait ends only on the right value.
    rows.push_back({"p + wait_until round trip", 0, "us", 0, 0,
                    [=](uint64_t n) { s.launch(s.me < 2, p_round_trip, 1, 1, n, s.me); },
                    s.counted(s.b.words + kFlag, 1)});
    rows.push_back(
        {"p round trip beside four streams of 64 KiB", 0, "us", 0, 4 * 64 * kKiB,
         [=](uint64_t n) { s.launch(s.me < 2, loaded_round_trip, s.me == 0 ? 5 : 1, 256, n, 64 * kKiB, s.me); },
         s.holds(1, 4 * 64 * kKiB, 0)});
    rows.push_back({"8 B put-with-signal round trip", 0, "us", 0, 2,
                    [=](uint64_t n) { s.launch(s.me < 2, signal_round_trip, 1, 1, n, s.me); }, s.holds(1, 2, 0)});
  }
  for (const size_t count : {2, 256}) {
    rows.push_back({count == 2 ? "8 B put + quiet" : "1 KiB put + quiet", 0, "us", 0, count,
                    [=](uint64_t n) { s.launch(s.me == 0, put_and_quiet, 1, 1, n, count, s.peer); },
                    s.holds(s.peer, count, 0)});
  }
  rows.push_back({"fetch-add", 0, "us", 0, 0, [=](uint64_t n) { s.launch(s.me == 0, fetch_add, 1, 1, n, s.peer); },
                  s.counted(s.b.words + kData, 1)});
}

inline Row copy_row(const Stage& s, bool put, unsigned grid, unsigned block, size_t shift = 0) {
  const size_t count = grid == 1 ? kLarge : kHuge;
  return {std::string(put ? "block put, " : "block get, ") + std::to_string(grid) + " x " + std::to_string(block) +
              (shift != 0 ? ", source off by 4 B" : ""),
          0,
          "GB/s",
          static_cast<double>(count * sizeof(uint32_t)) / 1e9,
          count,
          [=](uint64_t n) {
            s.launch(s.me == 0, put ? stream_blocks<true> : stream_blocks<false>, grid, block, n, count, shift, s.peer);
          },
          s.holds(put ? s.peer : 0, count, put ? 0 : s.peer, 1, shift)};
}

inline void add_bandwidths(const Stage& s, std::vector<Row>& rows) {
  constexpr uint32_t kScattered = library::kEmulated ? 1 << 16 : 1 << 20;
  rows.push_back({"scattered 8 B p, 32 x 256", 0, "M/s", kScattered / 1e6, size_t{2} * kScattered,
                  [=](uint64_t n) { s.launch(s.me == 0, scatter, 32, 256, n, kScattered, s.peer); },
                  s.holds(s.peer, size_t{2} * kScattered, 0)});
  constexpr size_t kPut = library::kEmulated ? kMiB : 16 * kMiB;
  rows.push_back({"puts by one block", kPut * sizeof(uint32_t), "GB/s", kPut * sizeof(uint32_t) / 1e9, kPut,
                  [=](uint64_t n) { s.launch(s.me == 0, stream_blocks<true>, 1, 256, n, kPut, size_t{0}, s.peer); },
                  s.holds(s.peer, kPut, 0)});
  rows.insert(rows.end(), {copy_row(s, true, 1, 32), copy_row(s, true, 1, 256), copy_row(s, true, 32, 256),
                           copy_row(s, false, 32, 256), copy_row(s, true, 32, 1024), copy_row(s, true, 32, 256, 1)});
}

inline void add_collectives(const Stage& s, std::vector<Row>& rows) {
  const int next = (s.me + 1) % s.pes;
  rows.push_back({"barrier_all, thread", 0, "us", 0, 0,
                  [=](uint64_t n) { s.launch(true, barriers<false>, 1, 1, n, next); }, nullptr});
  rows.push_back({"barrier_all, block", 0, "us", 0, 0,
                  [=](uint64_t n) { s.launch(true, barriers<true>, 1, 256, n, next); }, nullptr});
  for (const size_t count : {size_t{1}, 64 * kKiB}) {
    rows.push_back({"block sum-reduce", count * sizeof(uint32_t), "us", 0, count,
                    [=](uint64_t n) { s.launch(true, reductions, 1, 256, n, count); }, s.holds(-1, count, 0, s.pes)});
  }
  constexpr size_t kEach = 4 * kKiB;
  rows.push_back({"block alltoall, 4 KiB a peer", 0, "us", 0, kEach * s.pes,
                  [=](uint64_t n) { s.launch(true, exchanges, 1, 256, n, kEach); },
                  s.holds_parts(kEach, kEach * s.me)});
}

inline void add_host_calls(const Stage& s, std::vector<Row>& rows) {
  rows.push_back({"barrier on a stream", 0, "us", 0, 0,
                  repeated([=](uint64_t) { nvshmemx_barrier_all_on_stream(s.stream); }), nullptr});
  const auto hit = [=](uint64_t round) {
    uint64_t* flag = s.b.words + kFlag;
    if (s.me == 1) nvshmemx_signal_wait_until_on_stream(flag, NVSHMEM_CMP_GE, round, s.stream);
    if (s.me < 2)
      nvshmemx_putmem_signal_on_stream(s.b.dest, s.b.source, 8, flag, round, NVSHMEM_SIGNAL_SET, 1 - s.me, s.stream);
    if (s.me == 0) nvshmemx_signal_wait_until_on_stream(flag, NVSHMEM_CMP_GE, round, s.stream);
  };
  if (s.pes > 1) rows.push_back({"put-with-signal + wait on a stream", 0, "us", 0, 2, repeated(hit), s.holds(1, 2, 0)});
  for (const size_t count : {size_t{1}, kLarge / 4}) {
    rows.push_back({"sum-reduce on a stream", count * sizeof(uint32_t), "us", 0, count, repeated([=](uint64_t) {
                      nvshmemx_uint32_sum_reduce_on_stream(NVSHMEM_TEAM_WORLD, s.b.dest, s.b.source, count, s.stream);
                    }),
                    s.holds(-1, count, 0, s.pes)});
  }
  rows.push_back({"host barrier_all", 0, "us", 0, 0, repeated([](uint64_t) { nvshmem_barrier_all(); }), nullptr});
  rows.push_back({"GPU-heap malloc + free", 0, "us", 0, 0,
                  repeated([](uint64_t) { nvshmem_free(nvshmem_malloc(4096)); }), nullptr});
}

inline Group group(const Stage& s) {
  Group result{"headline", {}};
  for (const auto add : {add_latencies, add_bandwidths, add_collectives, add_host_calls}) add(s, result.rows);
  return result;
}

}  // namespace headline
}  // namespace bench
