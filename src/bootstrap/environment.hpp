// Reads the variables that launchers and job scripts set.
#pragma once

#include <charconv>
#include <cstdlib>
#include <optional>
#include <string>

#include "src/support/error.hpp"

namespace kshmem {

// Without the blanks around it, and empty if it is not set.
inline std::string text_in(const char* variable) {
  constexpr const char* kBlanks = " \t\r\n";
  const char* given = std::getenv(variable);
  std::string value = given != nullptr ? given : "";
  value.erase(0, value.find_first_not_of(kBlanks));
  value.erase(value.find_last_not_of(kBlanks) + 1);
  return value;
}

// -1 if it is none.
inline int whole_number(const std::string& digits) {
  int number = -1;
  const char* end = digits.data() + digits.size();
  return std::from_chars(digits.data(), end, number).ptr == end && number >= 0 ? number : -1;
}

// None if it is not set. Throws if it is no number.
inline std::optional<int> number_in(const char* variable) {
  const std::string value = text_in(variable);
  if (value.empty()) return std::nullopt;
  if (whole_number(value) < 0) throw Error(variable, "=", std::quoted(value), " is not valid; use a whole number");
  return whole_number(value);
}

}  // namespace kshmem
