// The exception that the runtime throws. Its text is a cause, and a cure where there is one.
#pragma once

#include <cerrno>
#include <stdexcept>
#include <system_error>

#include "text.hpp"

namespace kshmem {

class Error : public std::runtime_error {
 public:
  template <class... Parts>
  explicit Error(const Parts&... parts) : std::runtime_error(text(parts...)) {}
};

// A call cannot be carried out, and has had no effect. The job can go on if the caller has an error handler.
class Refusal : public Error {
 public:
  enum Kind : unsigned char { argument = 1, resource, state, interrupted };

  template <class... Parts>
  explicit Refusal(Kind kind, const Parts&... parts) : Error(parts...), kind_(kind) {}
  Kind kind() const { return kind_; }

 private:
  Kind kind_;
};

// For a system call that has just failed.
template <class... Parts>
[[noreturn]] void throw_system_error(const Parts&... what) {
  const int code = errno;
  throw Error(what..., ": ", std::generic_category().message(code), code == EMFILE ? "; raise ulimit -n" : "");
}

// Runs a step that may fail. Returns why it did, or nothing.
template <class Step>
std::string attempt(const Step& step) {
  try {
    step();
    return {};
  } catch (const std::exception& error) {
    return error.what();
  }
}

}  // namespace kshmem
