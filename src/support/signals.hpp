// Keeps the program's signals away from the threads that the runtime starts, and from those of the libraries it calls.
#pragma once

#include <pthread.h>

#include <cerrno>
#include <csignal>
#include <ctime>
#include <initializer_list>

namespace kshmem {

// While one lives, its thread takes no signal but those of its own faults. A new thread inherits that for good. A file
// that outgrows `ulimit -f` meanwhile gives only the error EFBIG.
class SignalsBlocked {
 public:
  SignalsBlocked() : outermost_(program_mask == nullptr) {
    block(&before_);
    if (outermost_) program_mask = &before_;
  }
  SignalsBlocked(const SignalsBlocked&) = delete;
  SignalsBlocked& operator=(const SignalsBlocked&) = delete;
  ~SignalsBlocked() {
    restore(before_);
    if (outermost_) program_mask = nullptr;
  }

 private:
  friend class SignalsAllowed;

  static void block(sigset_t* before) {
    sigset_t most;
    sigfillset(&most);
    for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS}) sigdelset(&most, fault);
    pthread_sigmask(SIG_BLOCK, &most, before);
  }

  static void restore(const sigset_t& mask) {
    const int saved = errno;
    sigset_t too_large;
    sigemptyset(&too_large);
    sigaddset(&too_large, SIGXFSZ);
    const timespec now{};
    if (sigismember(&mask, SIGXFSZ) == 0) sigtimedwait(&too_large, nullptr, &now);
    pthread_sigmask(SIG_SETMASK, &mask, nullptr);
    errno = saved;
  }

  static inline thread_local const sigset_t* program_mask = nullptr;
  bool outermost_;
  sigset_t before_{};
};

// Gives the thread the program's own mask again for a wait of any length, so that the wait can be interrupted.
class SignalsAllowed {
 public:
  SignalsAllowed() {
    if (mask_ != nullptr) SignalsBlocked::restore(*mask_);
  }
  SignalsAllowed(const SignalsAllowed&) = delete;
  SignalsAllowed& operator=(const SignalsAllowed&) = delete;
  ~SignalsAllowed() {
    if (mask_ != nullptr) SignalsBlocked::block(nullptr);
  }

 private:
  const sigset_t* mask_ = SignalsBlocked::program_mask;
};

}  // namespace kshmem
