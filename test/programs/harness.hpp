// What the C++ test programs share: arrays in each symmetric space, and one way to make a call from the host, a stream,
// a thread, a warp or a block.
#pragma once

#include <shmemx.h>

#include <chrono>
#include <cstdio>
#include <cstring>
#include <sstream>
#include <string>
#include <thread>
#include <vector>

#include "cases.h"

namespace test {

// Printed with a failure, to tell which turn of a loop it was.
template <class... Parts>
void note(const Parts&... parts) {
  std::ostringstream out;
  ((out << parts << ' '), ...);
  std::snprintf(test_note, sizeof(test_note), "%s", out.str().c_str());
}

// Runs the cases named, or all.
inline int run(int argc, char** argv) {
  shmem_init();
  test_run_cases(argc, argv);
  shmem_finalize();
  return 0;
}

__host__ __device__ inline int me() { return shmem_my_pe(); }
__host__ __device__ inline int pes() { return shmem_n_pes(); }
__host__ __device__ inline int next() { return (me() + 1) % pes(); }
__host__ __device__ inline int previous() { return (me() + pes() - 1) % pes(); }

#ifdef KSHMEM_CPU_KERNELS
constexpr bool kEmulated = true;
#else
constexpr bool kEmulated = false;
#endif

// Everything that any PE has issued is complete afterwards.
inline void settle() {
  shmemx::synchronize();
  shmem_barrier_all();
}

// Runs body(round) from round 1 on, with pauses in which the triggered path, where it is on, arms the calls that recur.
template <class Body>
void repeat_with_pauses(Body body) {
  for (int round = 1; round <= 12; ++round) {
    note("round", round);
    body(round);
    settle();
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
}

__host__ __device__ inline uint32_t noise(int seed, size_t index) {
  const uint32_t x = (static_cast<uint32_t>(index) + 0x9e3779b9U * static_cast<uint32_t>(seed + 1)) * 0x85ebca6bU;
  return (x ^ x >> 15) * 0xc2b2ae35U >> 8;
}

enum Space : int { kGpuHeap, kHostHeap, kGlobals };
constexpr Space kSpaces[] = {kGpuHeap, kHostHeap, kGlobals};

struct GlobalArena {
  alignas(256) char bytes[16 << 20];
  size_t used;
};
inline GlobalArena arena;

// Symmetric and zeroed. Construction and destruction are collective.
template <class T>
class Array {
 public:
  explicit Array(size_t count, Space space = kGpuHeap) : count_(count), space_(space) {
    if (space == kGlobals) {
      data_ = reinterpret_cast<T*>(arena.bytes + arena.used);
      arena.used += (count * sizeof(T) + 255) / 256 * 256;
      EXPECT(arena.used <= sizeof(arena.bytes));
      std::memset(static_cast<void*>(data_), 0, count * sizeof(T));
      shmem_barrier_all();
    } else {
      data_ = static_cast<T*>((space == kGpuHeap ? shmemx_calloc_gpu : shmem_calloc)(count, sizeof(T)));
      EXPECT(data_ != nullptr);
    }
  }
  Array(const Array&) = delete;
  Array& operator=(const Array&) = delete;
  ~Array() {
    settle();
    if (space_ == kGlobals) {
      arena.used = static_cast<size_t>(reinterpret_cast<char*>(data_) - arena.bytes);
    } else {
      shmem_free(static_cast<void*>(data_));
    }
  }

  T* data() const { return data_; }
  T* operator+(size_t index) const { return data_ + index; }

  // These go round the library, through the GPU runtime.
  void write(const std::vector<T>& values) const { move(data_, values.data(), values.size()); }
  std::vector<T> read() const { return read(count_); }
  std::vector<T> read(size_t count) const {
    std::vector<T> values(count);
    move(values.data(), data_, count);
    return values;
  }

 private:
  void move(T* dest, const T* source, size_t count) const {
    if (count == 0) return;
    void* to = static_cast<void*>(dest);
    const void* from = static_cast<const void*>(source);
    if (space_ == kGpuHeap) return shmemx::copy(to, from, count * sizeof(T));
    std::memcpy(to, from, count * sizeof(T));
  }

  size_t count_;
  Space space_;
  T* data_ = nullptr;
};

enum Scope : int { kHost, kStream, kThread, kWarp, kBlock };
constexpr Scope kScopes[] = {kHost, kStream, kThread, kWarp, kBlock};

// Defines `base`, to be given to call(). It stands for shmem_base and its shmemx_ forms.
#define SCOPED(base) SCOPED_AS(shmem, base)
#define SCOPED_AS(prefix, base) SCOPED_IN(prefix, shmemx, base)
#define SCOPED_IN(prefix, extension, base)           \
  struct base {                                      \
    template <class... A>                            \
    __host__ __device__ static void plain(A... a) {  \
      prefix##_##base(a...);                         \
    }                                                \
    template <class... A>                            \
    __device__ static void warp(A... a) {            \
      extension##_##base##_warp(a...);               \
    }                                                \
    template <class... A>                            \
    __device__ static void block(A... a) {           \
      extension##_##base##_block(a...);              \
    }                                                \
    template <class... A>                            \
    static void stream(A... a) {                     \
      extension##_##base##_on_stream(a..., nullptr); \
    }                                                \
  }

// The block is two-dimensional and ends in a short warp, and the warp is not the first.
template <class Call, class... A>
__global__ void call_in_kernel(Scope scope, A... arguments) {
  const unsigned rank = threadIdx.y * blockDim.x + threadIdx.x;
  if (scope == kBlock) return Call::block(arguments...);
  if (scope == kWarp && rank / warpSize == 1) Call::warp(arguments...);
  if (scope == kThread) Call::plain(arguments...);
}

template <class Call, class... A>
void call(Scope scope, A... arguments) {
  if (scope == kHost) return Call::plain(arguments...);
  if (scope == kStream) return Call::stream(arguments...);
  shmemx::launch(call_in_kernel<Call, A...>, 1, scope == kThread ? dim3(1) : dim3(25, 4), nullptr, scope, arguments...);
}

// Runs body(arguments...) on the host or in one device thread.
template <class Body, class... A>
__global__ void body_in_kernel(A... arguments) {
  Body::run(arguments...);
}

template <class Body, class... A>
void run_from(Scope scope, A... arguments) {
  if (scope == kHost) return Body::run(arguments...);
  shmemx::launch(body_in_kernel<Body, A...>, 1, 1, nullptr, arguments...);
}

// The word in which CLAIM keeps the first line that fails.
class Verdict {
 public:
  explicit Verdict(Scope scope) : line_(1, scope == kHost ? kHostHeap : kGpuHeap) {}
  int* line() const { return line_.data(); }
  int failed_line() const {
    settle();
    return line_.read()[0];
  }

 private:
  Array<int> line_;
};

}  // namespace test
