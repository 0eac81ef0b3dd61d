// Starts a thread of the runtime's own.
#pragma once

#include <pthread.h>

#include <thread>

#include "error.hpp"
#include "signals.hpp"

namespace kshmem {

template <class Body>
std::jthread start_thread(const char* name, Body body) {
  const SignalsBlocked blocked;
  std::jthread thread;
  const std::string problem = attempt([&] { thread = std::jthread(body); });
  if (!problem.empty()) throw Error("cannot start the thread ", name, ": ", problem, "; see ulimit -u and ulimit -v");
  pthread_setname_np(thread.native_handle(), name);
  return thread;
}

}  // namespace kshmem
