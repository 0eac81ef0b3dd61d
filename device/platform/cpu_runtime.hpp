// The interface of libkshmem_cpu, which is to the CPU platform what the CUDA runtime is to CUDA.
#pragma once

#include <stddef.h>

struct dim3 {
  unsigned x, y, z;
  constexpr dim3(unsigned width = 1, unsigned height = 1, unsigned depth = 1)  // NOLINT(*-explicit-*): as in CUDA
      : x(width), y(height), z(depth) {}
};

#pragma GCC visibility push(default)
extern "C" {

struct kshmem_cpu_thread {
  dim3 thread, block, block_shape, grid_shape;
  unsigned lane, warp_width;
  void* dynamic_shared;
  bool in_lock_step;
  unsigned shared_bytes;
};

struct kshmem_cpu_stream;

// Inside a kernel. kshmem_cpu_self is null anywhere else.
const kshmem_cpu_thread* kshmem_cpu_self() __attribute__((pure));
void kshmem_cpu_yield();
// Says that a wait has ended. A block that only yields is taken to be idle, and its OS thread soon sleeps.
void kshmem_cpu_resume();
// Waits for the block's threads that have not returned, and counts their votes.
unsigned kshmem_cpu_sync_block(bool vote);
// Waits for the lanes named that have not returned. Returns each lane's value, good until this lane's next call.
const unsigned long long* kshmem_cpu_meet(unsigned long long lanes, unsigned long long value);
// Returns the lanes that have come to the same place by the same calls, once all others have had a turn.
unsigned long long kshmem_cpu_converge();

// On the host. Those that return text return null, or why they failed. A null stream is the default one.
// `run` is called for every thread of the grid and `discard` once afterwards, both with `closure`.
const char* kshmem_cpu_launch(dim3 grid, dim3 block, size_t shared, kshmem_cpu_stream* stream, bool together,
                              void (*run)(void*), void (*discard)(void*), void* closure);
int kshmem_cpu_multiprocessors();
kshmem_cpu_stream* kshmem_cpu_stream_create();
const char* kshmem_cpu_stream_destroy(kshmem_cpu_stream* stream);
const char* kshmem_cpu_copy(void* to, const void* from, size_t bytes, kshmem_cpu_stream* stream);
const char* kshmem_cpu_synchronize(kshmem_cpu_stream* stream);
bool kshmem_cpu_is_idle(kshmem_cpu_stream* stream);
void kshmem_cpu_synchronize_all();
}
#pragma GCC visibility pop
