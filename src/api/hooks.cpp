// What the inline parts of the public headers call.
#include "include/kshmem/hooks.h"

#include "host_agent.hpp"
#include "src/diagnostics/messages.hpp"
#include "src/runtime/process.hpp"

using kshmem::guarded_unseen;
using kshmem::HostAgent;
using kshmem::Process;

#pragma GCC visibility push(default)
extern "C" {

void kshmem_module_add(const kshmem_module* module) {
  guarded_unseen("loading kernels", [&] { Process::get().modules.add(module); });
}

void kshmem_module_remove(const kshmem_module* module) { Process::get().modules.remove(module); }

void kshmem_use_gpu(const char* call) {
  guarded_unseen(call, [&] {
    // Streams and private memory may be given back after finalize.
    if (Process::get().has_run && !Process::get().runtime) return;
    HostAgent{call}.runtime().bind_gpu().gpu().enter();
    Process::get().modules.catch_up();
  });
}

int kshmem_multiprocessors(const char* call) {
  return guarded_unseen(call, [&] { return HostAgent{call}.runtime().bind_gpu().multiprocessors(); });
}

void kshmem_connect_gpu(const char* call) {
  guarded_unseen(call, [&] { HostAgent{call}.runtime().connect_gpu(); });
}

void kshmem_warn(const char* call, const char* message) {
  if (Process::get().last_warning.exchange(message) == message) return;
  kshmem::say("warning", HostAgent{call}.world().rank, kshmem::text(call, ": ", message));
}

[[noreturn]] void kshmem_fail(const char* call, const char* cause) {
  if (kshmem::ThrowScope::active()) throw kshmem::Error(call, ": ", cause);
  Process::get().fail(call, cause);
}
}
#pragma GCC visibility pop
