// Traffic as applications make it. Every PE does a row to the next at once, and pieces land in scattered places.
#pragma once

#include "stage.hpp"

namespace bench {
namespace traffic {

// The emulated GPU gets a part of the pieces.
constexpr unsigned kPart = library::kEmulated ? 32 : 1;
constexpr unsigned kTokens = 1024 / kPart, kSignals = 8, kThreads = 256;
constexpr size_t kToken = 7 * kKiB;

// Where a piece lies, among a power of two of them. No two that follow each other are neighbours.
__host__ __device__ inline size_t place(size_t piece, size_t pieces) { return piece * 40507U & (pieces - 1); }
__device__ inline size_t warp_rank() { return grid_rank() / warpSize; }
__device__ inline size_t warp_count() { return grid_size() / warpSize; }

static __global__ void tokens_by_block(Buffers b, int pe) {
  const size_t at = place(blockIdx.x, kTokens) * kToken;
  nvshmemx_uint32_put_signal_nbi_block(b.dest + at, b.source + at, kToken, b.words + blockIdx.x % kSignals, 1,
                                       NVSHMEM_SIGNAL_ADD, pe);
}

static __global__ void __launch_bounds__(1024) tokens_by_warp(Buffers b, int pe) {
  for (size_t token = warp_rank(); token < kTokens; token += warp_count()) {
    const size_t at = place(token, kTokens) * kToken;
    nvshmemx_uint32_put_nbi_warp(b.dest + at, b.source + at, kToken, pe);
  }
  __syncthreads();
  if (threadIdx.x != 0) return;
  nvshmem_fence();
  nvshmemx_signal_op(b.words + blockIdx.x, kTokens / kSignals, NVSHMEM_SIGNAL_ADD, pe);
}

static __global__ void await_tokens(Buffers b, uint64_t round) {
  nvshmem_signal_wait_until(b.words + threadIdx.x, NVSHMEM_CMP_GE, round * (kTokens / kSignals));
}

static __global__ void pieces_by_block(Buffers b, bool put, size_t pieces, size_t count, int pe) {
  for (size_t piece = blockIdx.x; piece < pieces; piece += gridDim.x) {
    const size_t at = place(piece, pieces) * count;
    if (put) {
      nvshmemx_uint32_put_nbi_block(b.dest + at, b.source + at, count, pe);
    } else {
      nvshmemx_uint32_get_nbi_block(b.dest + at, b.source + at, count, pe);
    }
  }
  if (threadIdx.x == 0) nvshmem_quiet();
}

constexpr unsigned kCalls = 8, kWarpCalls = 16;

static __global__ void gets_by_thread(Buffers b, int pe) {
  for (size_t i = grid_rank(); i < kCalls * grid_size(); i += grid_size()) {
    const size_t at = place(i, kCalls * grid_size());
    b.dest[at] = nvshmem_uint32_g(b.source + at, pe);
  }
}

static __global__ void fetch_adds(Buffers b, uint64_t round, int pe) {
  for (size_t i = grid_rank(); i < kCalls * grid_size(); i += grid_size()) {
    auto* word = reinterpret_cast<uint64_t*>(b.dest) + place(i, kCalls * grid_size());
    if (nvshmem_uint64_atomic_fetch_add(word, 1, pe) != round - 1) b.words[kMistakes] = 1;
  }
}

static __global__ void gets_by_warp(Buffers b, size_t pieces, size_t count, int pe) {
  for (size_t piece = warp_rank(); piece < pieces; piece += warp_count()) {
    const size_t at = place(piece, pieces) * count;
    nvshmemx_uint32_get_warp(b.dest + at, b.source + at, count, pe);
  }
}

static __global__ void column(Buffers b, size_t rows, int pe) {
  nvshmemx_uint32_iput_block(b.dest, b.source, 1, 4 * kKiB, rows, pe);
  if (threadIdx.x == 0) nvshmem_quiet();
}

static __global__ void verify_column(Buffers b, size_t rows, int pe) {
  for (size_t i = grid_rank(); i < rows; i += grid_size()) {
    if (b.dest[i] != pattern(pe, i * 4 * kKiB)) b.words[kMistakes] = 1;
  }
}

// It never enters the library.
static __global__ void compute_until_told(Buffers b) {
  while (*static_cast<volatile uint64_t*>(b.words + kFlag) == 0) library::pause();
}

inline Row words_beside_a_kernel(const Stage& s, int next) {
  const auto run = [=](uint64_t rounds) {
    s.launch(true, compute_until_told, 1, 1);
    for (uint64_t round = 1; round <= rounds; ++round) {
      nvshmem_uint64_p(s.b.words + kData, round, next);
      nvshmem_quiet();
    }
    nvshmem_uint64_p(s.b.words + kFlag, 1, next);
    nvshmem_quiet();
  };
  return {"host p + quiet while a kernel computes", 0, "us", 0, 0, run, s.counted(s.b.words + kData, 1)};
}

// A library's collectives, from the source to the destination on the stream. Each takes a count of elements for each
// PE.
struct Collectives {
  std::function<void(size_t)> allreduce, reduce_scatter, allgather, alltoall, broadcast;
};

inline Collectives own_collectives(const Stage& s) {
  constexpr nvshmem_team_t kWorld = NVSHMEM_TEAM_WORLD;
  const Buffers b = s.b;
  return {[=](size_t count) { nvshmemx_uint32_sum_reduce_on_stream(kWorld, b.dest, b.source, count, s.stream); },
          [=](size_t count) { nvshmemx_uint32_sum_reducescatter_on_stream(kWorld, b.dest, b.source, count, s.stream); },
          [=](size_t count) { nvshmemx_uint32_fcollect_on_stream(kWorld, b.dest, b.source, count, s.stream); },
          [=](size_t count) { nvshmemx_uint32_alltoall_on_stream(kWorld, b.dest, b.source, count, s.stream); },
          [=](size_t count) { nvshmemx_uint32_broadcast_on_stream(kWorld, b.dest, b.source, count, 0, s.stream); }};
}

// Back to back. The sizes are those of the larger buffer.
inline void add_collectives(const Stage& s, const Collectives& calls, std::vector<Row>& rows) {
  for (const size_t all : {8 * kKiB, 256 * kKiB, kLarge / 4}) {
    const size_t each = all / static_cast<size_t>(s.pes);
    const auto add = [&](const char* name, const std::function<void(size_t)>& call, size_t count, const Check& check) {
      rows.push_back({name, all * sizeof(uint32_t), "us", 0, all, repeated([=](uint64_t) { call(count); }), check});
    };
    add("allreduce", calls.allreduce, all, s.holds(-1, all, 0, s.pes));
    add("reduce-scatter", calls.reduce_scatter, each, s.holds(-1, each, 0, s.pes, each * s.me));
    add("allgather", calls.allgather, each, s.holds_parts(each, 0));
    add("alltoall", calls.alltoall, each, s.holds_parts(each, each * s.me));
    add("broadcast", calls.broadcast, all, s.holds(-1, all, 0));
  }
}

inline Group group(const Stage& s) {
  const int next = (s.me + 1) % s.pes, previous = (s.me + s.pes - 1) % s.pes;
  constexpr unsigned kBlocks = 32 / kPart;
  Group result{"traffic", {}};
  const auto add = [&](const char* name, size_t elements, const Run& round, const Check& check) {
    result.rows.push_back({name, 0, "us", 0, elements, repeated(round), check});
  };
  for (const bool by_block : {true, false}) {
    const auto round = [=](uint64_t number) {
      s.launch(by_block, tokens_by_block, kTokens, kThreads, next);
      s.launch(!by_block, tokens_by_warp, kSignals, library::kEmulated ? 64 : 1024, next);
      s.launch(true, await_tokens, 1, kSignals, number);
    };
    add(by_block ? "tokens by block" : "tokens by warp", kTokens * kToken, round,
        s.holds(-1, kTokens * kToken, previous));
  }
  const auto add_pieces = [&](const char* name, bool put, size_t pieces, size_t count) {
    add(
        name, pieces * count,
        [=](uint64_t) { s.launch(true, pieces_by_block, kBlocks, kThreads, put, pieces, count, next); },
        s.holds(-1, pieces * count, put ? previous : next));
  };
  add_pieces("4096 puts of 512 B", true, 4096 / kPart, kKiB / 2);
  add_pieces("256 puts of 64 KiB", true, 256 / kPart, 64 * kKiB);
  add_pieces("1024 gets of 8 KiB", false, 1024 / kPart, 8 * kKiB);

  constexpr size_t kWordCalls = size_t{kCalls} * kBlocks * kThreads, kPieces = kWarpCalls * 256 / kPart,
                   kRows = 8192 / kPart;
  add(
      "8 g by each of 8192 threads", kWordCalls,
      [=](uint64_t) { s.launch(true, gets_by_thread, kBlocks, kThreads, next); }, s.holds(-1, kWordCalls, next));
  add(
      "8 fetch-adds by each of 8192 threads", 2 * kWordCalls,
      [=](uint64_t number) { s.launch(true, fetch_adds, kBlocks, kThreads, number, next); },
      s.counted(s.b.dest, kWordCalls));
  add(
      "16 gets of 512 B by each of 256 warps", kPieces * kKiB / 2,
      [=](uint64_t) { s.launch(true, gets_by_warp, kBlocks, kThreads, kPieces, kKiB / 2, next); },
      s.holds(-1, kPieces * kKiB / 2, next));
  add(
      "column of 8192 words", kRows * 4 * kKiB, [=](uint64_t) { s.launch(true, column, 1, kThreads, kRows, next); },
      [=](uint64_t) { s.sweep(true, verify_column, kRows, previous); });
  result.rows.push_back(words_beside_a_kernel(s, next));
  add_collectives(s, own_collectives(s), result.rows);
  return result;
}

}  // namespace traffic
}  // namespace bench
