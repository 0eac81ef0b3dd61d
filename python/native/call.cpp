#include "call.hpp"

#include <unistd.h>

#include <chrono>
#include <thread>

#include "job.hpp"

namespace kshmem::python {

nb::object framework_helper(const char* name) { return nb::module_::import_("kshmem._frameworks").attr(name); }

void InLibrary::stop_if_exiting() {
  if (!exiting_ || PyThread_get_thread_ident() == job().main_thread) return;
  --threads_;
  for (;;) pause();
}

// A thread may be in a wait that cannot be interrupted, or have been left behind by a fork.
void InLibrary::stop_others() {
  constexpr int kMostMilliseconds = 5000;
  exiting_ = true;
  const nb::gil_scoped_release released;
  for (int waited = 0; threads_ > 0 && waited < kMostMilliseconds; ++waited)
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

Call::Call(const char* name) : name_(name) {
  if (!job().running) fail(PyExc_RuntimeError, "kshmem is not initialized; call kshmem.init() first");
}

int Call::pe(nb::handle number) const {
  if (PyIndex_Check(number.ptr()) == 0) fail(PyExc_TypeError, "a PE is an integer, not ", nb::repr(number).c_str());
  const Py_ssize_t pe = PyNumber_AsSsize_t(number.ptr(), nullptr);
  if (pe == -1 && PyErr_Occurred() != nullptr) throw nb::python_error();
  if (pe < 0 || pe >= job().n_pes) fail(PyExc_ValueError, "PE ", pe, " is out of range; use 0 to ", job().n_pes - 1);
  return static_cast<int>(pe);
}

void Call::Outcome::record(int error, const char* /*call*/, const char* cause, void* outcome) {
  Outcome& first = *static_cast<Outcome*>(outcome);
  if (first.error == 0) first = {error, cause};
}

// Python runs them on its main thread only. What one raises stays set on the thread until report throws it.
int Call::run_signal_handlers(void* /*unused*/) {
  InLibrary::stop_if_exiting();
  if (PyThread_get_thread_ident() != job().main_thread) return 0;
  const nb::gil_scoped_acquire acquired;
  return PyErr_CheckSignals();
}

void Call::report(const Outcome& outcome) const {
  switch (outcome.error) {
    case SHMEMX_ERROR_INTERRUPTED: throw nb::python_error();
    case SHMEMX_ERROR_ARGUMENT: fail(PyExc_ValueError, outcome.cause);
    case SHMEMX_ERROR_RESOURCE: fail(PyExc_MemoryError, outcome.cause);
    default: fail(PyExc_RuntimeError, outcome.cause);
  }
}

}  // namespace kshmem::python
