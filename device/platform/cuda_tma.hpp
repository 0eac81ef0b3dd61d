// The tensor memory accelerator (TMA) of sm_90 and later, which copies between shared and global memory by itself.
// Addresses and sizes are multiples of 16.
#pragma once

#include "../abi/types.hpp"

#define KSHMEM_HAS_TMA 1

namespace kshmem {
namespace platform {

KSHMEM_DEVICE bool is_shared(const void* pointer) { return __isShared(pointer) != 0; }
using SharedAddress = u32;
KSHMEM_DEVICE SharedAddress shared_address(const void* pointer) {
  return static_cast<u32>(__cvta_generic_to_shared(pointer));
}

// All that the block has.
KSHMEM_DEVICE u32 shared_bytes() {
  u32 bytes;
  asm volatile("mov.u32 %0, %%total_smem_size;" : "=r"(bytes));
  return bytes;
}

// It tells apart the grids that run at once, unless they belong to graphs.
KSHMEM_DEVICE u64 grid_id() {
  u64 id;
  asm volatile("mov.u64 %0, %%gridid;" : "=l"(id));
  return id;
}

// Puts the caller's accesses so far before the copies that start after the next barrier of the block.
KSHMEM_DEVICE void fence_for_tma() { asm volatile("fence.proxy.async;" ::: "memory"); }

// A barrier in shared memory tells when a load has arrived, by ending a phase.
KSHMEM_DEVICE void open_tma_barrier(SharedAddress barrier) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" ::"r"(barrier) : "memory");
}
KSHMEM_DEVICE void close_tma_barrier(SharedAddress barrier) {
  asm volatile("mbarrier.inval.shared::cta.b64 [%0];" ::"r"(barrier) : "memory");
}

KSHMEM_DEVICE void tma_load(SharedAddress shared, const char* global, u32 bytes, SharedAddress barrier) {
  asm volatile(
      "mbarrier.arrive.expect_tx.shared::cta.b64 _, [%3], %2;\n\t"
      "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::"r"(shared),
      "l"(global), "r"(bytes), "r"(barrier)
      : "memory");
}

KSHMEM_DEVICE void await_tma_load(SharedAddress barrier, u32 parity) {
  for (u32 over = 0; over == 0;) {
    asm volatile(
        "{ .reg .pred over; mbarrier.try_wait.parity.shared::cta.b64 over, [%1], %2; selp.u32 %0, 1, 0, over; }"
        : "=r"(over)
        : "r"(barrier), "r"(parity)
        : "memory");
  }
}

KSHMEM_DEVICE void tma_store(char* global, SharedAddress shared, u32 bytes) {
  asm volatile(
      "cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], %2;\n\t"
      "cp.async.bulk.commit_group;" ::"l"(global),
      "r"(shared), "r"(bytes)
      : "memory");
}

// Only the thread that has started a store can wait for it: until all but the latest few have read their sources, or
// until all have arrived.
template <int Latest>
KSHMEM_DEVICE void await_tma_sources() {
  asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(Latest) : "memory");
}
KSHMEM_DEVICE void await_tma_stores() { asm volatile("cp.async.bulk.wait_group 0;" ::: "memory"); }

}  // namespace platform
}  // namespace kshmem
