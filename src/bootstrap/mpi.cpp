// The bootstrap over an MPI communicator. It is a plug-in, so that the library links no MPI.
#define OMPI_SKIP_MPICXX 1
#define MPICH_SKIP_MPICXX 1
#include <mpi.h>

#include <numeric>
#include <thread>

#include "bootstrap.hpp"
#include "src/support/error.hpp"
#include "src/support/signals.hpp"

namespace kshmem {
namespace {

void check(int status, const char* call) {
  if (status == MPI_SUCCESS) return;
  char reason[MPI_MAX_ERROR_STRING] = {};
  int length = 0;
  MPI_Error_string(status, reason, &length);
  throw Error(call, " failed: ", reason);
}

bool ask(int (*question)(int*)) {
  int answer = 0;
  question(&answer);
  return answer != 0;
}

// Open MPI's handles mean nothing to MPICH and its kin, and the other way round. This call takes none.
void require_same_family() {
  std::string version(1 << 14, '\0');  // longer than either family's limit
  int length = 0;
  MPI_Get_library_version(version.data(), &length);
#ifdef OPEN_MPI
  constexpr bool kBuiltForOpenMpi = true;
#else
  constexpr bool kBuiltForOpenMpi = false;
#endif
  if ((version.find("Open MPI") != std::string::npos) == kBuiltForOpenMpi) return;
  throw Error("kshmem was built for another MPI than the program's, which is ",
              version.substr(0, version.find_first_of(std::string(",\n\0", 3))),
              "; configure it with --with-mpi, or start from a unique id");
}

class Mpi final : public Bootstrap {
 public:
  explicit Mpi(const MPI_Comm* given) {
    require_same_family();
    if (ask(MPI_Finalized) || (given != nullptr && !ask(MPI_Initialized))) {
      throw Error("MPI is not running; call MPI_Init first, and MPI_Finalize last");
    }
    if (!ask(MPI_Initialized)) {
      const SignalsBlocked blocked;  // for the threads that MPI starts
      check(MPI_Init(nullptr, nullptr), "MPI_Init");
      started_here_ = true;
    }
    if (given != nullptr && *given == MPI_COMM_NULL) throw Error("the communicator is MPI_COMM_NULL");
    check(MPI_Comm_dup(given != nullptr ? *given : MPI_COMM_WORLD, &communicator_), "MPI_Comm_dup");
    MPI_Comm_rank(communicator_, &rank_);
    MPI_Comm_size(communicator_, &size_);
  }

  ~Mpi() override {
    if (ask(MPI_Finalized)) return;
    MPI_Comm_free(&communicator_);
    if (started_here_) MPI_Finalize();
  }

  const char* name() const override { return "MPI"; }
  int rank() const override { return rank_; }
  int size() const override { return size_; }

  std::vector<std::string> gather(const std::string& mine) override {
    if (ask(MPI_Finalized)) throw Error("MPI has been finalized, and the job was started from it");
    const auto count = static_cast<std::size_t>(size_);
    const auto length = static_cast<int>(mine.size());
    std::vector<int> lengths(count), offsets(count);
    check(MPI_Allgather(&length, 1, MPI_INT, lengths.data(), 1, MPI_INT, communicator_), "MPI_Allgather");
    std::exclusive_scan(lengths.begin(), lengths.end(), offsets.begin(), 0);
    std::string bytes(static_cast<std::size_t>(offsets.back()) + lengths.back(), '\0');
    check(MPI_Allgatherv(mine.data(), length, MPI_BYTE, bytes.data(), lengths.data(), offsets.data(), MPI_BYTE,
                         communicator_),
          "MPI_Allgatherv");
    std::vector<std::string> all(count);
    for (std::size_t pe = 0; pe < count; ++pe) all[pe] = bytes.substr(offsets[pe], lengths[pe]);
    return all;
  }

  // After MPI_Finalize, the only barriers left are those that keep connections open for the others' last messages.
  void synchronize() override {
    if (ask(MPI_Finalized)) return std::this_thread::sleep_for(std::chrono::milliseconds(200));
    check(MPI_Barrier(communicator_), "MPI_Barrier");
  }

  // Another thread may not use MPI. The launcher ends the job all the same when this process exits.
  void abort(int status) noexcept override {
    if (std::this_thread::get_id() == thread_ && !ask(MPI_Finalized)) MPI_Abort(communicator_, status);
  }

 private:
  MPI_Comm communicator_ = MPI_COMM_NULL;
  int rank_ = 0, size_ = 0;
  bool started_here_ = false;
  std::thread::id thread_ = std::this_thread::get_id();
};

}  // namespace
}  // namespace kshmem

kshmem::Bootstrap* kshmem_open_mpi(const void* communicator) {
  return new kshmem::Mpi(static_cast<const MPI_Comm*>(communicator));
}
