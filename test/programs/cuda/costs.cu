// What a PE that puts and meets costs beyond its CUDA context. It builds against NVSHMEM too.
#include <nvshmem.h>
#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <fstream>
#include <string>

namespace {

__global__ void nothing() {}

__global__ void put_and_meet(long* word) {
  nvshmem_long_p(word, 1, (nvshmem_my_pe() + 1) % nvshmem_n_pes());
  nvshmem_barrier_all();
}

struct Usage {
  double gpu_mib = 0, resident_mib = 0;
  double milliseconds =
      std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now().time_since_epoch()).count();
  double cpu_milliseconds = 1e3 * static_cast<double>(std::clock()) / CLOCKS_PER_SEC;
};

// The GPU's figure is that of all its processes, so this gives the other PEs time to get as far, and to take it too.
Usage settled_usage() {
  sleep(1);
  Usage usage;
  size_t free = 0, total = 0;
  if (cudaMemGetInfo(&free, &total) != cudaSuccess) std::exit(1);
  usage.gpu_mib = static_cast<double>(total - free) / (1 << 20);
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word && word != "VmRSS:";) {
  }
  status >> usage.resident_mib;
  usage.resident_mib /= 1024;
  sleep(1);
  return usage;
}

}  // namespace

int main() {
  nothing<<<1, 1>>>();
  if (cudaDeviceSynchronize() != cudaSuccess) return 1;
  const Usage before = settled_usage(), start;
  nvshmem_init();
  auto* word = static_cast<long*>(nvshmem_malloc(sizeof(long)));
  const Usage started;
  put_and_meet<<<1, 1>>>(word);
  if (cudaDeviceSynchronize() != cudaSuccess) return 1;
  const Usage idle, after = settled_usage(), end;
  if (nvshmem_my_pe() == 0) {
    std::printf("costs: init %.0f ms; %.0f MiB of GPU memory and %.0f MiB resident a PE; %.1f%% of a core when idle\n",
                started.milliseconds - start.milliseconds, (after.gpu_mib - before.gpu_mib) / nvshmem_n_pes(),
                after.resident_mib - before.resident_mib,
                100 * (end.cpu_milliseconds - idle.cpu_milliseconds) / (end.milliseconds - idle.milliseconds));
  }
  nvshmem_free(word);
  nvshmem_finalize();
  return 0;
}
