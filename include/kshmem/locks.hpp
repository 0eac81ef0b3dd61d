// A critical section that any threads of a kernel can enter, also where a warp's lanes run in lock step.
#pragma once

#include "device/agent.hpp"
#include "device/calls/atomics.hpp"

namespace shmemx {

// As shmem_set_lock, body() and shmem_clear_lock.
template <class Body>
KSHMEM_DEVICE void with_lock(long* lock, Body body) {
  const kshmem::device::Agent<kshmem::Thread> agent{"shmemx::with_lock"};
  kshmem::device::without_lock_step([&] {
    kshmem::calls::set_lock(agent, lock);
    body();
    kshmem::calls::clear_lock(agent, lock);
  });
}

}  // namespace shmemx
