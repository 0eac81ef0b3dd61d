// Chooses the bootstrap by what the launcher has left in the environment.
#include <dlfcn.h>

#include <algorithm>

#include "environment.hpp"
#include "launcher.hpp"
#include "src/diagnostics/messages.hpp"
#include "src/support/plugin.hpp"

namespace kshmem {
namespace {

class Alone final : public Bootstrap {
 public:
  const char* name() const override { return "none (one PE)"; }
  int rank() const override { return 0; }
  int size() const override { return 1; }
  bool outlasts_finalize() const override { return false; }
  std::vector<std::string> gather(const std::string& mine) override { return {mine}; }
  void synchronize() override {}
  void abort(int /*status*/) noexcept override {}
};

struct JobVariables {
  const char* rank;
  const char* size;
};

// Those of torchrun and job scripts, Hydra, Slurm, Open MPI, Flux, MVAPICH, jsrun, and Cray's PALS and ALPS. The last
// two give no size of the whole job.
constexpr JobVariables kJobVariables[] = {{"RANK", "WORLD_SIZE"},
                                          {"PMI_RANK", "PMI_SIZE"},
                                          {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS"},
                                          {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
                                          {"FLUX_TASK_RANK", "FLUX_JOB_SIZE"},
                                          {"MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"},
                                          {"JSM_NAMESPACE_RANK", "JSM_NAMESPACE_SIZE"},
                                          {"PALS_RANKID", "PALS_LOCAL_SIZE"},
                                          {"ALPS_APP_PE", "PMI_SIZE"}};

bool is_set(const char* variable) { return !text_in(variable).empty(); }

// The variable which shows that this process is one of many, as NAME=VALUE, or nothing. RANK alone is too common a
// name.
std::string sign_of_many() {
  for (const auto& [rank, size] : kJobVariables) {
    if (whole_number(text_in(size)) > 1) return text(size, '=', text_in(size));
    if (whole_number(text_in(rank)) > 0 && rank != std::string_view("RANK") && rank != std::string_view("SLURM_PROCID"))
      return text(rank, '=', text_in(rank));
  }
  return {};
}

bool has_address() { return is_set("MASTER_ADDR") && is_set("MASTER_PORT"); }
bool has_pmi1() { return is_set("PMI_FD") || is_set("PMI_PORT"); }

// Under these, a process that is alone on its node cannot tell from its variables whether there are others.
bool size_is_hidden() {
  return (is_set("PALS_APID") || is_set("ALPS_APP_ID")) && !is_set("PMI_SIZE") && !is_set("SLURM_STEP_NUM_TASKS");
}

// Every PMIx launcher sets this. Asking the library instead would cost a lone process its whole start-up. In an
// allocation Hydra starts its daemons with srun, and its processes inherit their variables.
bool has_pmix() {
  const std::string job = text_in("PMIX_NAMESPACE");
  return !job.empty() && !(job.starts_with("slurm.pmix") && has_pmi1());
}

// Asked of the program's own MPI, so that a program without one loads none.
bool mpi_is_running() {
  const auto says = [](const char* question) {
    int answer = 0;
    if (void* entry = dlsym(RTLD_DEFAULT, question)) reinterpret_cast<int (*)(int*)>(entry)(&answer);
    return answer != 0;
  };
  return says("MPI_Initialized") && !says("MPI_Finalized");
}

// A job script may set the address and leave the rank and the size to the launcher's variables.
std::unique_ptr<Bootstrap> from_address(const Settings& settings, const Ending& ending) {
  const auto first_set = [](const char* JobVariables::* which) {
    const auto* found = std::ranges::find_if(kJobVariables, is_set, which);
    return found != std::end(kJobVariables) ? found->*which : kJobVariables[0].*which;
  };
  const char *rank_name = first_set(&JobVariables::rank), *size_name = first_set(&JobVariables::size);
  const int rank = number_in(rank_name).value_or(0), size = number_in(size_name).value_or(1);
  if (rank >= size) throw Error(rank_name, '=', rank, " does not fit a job of ", size_name, '=', size);
  if (size == 1 && is_set(size_name)) return std::make_unique<Alone>();
  for (const char* variable : {rank_name, size_name, "MASTER_ADDR", "MASTER_PORT"}) {
    if (!is_set(variable))
      throw Error(variable, " is not set; a rendezvous needs RANK, WORLD_SIZE, MASTER_ADDR and MASTER_PORT");
  }
  return join_by_address(rank, size, settings, ending);
}

// Tries the ways that may fail to find the other processes, and keeps why each did not.
class Fallbacks {
 public:
  // Null unless it finds a job of at least that size. PMI-2 and MPI make a job of one if they do not know the launcher.
  template <class Open>
  auto attempt_with(const char* name, const Open& open, int least = 2) {
    decltype(open()) opened;
    std::string problem = attempt([&] { opened = open(); });
    if (opened && opened->size() >= least) return opened;
    tried_ += text("\n  ", name, ": ", problem.empty() ? "it finds no other process" : problem);
    return decltype(opened){};
  }

  // Otherwise each process would run as PE 0 of 1, and the job would seem to work.
  [[noreturn]] void refuse(const std::string& sign) const {
    throw Error("this process is one of many (", sign, "), but its launcher offers no PMIx or PMI. Use oshrun, or ",
                "srun --mpi=pmix or --mpi=pmi2, or set RANK, WORLD_SIZE, MASTER_ADDR and MASTER_PORT. ",
                "KSHMEM_BOOTSTRAP=none runs each process as a job of its own",
                tried_.empty() ? "" : ". Tried:", tried_);
  }

 private:
  std::string tried_;
};

std::unique_ptr<Bootstrap> detect(const Settings& settings, const Ending& ending) {
  // A launcher that has started torchrun knows only of that, and not of its workers.
  if (is_set("TORCHELASTIC_RUN_ID") && is_set("WORLD_SIZE")) return from_address(settings, ending);
  if (has_pmix()) return bootstrap_over(connect_pmix(ending), settings.interface);
  if (settings.mpi_bootstrap && settings.as_nvshmem) return open_mpi(nullptr);

  Fallbacks fallbacks;
  const auto world = [] { return open_mpi(nullptr); };
  // A running MPI has taken the PMI connection, in a version of the protocol that cannot be known here.
  const bool mpi_runs = mpi_is_running();
  if (auto found = mpi_runs ? fallbacks.attempt_with("MPI", world) : nullptr) return found;
  if (has_pmi1()) return bootstrap_over(connect_pmi1(), settings.interface);

  const std::string sign = sign_of_many();
  if (sign.empty() && !size_is_hidden()) return std::make_unique<Alone>();
  const bool by_script = sign.starts_with("WORLD_SIZE=");
  if (by_script && has_address()) return from_address(settings, ending);
  const int least = sign.empty() ? 1 : 2;
  if (auto found = fallbacks.attempt_with("PMI-2", connect_pmi2, least))
    return bootstrap_over(std::move(found), settings.interface);
  if (has_address() && !sign.empty()) return from_address(settings, ending);
  if (!mpi_runs && !by_script && plugin_built("mpi")) {
    // Beforehand, since an MPI that cannot start ends the process.
    if (std::ranges::none_of(kJobVariables, [](JobVariables one) { return whole_number(text_in(one.rank)) > 0; }))
      say("note", -1, "the launcher offers no PMIx or PMI, so MPI is tried. With srun, add --mpi=pmix or --mpi=pmi2");
    if (auto found = fallbacks.attempt_with("MPI", world, least)) return found;
  }
  if (sign.empty()) return std::make_unique<Alone>();
  fallbacks.refuse(sign);
}

}  // namespace

std::unique_ptr<Bootstrap> open_mpi(const void* communicator) {
  return std::unique_ptr<Bootstrap>(
      reinterpret_cast<decltype(&kshmem_open_mpi)>(plugin_entry("mpi", "kshmem_open_mpi"))(communicator));
}

std::unique_ptr<Bootstrap> start_bootstrap(const Settings& settings, const Ending& ending) {
  const std::string& wanted = settings.bootstrap;
  if (wanted == "auto") return detect(settings, ending);
  if (wanted == "none") return std::make_unique<Alone>();
  std::unique_ptr<Bootstrap> opened;
  const std::string problem = attempt([&] {
    if (wanted == "address" || wanted == "mpi") {
      opened = wanted == "mpi" ? open_mpi(nullptr) : from_address(settings, ending);
    } else {
      auto launcher = wanted == "pmix" ? connect_pmix(ending) : wanted == "pmi1" ? connect_pmi1() : connect_pmi2();
      opened = bootstrap_over(std::move(launcher), settings.interface);
    }
    if (const std::string sign = sign_of_many(); opened->size() == 1 && wanted != "address" && !sign.empty())
      throw Error("it finds no other process, but this is one of many (", sign, ')');
  });
  if (!problem.empty()) throw Error("KSHMEM_BOOTSTRAP=", wanted, " cannot be had: ", problem);
  return opened;
}

}  // namespace kshmem
