// Makes calls of the C library with the GIL released, and turns what it refuses into Python's exceptions.
#pragma once

#include <nanobind/nanobind.h>
#include <shmemx.h>

#include <atomic>
#include <sstream>
#include <string>

namespace kshmem::python {

namespace nb = nanobind;

template <class... Parts>
[[noreturn, gnu::cold]] void raise(PyObject* type, const Parts&... parts) {
  std::ostringstream text;
  (text << ... << parts);
  PyErr_SetString(type, text.str().c_str());
  throw nb::python_error();
}

// Defines a function whose objects may be None, so that it can say itself what is wrong with them.
template <class Result, class... Parameters>
void define(nb::module_& module, const char* name, Result (*function)(Parameters...)) {
  module.def(name, function, (static_cast<void>(sizeof(Parameters)), nb::arg().none())...);
}

// A function or table of kshmem/_frameworks.py.
nb::object framework_helper(const char* name);

// Counts a thread from before it releases the GIL until it has it again. A daemon thread must not be there when Python
// exits: the library would end under it, and Python would kill it in a way that C++ cannot survive.
class InLibrary {
 public:
  InLibrary() { ++threads_; }
  InLibrary(const InLibrary&) = delete;
  InLibrary& operator=(const InLibrary&) = delete;
  ~InLibrary() { --threads_; }

  // Never returns on another thread than the main one, once Python is exiting.
  static void stop_if_exiting();
  // Python's exit handler. It waits until the other threads have stopped.
  static void stop_others();

 private:
  static inline std::atomic<int> threads_ = 0;
  static inline std::atomic<bool> exiting_ = false;
};

// One call of the Python API.
class Call {
 public:
  // Raises unless the package is initialized.
  explicit Call(const char* name);
  const char* name() const { return name_; }

  // Raises unless it is the number of a PE.
  int pe(nb::handle number) const;

  template <class... Parts>
  [[noreturn]] void fail(PyObject* type, const Parts&... parts) const {
    raise(type, name_, ": ", parts...);
  }

  // The step makes calls of the C library, and touches no Python object.
  template <class Step>
  void run(const Step& step) const {
    Outcome outcome;
    {
      const InLibrary counted;
      const nb::gil_scoped_release released;
      InLibrary::stop_if_exiting();
      const shmemx_error_handler_t errors = shmemx_set_error_handler({Outcome::record, &outcome});
      const shmemx_interrupt_handler_t interrupts = shmemx_set_interrupt_handler({run_signal_handlers, nullptr});
      step();
      shmemx_set_interrupt_handler(interrupts);
      shmemx_set_error_handler(errors);
    }
    if (outcome.error != 0) report(outcome);
  }

  // The same for a step that has a result.
  template <class Step>
  auto ask(const Step& step) const {
    decltype(step()) result{};
    run([&] { result = step(); });
    return result;
  }

 private:
  struct Outcome {
    int error = 0;
    std::string cause;
    static void record(int error, const char* call, const char* cause, void* outcome);
  };

  static int run_signal_handlers(void* unused);
  [[noreturn]] void report(const Outcome& outcome) const;

  const char* name_;
};

}  // namespace kshmem::python
