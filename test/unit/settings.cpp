// Settings are read as people type them, and a bad one names itself.
#include "src/diagnostics/settings.hpp"

#include <criterion/criterion.h>

#include <map>

#include "src/support/error.hpp"

namespace {

kshmem::Settings read(std::map<std::string, std::string> variables) {
  return kshmem::Settings::read(
      [&](const char* name) { return variables.contains(name) ? variables[name].c_str() : nullptr; });
}

}  // namespace

Test(settings, sizes_take_every_common_spelling, .timeout = 30) {
  for (const char* two_gib : {"2G", "2gb", "2 GiB", " 2048m\n", "2147483648", "0.001953125T", "2.147483648e9"}) {
    cr_expect(kshmem::parse_size(two_gib) == 2ULL << 30, "%s", two_gib);
  }
  cr_expect(kshmem::parse_size("1.5 GiB") == 3ULL << 29);
  cr_expect(kshmem::parse_size(".5k") == 512);
  for (const char* bad : {"", "G", "-1", "1,5G", "2 GG", "1e30", "nan", "inf", "12 apples"}) {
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
}
