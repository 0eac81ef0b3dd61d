// Ends the job from a kernel: the fault goes into the mailbox, and the host prints it.
#pragma once

#include "platform/select.hpp"

namespace kshmem {
namespace device {

[[noreturn]] KSHMEM_APART void fail(const char* call, Fault fault, u64 first, u64 second) {
  const State& state = platform::state();
#ifndef KSHMEM_ALWAYS_BOUND
  if (state.pinned == nullptr) {
    platform::halt_saying("no GPU is bound: launch kernels after init and the first allocation in the GPU heap", call);
  }
#endif
  // Without a heap there is no word to compete for, and only one fault to report.
  if (state.control() == nullptr || platform::atomic_swap(&state.control()->failing, 1U) == 0) {
    Mailbox& mailbox = state.pinned->mailbox;
    KSHMEM_NO_UNROLL
    for (u32 i = 0; i + 1 < sizeof(mailbox.call) && call[i] != 0; ++i) mailbox.call[i] = call[i];
    mailbox.first = first;
    mailbox.second = second;
    platform::fence_system();  // pairs with the host's acquire of `fault`
    platform::store_relaxed(&mailbox.fault, static_cast<u32>(fault));
  }
  // A trap now would let the program report a launch failure first, and hide the cause.
  KSHMEM_NO_UNROLL
  for (u32 waited = 0; waited < 20000; ++waited) platform::sleep(1000000);
  platform::halt();
}

}  // namespace device
}  // namespace kshmem
