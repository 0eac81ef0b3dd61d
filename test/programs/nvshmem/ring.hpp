// What the start-up tests do to see that a job works: each PE passes its number to the next, from a kernel.
#pragma once

#include <nvshmem.h>
#include <shmemx.h>

static __global__ void pass_on(int* word) {
  nvshmem_int_p(word, nvshmem_my_pe(), (nvshmem_my_pe() + 1) % nvshmem_n_pes());
}

static bool ring_works(int rank, int size) {
  auto* word = static_cast<int*>(nvshmem_malloc(8 << 20));  // so that the heap grows
  shmemx::launch(pass_on, 1, 1, nullptr, word);
  nvshmemx_barrier_all_on_stream(nullptr);
  int seen = -1;
  shmemx::copy(&seen, word, sizeof(seen));
  nvshmem_free(word);
  return nvshmem_my_pe() == rank && nvshmem_n_pes() == size && seen == (rank + size - 1) % size;
}
