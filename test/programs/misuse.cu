// Makes one mistake on the last PE, from the host, a stream or a kernel, while the other PEs wait for it.
#include "harness.hpp"

using namespace test;

namespace {

constexpr const char* kMistakes[] = {"pe",     "negative-pe", "address",      "length", "alignment",
                                     "null",   "team",        "context",      "stride", "comparison",
                                     "signal", "root",        "misaligned-p", "exit"};

struct Mistake {
  __host__ __device__ static void run(int which, long* symmetric, long* own) {
    auto* signal = reinterpret_cast<uint64_t*>(symmetric);
    switch (which) {
      case 0: return shmem_long_p(symmetric, 1, pes());
      case 1: return shmem_long_get(symmetric, symmetric, 1, -1);
      case 2: return shmem_long_put(own, symmetric, 1, 0);
      case 3: return shmem_long_put(symmetric, symmetric, SIZE_MAX / 4, 0);
      case 4: return shmem_long_atomic_add(reinterpret_cast<long*>(reinterpret_cast<char*>(symmetric) + 4), 1, 0);
      case 5: return shmem_putmem(symmetric, nullptr, 8, 0);
      case 6: return static_cast<void>(shmem_team_sync(SHMEM_TEAM_INVALID));
      case 7: return shmem_ctx_long_p(SHMEM_CTX_INVALID, symmetric, 1, 0);
      case 8: return shmem_long_iput(symmetric, symmetric, 0, 1, 2, 0);
      case 9: return shmem_long_wait_until(symmetric, 42, 0);
      case 10: return shmem_putmem_signal(symmetric, symmetric, 0, signal, 1, 42, 0);
      case 11: return static_cast<void>(shmem_broadcastmem(SHMEM_TEAM_WORLD, symmetric, symmetric, 8, pes()));
      case 12: return shmem_long_p(reinterpret_cast<long*>(reinterpret_cast<char*>(symmetric) + 4), 1, 0);
      default: return shmem_global_exit(7);
    }
  }
};

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  const std::string where = argv[1], what = argv[2];
  if (what == "early") return shmem_my_pe();
  shmem_init();
  if (what == "room") {
    const void* memory = (where == "host" ? shmem_malloc : shmemx_malloc_gpu)(size_t{1} << 50);
    EXPECT(memory == nullptr);
    const Array<long> still_works(1 << 20, where == "host" ? kHostHeap : kGpuHeap);
    return 0;
  }
  auto* symmetric = static_cast<long*>(shmemx_calloc_gpu(4, sizeof(long)));
  auto* own = static_cast<long*>(shmemx::malloc_private(sizeof(long)));
  if (me() == pes() - 1) {
    if (where == "stream")
      shmemx_long_put_on_stream(what == "pe" ? symmetric : own, symmetric, 1, what == "pe" ? pes() : 0, nullptr);
    for (int which = 0; which < static_cast<int>(std::size(kMistakes)); ++which) {
      if (what == kMistakes[which]) run_from<Mistake>(where == "host" ? kHost : kThread, which, symmetric, own);
    }
  }
  settle();
  shmem_finalize();
  return 0;
}
