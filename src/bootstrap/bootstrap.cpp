#include "bootstrap.hpp"

#include "src/diagnostics/wait_scope.hpp"
#include "src/support/error.hpp"
#include "src/support/signals.hpp"

namespace kshmem {

std::vector<std::string> Bootstrap::allgather(const std::string& mine) {
  const WaitScope scope(Stall::bootstrap);
  ++rounds_;
  const SignalsAllowed interruptible;
  return gather(mine);
}

void Bootstrap::barrier() {
  const WaitScope scope(Stall::bootstrap);
  ++rounds_;
  const SignalsAllowed interruptible;
  synchronize();
}

std::string Bootstrap::first_problem(const std::string& mine) {
  const std::vector<std::string> all = allgather(mine);
  for (std::size_t pe = 0; pe < all.size(); ++pe) {
    if (!all[pe].empty()) return all.size() > 1 ? text("on PE ", pe, ", ", all[pe]) : all[pe];
  }
  return {};
}

void Bootstrap::together(const std::function<void()>& step) {
  if (const std::string problem = first_problem(attempt(step)); !problem.empty()) throw Error(problem);
}

}  // namespace kshmem
