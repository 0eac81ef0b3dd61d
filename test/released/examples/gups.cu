// GUPS: every thread updates random words of a table that is spread over all PEs, with remote atomics.
#include "common.hpp"

namespace {

__device__ uint64_t first_turn() { return uint64_t{blockIdx.x} * blockDim.x + threadIdx.x; }
__device__ uint64_t turn_step() { return uint64_t{gridDim.x} * blockDim.x; }

__global__ void update(uint64_t* table, uint64_t words, uint64_t updates) {
  const auto me = static_cast<uint64_t>(shmem_my_pe()), pes = static_cast<uint64_t>(shmem_n_pes());
  for (uint64_t i = first_turn(); i < updates; i += turn_step()) {
    const uint64_t random = scrambled(me * updates + i), word = random % (words * pes);
    shmem_uint64_atomic_xor(table + word % words, random, static_cast<int>(word / words));
  }
}

// All PEs' updates on one PE, keeping those that fall into its part of the table.
__global__ void update_alone(unsigned long long* part, uint64_t words, uint64_t updates, uint64_t me, uint64_t pes) {
  for (uint64_t i = first_turn(); i < updates * pes; i += turn_step()) {
    const uint64_t random = scrambled(i), word = random % (words * pes);
    if (word / words == me) atomicXor(part + word % words, static_cast<unsigned long long>(random));
  }
}

}  // namespace

int main(int argc, char** argv) {
  shmem_init();
  const char* usage = "gups [WORDS_ON_EACH_PE [UPDATES_BY_EACH_PE]]";
  const long size = number(argc, argv, 1, 1 << 20, 1, 1L << 40, usage);
  const auto words = static_cast<uint64_t>(size),
             updates = static_cast<uint64_t>(number(argc, argv, 2, 4 * size, 1, 1L << 44, usage));
  const int me = shmem_my_pe(), pes = shmem_n_pes();

  auto* table = symmetric<uint64_t>(words);
  auto* reference = symmetric<uint64_t>(words);
  const unsigned blocks = shmemx::resident_blocks(update, 256);
  const double time = seconds([&] { shmemx::launch(update, blocks, 256, nullptr, table, words, updates); });

  shmemx::launch(update_alone, blocks, 256, nullptr, reinterpret_cast<unsigned long long*>(reference), words, updates,
                 me, pes);
  const long wrong = differences(download(table, words), download(reference, words));
  if (me == 0) {
    std::printf("gups: %ld words on each of %d PEs, %.4f GUP/s; %s\n", size, pes,
                static_cast<double>(updates) * pes / time / 1e9, verdict(wrong));
  }
  shmem_finalize();
  return wrong == 0 ? 0 : 1;
}
