// The CPU platform: warps, pauses, this translation unit's state, and the calls behind shmemx::launch, on fibers.
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include <utility>

#include "../abi/state.hpp"
#include "cpu_language.hpp"
#include "cpu_tma.hpp"
#include "host.hpp"

namespace kshmem {
namespace platform {

static State kshmem_device_state;
inline const State& state() { return kshmem_device_state; }

using Mask = u64;
constexpr u32 kTileLanes = 4;

inline bool in_kernel() { return kshmem_cpu_self() != nullptr; }

inline bool in_lock_step() { return kshmem_cpu_self()->in_lock_step; }
inline u32 warp_width() { return kshmem_cpu_self()->warp_width; }
inline u32 lane() { return kshmem_cpu_self()->lane; }
inline Mask active_lanes() { return in_lock_step() ? kshmem_cpu_converge() : Mask{1} << lane(); }
inline u32 count_lanes(Mask lanes) { return static_cast<u32>(__builtin_popcountll(lanes)); }
inline u32 lowest_lane(Mask lanes) { return static_cast<u32>(__builtin_ctzll(lanes)); }
inline u32 shuffle(Mask lanes, u32 value, u32 from) { return static_cast<u32>(kshmem_cpu_meet(lanes, value)[from]); }
inline Mask ballot(Mask lanes, bool vote) {
  const u64* votes = kshmem_cpu_meet(lanes, vote ? 1 : 0);
  Mask result = 0;
  for (Mask left = lanes; left != 0; left &= left - 1) result |= votes[lowest_lane(left)] << lowest_lane(left);
  return result;
}
inline Mask match(Mask lanes, u32 value) {
  const u64* values = kshmem_cpu_meet(lanes, value);
  Mask equals = 0;
  for (Mask left = lanes; left != 0; left &= left - 1)
    equals |= Mask{values[lowest_lane(left)] == value} << lowest_lane(left);
  return equals;
}
inline void sync_lanes(Mask lanes) { kshmem_cpu_meet(lanes, 0); }
inline void sync_block() { __syncthreads(); }

inline u32 milliseconds() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return static_cast<u32>(now.tv_sec * 1000 + now.tv_nsec / 1000000);
}

inline void await_earlier_kernel() {}
inline void relax() { kshmem_cpu_yield(); }
inline void resume() { kshmem_cpu_resume(); }
// Lanes in lock step leave a loop together. A GPU sees to that by itself.
inline Mask enter_loop() { return in_lock_step() ? kshmem_cpu_converge() : 0; }
inline void leave_loop(Mask lanes) {
  if (lanes != 0) sync_lanes(lanes);
}
inline void sleep(u32 nanoseconds) {
  if (nanoseconds >= 100000) usleep(nanoseconds / 1000);  // a shorter one is left to the next relax()
}
[[noreturn]] inline void halt() { abort(); }
[[noreturn]] inline void halt_saying(const char* message, const char* call) {
  fprintf(stderr, "kshmem: error: %s: %s\n", call, message);
  _exit(1);
}

// The host side. Each returns null, or why it failed.
using Stream = kshmem_cpu_stream*;
constexpr const char* kName = "cpu";

static inline const char* write_state(const State* value, void* /*stream*/) {
  kshmem_device_state = *value;
  return nullptr;
}
// The only way to launch is one that reports its own errors.
inline const char* take_error() { return nullptr; }

template <class... Parameters>
const char* launch(void (*kernel)(Parameters...), dim3 grid, dim3 block, size_t shared, Stream stream, bool together,
                   Parameters... arguments) {
  auto call = [=] { kernel(arguments...); };
  using Call = decltype(call);
  return kshmem_cpu_launch(
      grid, block, shared, stream, together, [](void* closure) { (*static_cast<Call*>(closure))(); },
      [](void* closure) { delete static_cast<Call*>(closure); }, new Call(call));
}
template <class... Parameters, size_t... Index>
const char* unpack(void (*kernel)(Parameters...), dim3 grid, dim3 block, size_t shared, Stream stream, void** list,
                   std::index_sequence<Index...> /*indices*/) {
  (void)list;
  return launch<Parameters...>(kernel, grid, block, shared, stream, true, *static_cast<Parameters*>(list[Index])...);
}
template <class... Parameters>
const char* launch_packed(void (*kernel)(Parameters...), dim3 grid, dim3 block, size_t shared, Stream stream,
                          void** list) {
  return unpack(kernel, grid, block, shared, stream, list, std::index_sequence_for<Parameters...>{});
}
template <class Void, class... Others>
const char* launch_packed(Void* /*kernel*/, Others... /*others*/) {
  static_assert(!std::is_void<Void>::value, "on the CPU platform, pass the kernel itself and do not cast it to void*");
  return nullptr;
}
inline const char* blocks_per_multiprocessor(int* blocks, const void* /*kernel*/, int /*threads*/, size_t /*shared*/) {
  *blocks = 1;
  return nullptr;
}
inline const char* synchronize(Stream stream) { return kshmem_cpu_synchronize(stream); }
inline const char* create_stream(Stream* stream) {
  *stream = kshmem_cpu_stream_create();
  return nullptr;
}
inline const char* destroy_stream(Stream stream) { return kshmem_cpu_stream_destroy(stream); }
inline const char* copy(void* to, const void* from, size_t bytes, Stream stream) {
  return kshmem_cpu_copy(to, from, bytes, stream);
}
inline const char* allocate(void** memory, size_t bytes) {
  return posix_memalign(memory, 256, bytes) == 0 ? nullptr : "out of memory";
}
inline const char* release(void* memory) {
  kshmem_cpu_synchronize_all();
  free(memory);
  return nullptr;
}

inline void* dynamic_shared() { return kshmem_cpu_self()->dynamic_shared; }

}  // namespace platform
}  // namespace kshmem
