// The two kinds of step in a call that may be refused.
#pragma once

#include "refusal.hpp"
#include "src/runtime/process.hpp"

namespace kshmem {

// As `guarded`, for a step that throws a Refusal only while it has had no effect.
template <class Action>
auto refusable(const char* call, Action action) {
  if (Process::get().departure.disowned())
    refuse_call(call, Refusal::state, "called in the child of a fork, which is no PE");
  try {
    const Span span(Process::get().observers, call);
    const Caller caller(call, Process::get().long_waits);
    return action();
  } catch (const Refusal& refusal) {
    refuse_call(call, refusal.kind(), refusal.what());
  } catch (const std::exception& error) {
    Process::get().fail(call, error.what());
  }
}

// For a step in which other PEs take part. It can be interrupted, but a mistake that shows only now ends the job.
template <class Action>
void irrevocable(const char* call, Action action) {
  try {
    action();
  } catch (const Refusal& refusal) {
    if (refusal.kind() == Refusal::interrupted) throw;
    Process::get().fail(call, refusal.what());
  }
}

}  // namespace kshmem
