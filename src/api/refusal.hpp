// How a call that cannot be carried out gets back to a thread that has an error handler. On any other it ends the job.
#pragma once

#include <type_traits>

#include "host_agent.hpp"
#include "include/kshmem/errors.h"
#include "src/support/error.hpp"

namespace kshmem {

// Unwinds to the exported function, so the call must have had no effect yet.
[[noreturn]] void refuse_call(const char* call, Refusal::Kind kind, const std::string& cause);
// Gives the cause to the thread's error handler, and returns whether it has one.
bool tell_handler(const char* call, Refusal::Kind kind, const char* cause) noexcept;
// Asks the thread's interrupt handler, now and then, and refuses the call if that says so.
void allow_interrupt(const char* call, Stall::Kind waiting_for, Clock::duration waited);
// Refuses a collective call once another has been interrupted.
void require_in_step(const char* call);

// What the exported function returns in place of a result.
template <class Result>
[[gnu::noinline, gnu::cold]] Result refused(const char* call, const Refusal& refusal) noexcept {
  tell_handler(call, refusal.kind(), refusal.what());
  if constexpr (std::is_same_v<Result, int>) return -1;
  return Result();
}

namespace calls {

shmemx_error_handler_t set_handler(const HostAgent& agent, shmemx_error_handler_t handler) noexcept;
shmemx_interrupt_handler_t set_handler(const HostAgent& agent, shmemx_interrupt_handler_t handler) noexcept;

}  // namespace calls
}  // namespace kshmem
