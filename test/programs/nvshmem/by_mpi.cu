// Starts from MPI communicators: the two halves of the job side by side, and then the world.
//   by_mpi [killed | launcher]    the last PE then kills itself or the launcher
#define OMPI_SKIP_MPICXX 1
#include <mpi.h>

#include "../trouble.hpp"
#include "ring.hpp"

namespace {

bool works_on(MPI_Comm communicator) {
  int rank = 0, size = 0;
  MPI_Comm_rank(communicator, &rank);
  MPI_Comm_size(communicator, &size);
  nvshmemx_init_attr_t attr;
  attr.mpi_comm = static_cast<void*>(&communicator);
  return nvshmemx_init_attr(NVSHMEMX_INIT_WITH_MPI_COMM, &attr) == NVSHMEMX_SUCCESS && ring_works(rank, size);
}

void make_trouble(const std::string& deed) {
  test::bypass_launcher();
  nvshmem_barrier_all();
  if (nvshmem_my_pe() == nvshmem_n_pes() - 1) {
    test::trouble_begins();
    kill(deed == "launcher" ? test::launcher() : getpid(), SIGKILL);
    for (;;) pause();
  }
  nvshmem_barrier_all();
}

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm half = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, rank % 2, -rank, &half);
  bool right = works_on(half);
  nvshmem_finalize();
  right = works_on(MPI_COMM_WORLD) && right;
  if (argc > 1) make_trouble(argv[1]);
  MPI_Finalize();  // some programs finalize in this order
  nvshmem_finalize();
  if (right) std::printf("both jobs work\n");
  return right ? 0 : 1;
}
