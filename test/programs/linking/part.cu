// Built twice, as two shared libraries that each have their own kernel. PART names the entry point.
#include <shmemx.h>

namespace {

__global__ void add_to_next(int* word, int value) {
  shmem_int_atomic_add(word, value, (shmem_my_pe() + 1) % shmem_n_pes());
}

}  // namespace

extern "C" void PART(int* word, int value) {
  shmemx::launch(add_to_next, 1, 1, nullptr, word, value);
  shmemx::synchronize();
}
