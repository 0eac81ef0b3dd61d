// How PEs find each other and agree, before and beside any faster way of talking.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "src/diagnostics/settings.hpp"

namespace kshmem {

class Bootstrap {
 public:
  Bootstrap() = default;
  Bootstrap(const Bootstrap&) = delete;
  Bootstrap& operator=(const Bootstrap&) = delete;
  virtual ~Bootstrap() = default;

  virtual const char* name() const = 0;
  virtual int rank() const = 0;
  virtual int size() const = 0;
  // A launcher and MPI can be joined only once, so those bootstraps are kept for the next init.
  virtual bool outlasts_finalize() const { return true; }
  // The allgathers and barriers so far, and the fences that the launcher has had to serve.
  unsigned rounds() const { return rounds_; }
  virtual unsigned launcher_rounds() const { return 0; }

  // Collective. Returns every PE's bytes, by rank.
  std::vector<std::string> allgather(const std::string& mine);
  void barrier();
  // Asks for every PE to be ended. It may return.
  virtual void abort(int status) noexcept = 0;

  // Collective. Returns the first PE's problem that is not empty, so that all take the same turn.
  std::string first_problem(const std::string& mine);
  // Collective. Whether it holds on any PE, and on all.
  bool any(bool mine) { return !first_problem(mine ? "yes" : "").empty(); }
  bool all(bool mine) { return !any(!mine); }
  // Collective. Throws on every PE if the step has on any.
  void together(const std::function<void()>& step);

 private:
  virtual std::vector<std::string> gather(const std::string& mine) = 0;
  virtual void synchronize() = 0;

  unsigned rounds_ = 0;
};

// Called from another thread when this process must end with the job. The cause is empty if another PE has given it.
using Ending = std::function<void(const std::string& cause, int status)>;

// Collective. The way that KSHMEM_BOOTSTRAP names, or that the launcher offers. With no launcher, a job of one PE.
std::unique_ptr<Bootstrap> start_bootstrap(const Settings& settings, const Ending& ending);

// Each of these is collective. The first takes what the plug-in's entry point does.
std::unique_ptr<Bootstrap> open_mpi(const void* communicator);
std::unique_ptr<Bootstrap> join_by_address(int rank, int size, const Settings& settings, Ending ending);
struct UniqueId;
std::unique_ptr<Bootstrap> join_by_id(const UniqueId& id, int rank, int size, Ending ending);

}  // namespace kshmem

// The entry point of the MPI plug-in. It takes a pointer to a communicator, or null for the world, and then starts MPI
// if the program has not. The caller owns the result.
extern "C" __attribute__((visibility("default"))) kshmem::Bootstrap* kshmem_open_mpi(const void* communicator);
