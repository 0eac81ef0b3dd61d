// What the examples share: reading arguments, allocating, timing, and agreeing on the verdict.
#pragma once

#include <shmemx.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

// Every PE has the same arguments, so every PE comes here.
[[noreturn]] inline void refuse(const char* usage) {
  if (shmem_my_pe() == 0) std::fprintf(stderr, "usage: %s\n", usage);
  shmem_finalize();
  std::exit(2);
}

inline long number(int argc, char** argv, int index, long fallback, long least, long most, const char* usage) {
  if (index >= argc) return fallback;
  char* end = nullptr;
  const long value = std::strtol(argv[index], &end, 10);
  if (end != argv[index] && *end == '\0' && value >= least && value <= most) return value;
  if (shmem_my_pe() == 0)
    std::fprintf(stderr, "\"%s\" is not a whole number from %ld to %ld\n", argv[index], least, most);
  refuse(usage);
}

// Who starts each exchange.
enum class Drive { host, stream, kernel };

// The last argument names one, or all.
inline std::vector<Drive> drives(int argc, char** argv, int index, const char* usage) {
  const std::string name = index < argc ? argv[index] : "all";
  std::vector<Drive> chosen;
  if (name == "all" || name == "host") chosen.push_back(Drive::host);
  if (name == "all" || name == "stream") chosen.push_back(Drive::stream);
  if (name == "all" || name == "kernel") chosen.push_back(Drive::kernel);
  if (chosen.empty() || argc > index + 1) refuse(usage);
  return chosen;
}

inline std::string describe(Drive how, shmemx_plan_t plan) {
  if (how == Drive::host) return "driven by the host";
  return std::string(how == Drive::stream ? "fired by a stream (" : "fired by a kernel (") + shmemx_plan_engine(plan) +
         ")";
}

// Zeroed, in the GPU heap. The library has already said why, if there is no room.
template <class T>
T* symmetric(size_t count) {
  void* memory = shmemx_calloc_gpu(count, sizeof(T));
  if (memory != nullptr) return static_cast<T*>(memory);
  shmem_finalize();
  std::exit(1);
}

// From the moment when all PEs start until the last one's kernels are done.
template <class Work>
double seconds(Work work) {
  shmemx::synchronize();
  shmem_barrier_all();
  const auto start = std::chrono::steady_clock::now();
  work();
  shmemx::synchronize();
  shmem_barrier_all();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

template <class T>
std::vector<T> download(const T* gpu, size_t count) {
  std::vector<T> host(count);
  shmemx::copy(host.data(), gpu, count * sizeof(T));
  return host;
}

// Counts, over all PEs, the elements that differ.
template <class T>
long differences(const std::vector<T>& result, const std::vector<T>& reference) {
  static long mine, total;
  mine = 0;
  for (size_t i = 0; i < result.size(); ++i) mine += result[i] == reference[i] ? 0 : 1;
  shmem_long_sum_reduce(SHMEM_TEAM_WORLD, &total, &mine, 1);
  return total;
}

inline const char* verdict(long wrong) { return wrong == 0 ? "matches the one-PE run" : "DIFFERS from the one-PE run"; }

// A fixed pseudo-random number for each index: the SplitMix64 generator.
__host__ __device__ inline uint64_t scrambled(uint64_t index) {
  uint64_t x = (index + 1) * 0x9e3779b97f4a7c15ULL;
  x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9ULL;
  x = (x ^ x >> 27) * 0x94d049bb133111ebULL;
  return x ^ x >> 31;
}
