#include "bootstrap.hpp"

#include <cstdlib>

#include "src/diagnostics/wait_scope.hpp"
#include "src/support/error.hpp"

namespace kshmem {
namespace {

class Alone final : public Bootstrap {
 public:
  const char* name() const override { return "none (one PE)"; }
  int rank() const override { return 0; }
  int size() const override { return 1; }
  std::vector<std::string> gather(const std::string& mine) override { return {mine}; }
  void synchronize() override {}
  void abort(int /*status*/) noexcept override {}
};

// Otherwise each of its processes would run as PE 0 of 1, and the job would seem to work.
void refuse_foreign_launcher() {
  for (const char* variable : {"PMI_SIZE", "SLURM_STEP_NUM_TASKS"}) {
    const char* value = std::getenv(variable);
    if (value == nullptr || std::strtol(value, nullptr, 10) <= 1) continue;
    throw Error("a launcher started ", value, " processes (", variable,
                ") but offers no PMIx; use oshrun, Open MPI's "
                "mpirun, or srun --mpi=pmix");
  }
}

}  // namespace

std::vector<std::string> Bootstrap::allgather(const std::string& mine) {
  const WaitScope scope(Stall::bootstrap);
  return gather(mine);
}

void Bootstrap::barrier() {
  const WaitScope scope(Stall::bootstrap);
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

std::unique_ptr<Bootstrap> start_bootstrap(Ending ending) {
  if (has_pmix()) return connect_pmix(std::move(ending));
  refuse_foreign_launcher();
  return std::make_unique<Alone>();
}

}  // namespace kshmem
