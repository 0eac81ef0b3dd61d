// The test of the model of an mlx5 NIC: good requests work, and each breach of a rule is caught. An argument chooses
// the cases that have it in their names. With FAKE_MLX5_LINK=verbs, those run that real verbs can judge.
#include <sys/resource.h>
#include <sys/wait.h>

#include <csignal>

#include "link.hpp"

namespace test {
namespace {

[[noreturn]] void run_in_child(const Case& test, int output) {
  dup2(output, STDERR_FILENO);
  const rlimit no_core{};
  setrlimit(RLIMIT_CORE, &no_core);
  alarm(uses_verbs() ? 300 : 30);
  try {
    test.body();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "thrown: %s\n", error.what());
    _exit(test.prints.empty() ? 1 : 0);
  }
  _exit(0);
}

bool passes(const Case& test) {
  int ends[2];
  EXPECT(pipe(ends) == 0);
  const pid_t child = fork();
  if (child == 0) run_in_child(test, ends[1]);
  close(ends[1]);
  std::string output;
  char piece[512];
  for (ssize_t bytes = 0; (bytes = read(ends[0], piece, sizeof(piece))) > 0;) output.append(piece, bytes);
  close(ends[0]);
  int status = 0;
  EXPECT(waitpid(child, &status, 0) == child);
  // Real verbs give other causes.
  const bool printed = test.prints.empty() ? output.empty()
                                           : output.find(test.prints) != std::string::npos ||
                                                 (uses_verbs() && output.find("a request fails") != std::string::npos);
  if (printed && (test.signal != 0 ? WIFSIGNALED(status) && WTERMSIG(status) == test.signal : status == 0)) return true;
  std::fprintf(stderr, "FAILED: %s: status 0x%x; it should print '%s', and printed:\n%s", test.name.c_str(), status,
               test.prints.c_str(), output.c_str());
  return false;
}

}  // namespace
}  // namespace test

int main(int count, char** arguments) {
  std::vector<test::Case> cases;
  test::add_transfers(cases);
  test::add_faults(cases);
  test::add_commands(cases);
  std::erase_if(cases, [&](const test::Case& one) {
    return (test::uses_verbs() && one.links != test::Case::also_verbs) ||
           (count > 1 && one.name.find(arguments[1]) == std::string::npos);
  });
  std::size_t passed = 0;
  for (const test::Case& one : cases) passed += test::passes(one) ? 1 : 0;
  if (passed != cases.size() || cases.empty()) return 1;
  std::printf("all %zu cases passed\n", passed);
}
