// Makes a known set of calls, for the tests of statistics, traces and NVTX.
//   observed [again | hang]
#include <unistd.h>

#include "harness.hpp"

using namespace test;

namespace {

__global__ void put_and_wait(long* words) {
  shmem_long_put(words + 100, words + 1, 50, next());
  shmem_long_p(words, 1, next());
  shmem_long_wait_until(words, SHMEM_CMP_EQ, 1);
}

void make_calls(bool hang) {
  shmem_init();
  auto* on_host = static_cast<long*>(shmem_calloc(1024, sizeof(long)));
  auto* on_gpu = static_cast<long*>(shmemx_calloc_gpu(1024, sizeof(long)));
  for (int i = 0; i < 3; ++i) shmem_long_put(on_host + 200, on_host, 125, next());
  shmem_long_get(on_host, on_gpu + 512, 25, next());
  shmem_long_atomic_inc(on_host + 1000, next());
  shmem_quiet();
  if (hang && me() == 1) pause();
  shmemx::launch(put_and_wait, 1, 1, nullptr, on_gpu);
  shmemx_quiet_on_stream(nullptr);
  if (!hang) shmemx::synchronize();
  shmem_barrier_all();
  shmem_finalize();
}

}  // namespace

int main(int argc, char** argv) {
  const std::string mode = argc > 1 ? argv[1] : "";
  make_calls(mode == "hang");
  if (mode == "again") make_calls(false);
  return 0;
}
