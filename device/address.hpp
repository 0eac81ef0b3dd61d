// Where a pointer lies, and where a mapped peer's copy of it is.
#pragma once

#include "fail.hpp"

namespace kshmem {
namespace device {

KSHMEM_DEVICE u64 offset_in(u32 space, const void* pointer) {
  return address_bits(pointer) - address_bits(platform::state().spaces[space].base);
}
KSHMEM_DEVICE bool lies_in(u32 space, const void* pointer) {
  return offset_in(space, pointer) < platform::state().spaces[space].reserved;
}
// Kernels cannot address these spaces themselves.
KSHMEM_DEVICE bool on_host(const void* pointer) {
  const bool in_heap = lies_in(kHostHeap, pointer), in_globals = lies_in(kGlobals, pointer);
  return in_heap || in_globals;
}

KSHMEM_DEVICE bool stands_in_for_symmetric(const void* pointer) {
  return platform::state().any_own_memory && pointer != nullptr && !lies_in(kGpuHeap, pointer) && !on_host(pointer);
}

KSHMEM_DEVICE bool is_among_mapped(int pe, int count) {
  return static_cast<u32>(pe) - static_cast<u32>(platform::state().first_mapped) < static_cast<u32>(count);
}
KSHMEM_DEVICE bool is_mapped_peer(int pe) { return is_among_mapped(pe, platform::state().mapped_count); }
KSHMEM_DEVICE long long peer_distance(int pes) {
  return pes * static_cast<long long>(platform::state().spaces[kGpuHeap].reserved);
}
KSHMEM_DEVICE char* peer_pointer(const void* pointer, int pe) {
  return const_cast<char*>(static_cast<const char*>(pointer)) + peer_distance(pe - platform::state().my_pe);
}

KSHMEM_DEVICE void require_heap(const char* call) {
  if (platform::state().control() == nullptr) fail(call, Fault::no_gpu_heap, 0, 0);
}

KSHMEM_DEVICE void count(Path path, u64 bytes) {
  if (!platform::state().counting) return;
  Count& counted = platform::state().control()->counts[path];
  platform::atomic_add<false>(bytes > 8 ? &counted.transfers : &counted.words, u64{1});
  platform::atomic_add<false>(&counted.bytes, bytes);
}

// Fails unless the whole range is symmetric.
KSHMEM_APART Address symmetric_address(const char* call, const void* pointer, u64 bytes) {
  require_heap(call);
  KSHMEM_NO_UNROLL
  for (u32 space = 0; space < kSpaces; ++space) {
    if (!lies_in(space, pointer)) continue;
    const u64 offset = offset_in(space, pointer);
    if (!fits(offset, bytes, platform::state().spaces[space].known) &&
        !fits(offset, bytes, platform::load_relaxed(&platform::state().pinned->space_bytes[space]))) {
      fail(call, Fault::past_end, address_bits(pointer), bytes);
    }
    return make_address(space, offset);
  }
  fail(call, Fault::not_symmetric, address_bits(pointer), 0);
}

KSHMEM_APART void check_slowly(const char* call, const void* pointer, u64 bytes) {
  if (!stands_in_for_symmetric(pointer)) symmetric_address(call, pointer, bytes);
}

}  // namespace device
}  // namespace kshmem
