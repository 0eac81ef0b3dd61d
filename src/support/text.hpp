// Builds the text of messages.
#pragma once

#include <cstdint>
#include <cstdio>
#include <iomanip>
#include <iterator>
#include <sstream>
#include <string>
#include <utility>

namespace kshmem {

template <class... Parts>
std::string text(const Parts&... parts) {
  std::ostringstream out;
  (out << ... << parts);
  return out.str();
}

// "512 B", "1.5 GiB".
inline std::string size_text(std::uint64_t bytes) {
  static constexpr const char* kUnits[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  auto value = static_cast<double>(bytes);
  std::size_t unit = 0;
  for (; value >= 1024 && unit + 1 < std::size(kUnits); ++unit) value /= 1024;
  return text(std::setprecision(4), value, ' ', kUnits[unit]);
}

// For two sizes that a message compares. Rounding must not make them look alike.
inline std::pair<std::string, std::string> distinct_size_texts(std::uint64_t one, std::uint64_t other) {
  if (size_text(one) == size_text(other)) return {text(one, " B"), text(other, " B")};
  return {size_text(one), size_text(other)};
}

inline std::string json_string(std::string_view value) {
  std::string result = "\"";
  for (const char c : value) {
    // Bytes outside ASCII need not be UTF-8, so they are written as the Latin-1 characters with their numbers.
    if (const auto code = static_cast<unsigned char>(c); code < 0x20 || code > 0x7e || c == '"' || c == '\\') {
      char escape[8];
      std::snprintf(escape, sizeof(escape), "\\u%04x", code);
      result += escape;
    } else {
      result += c;
    }
  }
  return result + '"';
}

}  // namespace kshmem
