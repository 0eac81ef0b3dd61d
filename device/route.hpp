// Checks a symmetric address and a PE, and finds the way there.
#pragma once

#include "backend/trigger_slot.hpp"
#include "fail.hpp"

namespace kshmem {
namespace device {

// A pointer into a peer's mapped heap, or else a symmetric address for the proxy.
struct Route {
  static constexpr u64 kProxied = u64{1} << 63;
  u64 bits;

  KSHMEM_DEVICE bool direct() const { return (bits & kProxied) == 0; }
  KSHMEM_DEVICE char* pointer() const { return reinterpret_cast<char*>(bits); }
  KSHMEM_DEVICE Address address() const { return bits & ~kProxied; }
};

KSHMEM_DEVICE u64 offset_in(u32 space, const void* pointer) {
  return address_bits(pointer) - address_bits(platform::state().spaces[space].base);
}
KSHMEM_DEVICE bool lies_in(u32 space, const void* pointer) {
  return offset_in(space, pointer) < platform::state().spaces[space].reserved;
}
// Kernels cannot address these spaces themselves.
KSHMEM_DEVICE bool on_host(const void* pointer) { return lies_in(kHostHeap, pointer) || lies_in(kGlobals, pointer); }

KSHMEM_DEVICE bool stands_in_for_symmetric(const void* pointer) {
  return platform::state().any_own_memory && pointer != nullptr && !lies_in(kGpuHeap, pointer) && !on_host(pointer);
}

KSHMEM_DEVICE bool is_mapped_peer(int pe) {
  return static_cast<u32>(pe) - static_cast<u32>(platform::state().first_mapped) <
         static_cast<u32>(platform::state().mapped_count);
}
KSHMEM_DEVICE long long peer_distance(int pes) {
  return pes * static_cast<long long>(platform::state().spaces[kGpuHeap].reserved);
}

KSHMEM_DEVICE void require_heap(const char* call) {
  if (platform::state().control() == nullptr) fail(call, Fault::no_gpu_heap, 0, 0);
}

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

// Tells later fences that two paths lead to one PE.
KSHMEM_DEVICE void note_mixed_paths() { platform::store_relaxed(&platform::state().control()->mixed, 1U); }

// The leader of a group counts its call.
KSHMEM_APART u64 route_slowly(const char* call, const void* pointer, u64 bytes, int pe, bool leader) {
  const State& state = platform::state();
  if (pe == state.my_pe && stands_in_for_symmetric(pointer)) return address_bits(pointer);
  const Address address = symmetric_address(call, pointer, bytes);
  if (pe < 0 || pe >= state.n_pes) fail(call, Fault::bad_pe, static_cast<u64>(pe), static_cast<u64>(state.n_pes));
  const long long distance = state.route(pe);
  if (leader) slots::count(distance != kByProxy && space_of(address) == kGpuHeap ? kDirect : kProxy, bytes);
  if (distance != kByProxy) {
    if (space_of(address) == kGpuHeap) return address_bits(pointer) + static_cast<u64>(distance);
    note_mixed_paths();
  }
  return Route::kProxied | address;
}

KSHMEM_DEVICE bool is_mapped_range(const void* pointer, u64 bytes, int pe) {
  return is_mapped_peer(pe) && fits(offset_in(kGpuHeap, pointer), bytes, platform::state().spaces[kGpuHeap].known);
}
KSHMEM_DEVICE char* peer_pointer(const void* pointer, int pe) {
  return const_cast<char*>(static_cast<const char*>(pointer)) + peer_distance(pe - platform::state().my_pe);
}

template <class Group>
KSHMEM_DEVICE Route route(const char* call, const void* pointer, u64 bytes, int pe) {
  if (is_mapped_range(pointer, bytes, pe)) return {address_bits(peer_pointer(pointer, pe)) & ~Route::kProxied};
  return {route_slowly(call, pointer, bytes, pe, Group::rank() == 0)};
}

}  // namespace device
}  // namespace kshmem
