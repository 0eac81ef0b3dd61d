// Builds the text of messages.
#pragma once

#include <cstdint>
#include <iomanip>
#include <iterator>
#include <sstream>
#include <string>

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

}  // namespace kshmem
