// The settings of the model of an mlx5 NIC. Each PE reads its own when it lists or opens the device.
//   FAKE_MLX5_LINK    infiniband (the default); roce; or verbs, which hands the requests to the machine's real devices
//   FAKE_MLX5_DEVICE  the device's name, by default mlx5_0
//   FAKE_MLX5_QUIRKS  any of no-device, port-down, no-devx, no-atomics, big-endian-results, ignore-doorbells
//   FAKE_MLX5_LIMIT   how many bytes can be registered at once
//   FAKE_MLX5_ERROR   PE:N:SYNDROME, as in 1:100:0x13: that PE's Nth request, counted from 1, fails
//   FAKE_MLX5_DELAY   microseconds between the requests of a queue pair
//   FAKE_MLX5_SEED    for the order of the queue pairs, the delays and the keys
//   FAKE_MLX5_REPORT  if set, each PE's counts are printed when it closes the device or ends
#pragma once

#include <algorithm>
#include <cstdint>
#include <sstream>

#include "../rank.hpp"

namespace model {

using u8 = std::uint8_t;
using u16 = std::uint16_t;
using u32 = std::uint32_t;
using u64 = std::uint64_t;

template <class... Parts>
std::string text(const Parts&... parts) {
  std::ostringstream stream;
  (stream << ... << parts);
  return stream.str();
}

[[noreturn]] inline void give_up(const std::string& cause) {
  std::fprintf(stderr, "fake mlx5: %s\n", cause.c_str());
  std::abort();
}

struct Settings {
  bool roce, verbs, no_device, port_down, no_devx, no_atomics, big_endian_results, ignore_doorbells, report;
  int pe;
  u32 syndrome;
  u64 limit, failing_request, delay, seed;

  static Settings from_environment() {
    Settings settings{};
    const std::string_view link = fake::setting("FAKE_MLX5_LINK");
    settings.verbs = link == "verbs";
    settings.roce = settings.verbs || link == "roce";
    if (!settings.roce && !link.empty() && link != "infiniband") give_up(text("FAKE_MLX5_LINK cannot be ", link));
    settings.read_quirks();
    settings.report = !fake::setting("FAKE_MLX5_REPORT").empty();
    settings.pe = std::max(fake::rank(), 0);
    settings.limit = number("FAKE_MLX5_LIMIT", ~u64{0});
    settings.delay = number("FAKE_MLX5_DELAY", 0);
    settings.seed = number("FAKE_MLX5_SEED", 1);
    settings.read_error();
    return settings;
  }

 private:
  static u64 number(const char* name, u64 fallback) {
    return fake::setting(name).empty() ? fallback : std::stoull(std::string(fake::setting(name)), nullptr, 0);
  }

  void read_quirks() {
    const std::map<std::string, bool*> known{{"no-device", &no_device},
                                             {"port-down", &port_down},
                                             {"no-devx", &no_devx},
                                             {"no-atomics", &no_atomics},
                                             {"big-endian-results", &big_endian_results},
                                             {"ignore-doorbells", &ignore_doorbells}};
    std::istringstream list{std::string(fake::setting("FAKE_MLX5_QUIRKS"))};
    for (std::string quirk; std::getline(list, quirk, ',');) {
      if (!known.contains(quirk)) give_up("FAKE_MLX5_QUIRKS cannot have " + quirk);
      *known.at(quirk) = true;
    }
  }

  void read_error() {
    if (fake::setting("FAKE_MLX5_ERROR").empty()) return;
    std::istringstream parts{std::string(fake::setting("FAKE_MLX5_ERROR"))};
    int whose = 0;
    char colon = 0;
    if (!(parts >> whose >> colon >> failing_request >> colon >> std::hex >> syndrome) || syndrome - 1 > 0xfe)
      give_up("FAKE_MLX5_ERROR must be PE:N:SYNDROME");
    if (whose != pe) failing_request = 0;
  }
};

}  // namespace model
