// For programs that must be ended: marks the moment from which the test's runner counts, and kills the launcher.
#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <string>

namespace test {

inline void trouble_begins() {
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  dprintf(STDERR_FILENO, "trouble at %lld\n", static_cast<long long>(now / std::chrono::microseconds(1)));
}

inline pid_t launcher() {
  const char* id = std::getenv("KSHMEM_TEST_LAUNCHER");
  if (id == nullptr) std::abort();
  return std::stoi(id);
}

// A launcher that is dead passes nothing on, so this PE writes where it would.
inline void bypass_launcher() {
  const int output = open(("/proc/" + std::to_string(launcher()) + "/fd/2").c_str(), O_WRONLY | O_APPEND);
  if (output >= 0) dup2(output, STDERR_FILENO);
}

}  // namespace test
