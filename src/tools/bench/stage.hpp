// What every row runs on: the buffers and the stream, and the kernels that fill them before a run and check them after.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "library.hpp"

namespace bench {

// Sizes are in elements. The emulated GPU gets small ones.
constexpr size_t kKiB = 1024 / sizeof(uint32_t), kMiB = 1024 * kKiB;
constexpr size_t kLarge = library::kEmulated ? kMiB : 64 * kMiB, kHuge = library::kEmulated ? 4 * kMiB : 512 * kMiB;

struct Buffers {
  uint32_t *source, *dest;
  uint64_t* words;  // zeroed before each run
};
enum Word : int { kFlag = 0, kData = 16, kMistakes = 32, kWords = 48 };

// Small enough that a sum over many PEs is exact.
__host__ __device__ inline uint32_t pattern(int pe, size_t index) {
  return (static_cast<uint32_t>(index) * 2654435761U >> 12) + static_cast<uint32_t>(pe) + 1;
}

__device__ inline size_t grid_rank() { return size_t{blockIdx.x} * blockDim.x + threadIdx.x; }
__device__ inline size_t grid_size() { return size_t{gridDim.x} * blockDim.x; }

static __global__ void prepare(Buffers b, size_t count, int me) {
  for (size_t i = grid_rank(); i < count; i += grid_size()) {
    b.source[i] = pattern(me, i);
    b.dest[i] = 0;
  }
  if (grid_rank() < kWords) b.words[grid_rank()] = 0;
}

// Element i must be the sum, over `pes` PEs from `first`, of their element i + shift.
static __global__ void verify(Buffers b, size_t at, size_t count, int first, int pes, size_t shift) {
  for (size_t i = grid_rank(); i < count; i += grid_size()) {
    uint32_t expected = 0;
    for (int pe = first; pe < first + pes; ++pe) expected += pattern(pe, i + shift);
    if (b.dest[at + i] != expected) b.words[kMistakes] = 1;
  }
}

static __global__ void verify_words(Buffers b, const uint64_t* words, size_t count, uint64_t expected) {
  for (size_t i = grid_rank(); i < count; i += grid_size()) {
    if (words[i] != expected) b.words[kMistakes] = 1;
  }
}

// Both take the number of rounds.
using Run = std::function<void(uint64_t)>;
using Check = std::function<void(uint64_t)>;

struct Row {
  std::string work;
  size_t bytes;      // of a message, if the row is one of a series
  const char* unit;  // "us" for the time of a round, "%" for overlap, else a rate
  double amount;     // of a round, in the unit's numerator: GB or millions
  size_t elements;   // that it touches
  Run run;
  Check check;
  std::vector<Run> halves = {};  // for overlap, the two things that `run` does at once

  std::string name() const {
    if (bytes == 0) return work;
    const int power = bytes < 1024 ? 0 : bytes < 1 << 20 ? 1 : 2;
    return work + ", " + std::to_string(bytes >> 10 * power) + (power == 0 ? " B" : power == 1 ? " KiB" : " MiB");
  }
};

struct Group {
  const char* name;
  std::vector<Row> rows;
  double least_seconds = 0.004;  // of each run
  int warm_ups = 0;              // of that length
};

inline Run repeated(const std::function<void(uint64_t round)>& call) {
  return [=](uint64_t rounds) {
    for (uint64_t round = 1; round <= rounds; ++round) call(round);
  };
}

// PEs 0 and 1 do the rows between two PEs. It is copied freely.
struct Stage {
  int me = nvshmem_my_pe(), pes = nvshmem_n_pes(), peer = 1 % pes;
  Buffers b{static_cast<uint32_t*>(nvshmem_malloc((kHuge + 4) * sizeof(uint32_t))),
            static_cast<uint32_t*>(nvshmem_malloc((kHuge + 4) * sizeof(uint32_t))),
            static_cast<uint64_t*>(nvshmem_malloc(kWords * sizeof(uint64_t)))};
  double* shared = static_cast<double*>(nvshmem_malloc(2 * sizeof(double)));
  library::Stream stream = library::create_stream();

  bool allocated() const { return b.source != nullptr && b.dest != nullptr && b.words != nullptr && shared != nullptr; }

  template <class... Parameters, class... Arguments>
  void launch(bool here, void (*kernel)(Parameters...), unsigned grid, library::BlockShape block,
              Arguments... arguments) const {
    if (here) library::launch(kernel, grid, block, stream, b, arguments...);
  }
  template <class... Parameters, class... Arguments>
  void sweep(bool here, void (*kernel)(Parameters...), Arguments... arguments) const {
    launch(here, kernel, library::kEmulated ? 1 : 256, library::kEmulated ? 64 : 256, arguments...);
  }

  void settle() const {
    library::synchronize(stream);
    nvshmem_barrier_all();
  }

  double largest(double value) const {
    library::copy(shared, &value, sizeof(value), stream);
    nvshmemx_double_max_reduce_on_stream(NVSHMEM_TEAM_WORLD, shared + 1, shared, 1, stream);
    library::copy(&value, shared + 1, sizeof(value), stream);
    return value;
  }

  // On PE `at`, or with -1 on all, the destination must hold the sum of some PEs' sources.
  Check holds(int at, size_t count, int first, int summed = 1, size_t shift = 0) const {
    return [*this, at, count, first, summed, shift](uint64_t) {
      sweep(at < 0 || me == at, verify, size_t{0}, count, first, summed, shift);
    };
  }
  // Every PE must hold a part from each, which began at `shift` there.
  Check holds_parts(size_t count, size_t shift) const {
    return [*this, count, shift](uint64_t) {
      for (int pe = 0; pe < pes; ++pe) sweep(true, verify, count * pe, count, pe, 1, shift);
    };
  }
  // The peer's words must each hold the number of rounds.
  Check counted(const void* words, size_t count) const {
    return [*this, words, count](uint64_t rounds) {
      sweep(me == peer, verify_words, static_cast<const uint64_t*>(words), count, rounds);
    };
  }
};

}  // namespace bench
