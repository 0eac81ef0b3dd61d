// Runs each job of table.sh on the CPU platform, and each check of the tools, as a test of its own.
#include <criterion/criterion.h>
#include <criterion/parameterized.h>

#include <cstdio>
#include <cstring>
#include <sstream>
#include <string>
#include <vector>

namespace {

// Criterion copies parameters into each test's process byte by byte.
struct Name {
  char text[128];
};

// The names come from our own scripts, and hold nothing that a shell would read.
bool run(const std::string& arguments, std::string& output) {
  FILE* pipe = popen(("\"$KSHMEM_TEST_SOURCES\"/" + arguments + " 2>&1").c_str(), "r");  // NOLINT(*command-processor)
  if (pipe == nullptr) return false;
  for (int c = 0; (c = std::fgetc(pipe)) != EOF;) output += static_cast<char>(c);
  return pclose(pipe) == 0;
}

// If they cannot be listed, the one test that is left fails.
criterion_test_params list(const std::string& script, criterion::parameters<Name>& names, bool in_trouble = false) {
  std::string output;
  std::istringstream lines(run(script + " --list", output) ? output : "the-list-cannot-be-read");
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with("trouble/") == in_trouble)
      std::snprintf(names.emplace_back().text, sizeof(Name), "%s", line.c_str());
  }
  return names;
}

void expect_success(const std::string& script, const Name& name) {
  std::string output;
  const bool passed = run(script + " " + name.text, output);
  if (passed && output.starts_with("SKIPPED")) cr_skip_test("%s: %s", name.text, output.c_str());
  cr_assert(passed, "%s: %s", name.text, output.c_str());
}

}  // namespace

ParameterizedTestParameters(jobs, end_as_the_table_says) {
  static criterion::parameters<Name> names;
  return list("jobs/run cpu", names);
}
ParameterizedTest(Name* name, jobs, end_as_the_table_says, .timeout = 150) { expect_success("jobs/run cpu", *name); }

ParameterizedTestParameters(trouble, ends_as_the_table_says) {
  static criterion::parameters<Name> names;
  return list("jobs/run cpu", names, true);
}
ParameterizedTest(Name* name, trouble, ends_as_the_table_says, .timeout = 150) {
  expect_success("jobs/run cpu", *name);
}

ParameterizedTestParameters(tools, do_as_their_check_says) {
  static criterion::parameters<Name> names;
  return list("tools/checks", names);
}
ParameterizedTest(Name* name, tools, do_as_their_check_says, .timeout = 150) { expect_success("tools/checks", *name); }
