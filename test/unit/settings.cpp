// Settings are read as people type them, and a bad one names itself.
#include "src/diagnostics/settings.hpp"

#include <criterion/criterion.h>

#include <map>
#include <random>

#include "src/support/error.hpp"

namespace {

kshmem::Settings read(std::map<std::string, std::string> variables) {
  return kshmem::Settings::read(
      [&](const char* name) { return variables.contains(name) ? variables[name].c_str() : nullptr; });
}

}  // namespace

Test(settings, sizes_take_every_common_spelling, .timeout = 30) {
  for (const char* two_gib : {"2G", "2gb", "2 GiB", " 2048m\n", "2147483648", "0.001953125T", "2.147483648e9", "2 gigs",
                              "2Gk", "2048 megabytes!", "2097152kkk"}) {
    cr_expect(kshmem::parse_size(two_gib) == 2ULL << 30, "%s", two_gib);
  }
  cr_expect(kshmem::parse_size("1.5 GiB") == 3ULL << 29);
  cr_expect(kshmem::parse_size(".5k") == 512);
  for (const char* bad : {"", "G", "-1", "1,5G", "2 P", "1e30", "nan", "inf", "12 apples"}) {
    cr_expect(!kshmem::attempt([&] { kshmem::parse_size(bad); }).empty(), "%s", bad);
  }
}

Test(settings, case_and_blanks_do_not_matter, .timeout = 30) {
  const auto settings = read({{"KSHMEM_PATH", " Proxy\r"},
                              {"KSHMEM_TRANSPORT", "OFI:TCP"},
                              {"SHMEM_DEBUG", "ON"},
                              {"SHMEM_INFO", "False"},
                              {"KSHMEM_NODE_SIZE", ""}});
  cr_expect(settings.path == "proxy" && settings.transport == "ofi:tcp" && settings.debug && !settings.print_info &&
            settings.node_size == 0);
}

Test(settings, the_standard_name_wins_over_the_deprecated_one, .timeout = 30) {
  cr_expect(read({{"SMA_SYMMETRIC_SIZE", "1k"}}).symmetric_size == 1024);
  cr_expect(read({{"SMA_SYMMETRIC_SIZE", "1k"}, {"SHMEM_SYMMETRIC_SIZE", "2k"}}).symmetric_size == 2048);
}

Test(settings, a_bad_value_is_refused_with_what_is_allowed, .timeout = 30) {
  const std::string problem = kshmem::attempt([] { read({{"KSHMEM_NODE_SIZE", "two"}}); });
  cr_expect(problem.starts_with("KSHMEM_NODE_SIZE=\"two\" is not valid; use a whole number"), "%s", problem.c_str());
  cr_expect(kshmem::attempt([] { read({{"SMA_SYMMETRIC_SIZE", "big"}}); }).starts_with("SMA_SYMMETRIC_SIZE="));
}

Test(settings, times_seeds_and_trace_files_are_read_as_typed, .timeout = 30) {
  for (const char* ninety : {"90", "90s", "1.5 min", " 1.5M ", "90000ms", "0.025 h"})
    cr_expect(std::abs(kshmem::parse_duration(ninety) - 90) < 1e-9, "%s", ninety);
  for (const char* bad : {"soon", "-1", "1 day", "nan", "1e30"})
    cr_expect(!kshmem::attempt([&] { kshmem::parse_duration(bad); }).empty(), "%s", bad);
  const auto plain = read({});
  cr_expect(plain.patience == 30 && plain.timeout == 0 && !plain.observes());
  cr_expect(read({{"KSHMEM_SHUFFLE", "0"}}).shuffle == 0 && read({{"KSHMEM_SHUFFLE", "ON"}}).shuffle == 1);
  cr_expect(!read({{"KSHMEM_SHUFFLE", "Off"}}).shuffle && read({{"KSHMEM_TRACE", "0"}}).trace.empty());
  cr_expect(read({{"KSHMEM_TRACE", "True"}}).trace == "kshmem-trace.json");
  cr_expect(read({{"KSHMEM_TRACE", "My Run.json"}}).trace == "My Run.json");
}

// Values are spliced from pieces of good ones and stray bytes. KSHMEM_TEST_FUZZ asks for more of them.
Test(settings, any_value_is_refused_by_name_or_gives_sane_settings, .timeout = 600) {
  const std::vector<std::string> pieces = {"",
                                           " ",
                                           "\t",
                                           "0",
                                           "1",
                                           "9",
                                           "32",
                                           "-",
                                           "+",
                                           ".",
                                           ",",
                                           "e",
                                           "e308",
                                           "e-400",
                                           "x",
                                           "0x",
                                           "inf",
                                           "nan",
                                           "18446744073709551616",
                                           "2147483648",
                                           "k",
                                           "G",
                                           "iB",
                                           "b",
                                           "ms",
                                           "s",
                                           "min",
                                           "on",
                                           "OFF",
                                           "auto",
                                           "ofi",
                                           "ucx",
                                           ":",
                                           "proxy",
                                           "=",
                                           "\"",
                                           "%s",
                                           "\xff"};
  std::mt19937 random(8);  // NOLINT(cert-msc*): a failure must come again
  const char* given = std::getenv("KSHMEM_TEST_FUZZ");
  long taken = 0, refused = 0;
  for (long turn = given != nullptr ? std::stol(given) : 20000; turn > 0; --turn) {
    const std::string name = kshmem::settings_table()[random() % kshmem::settings_table().size()].name;
    std::string value;
    for (auto count = 1 + random() % 4; count > 0; --count)
      value +=
          random() % 8 != 0 ? pieces[random() % pieces.size()] : std::string(1, static_cast<char>(1 + random() % 255));
    kshmem::Settings s;
    const std::string problem = kshmem::attempt([&] { s = read({{name, value}}); });
    ++(problem.empty() ? taken : refused);
    const bool sane = s.patience >= 0 && s.patience < 1e13 && s.timeout >= 0 && s.timeout < 1e13 && s.node_size >= 0 &&
                      s.symmetric_size < 1ULL << 62 && s.cpu_warp % 32 == 0 && s.cpu_multiprocessors > 0 &&
                      !s.path.empty();
    const bool named = problem.starts_with(name + "=\"") && problem.find("is not valid; use ") != std::string::npos;
    if (problem.empty() ? !sane : !named) cr_assert_fail("%s=%s: %s", name.c_str(), value.c_str(), problem.c_str());

    const std::string variable = name + value + "_=1";
    const char* environment[] = {variable.c_str(), nullptr};
    const bool unknown = name.starts_with("KSHMEM_") && value[0] != '=';
    if (turn % 16 == 0 && kshmem::hints_for(environment).size() != (unknown ? 1 : 0))
      cr_assert_fail("%s", variable.c_str());
  }
  cr_expect(taken > refused / 10 && refused > taken / 10);
}
