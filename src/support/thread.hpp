// Starts a thread of the runtime's own.
#pragma once

#include <pthread.h>

#include <csignal>
#include <thread>

#include "error.hpp"

namespace kshmem {

template <class Body>
std::jthread start_thread(const char* name, Body body) {
  // The program's signals are for the program's threads. A new thread inherits the mask.
  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  std::jthread thread;
  const std::string problem = attempt([&] { thread = std::jthread(body); });
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  if (!problem.empty()) throw Error("cannot start the thread ", name, ": ", problem);
  pthread_setname_np(thread.native_handle(), name);
  return thread;
}

}  // namespace kshmem
