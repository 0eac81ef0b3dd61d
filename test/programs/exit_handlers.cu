// A job with a GPU, whose static objects make calls when they are destroyed.
//   exit_handlers [finalize]
#include "harness.hpp"

using namespace test;

namespace {

const long kSteps[2] = {3, 4};

__global__ void pass_on(long* word, const long* constant) {
  shmem_long_p(word, shmem_long_g(constant, next()), next());
}

// It is constructed before init.
struct Session {
  long *on_gpu = nullptr, *on_host = nullptr;
  bool finalizes = false;

  ~Session() {
    shmem_long_atomic_add(on_host, 1, 0);
    shmem_barrier_all();
    EXPECT(me() != 0 || *on_host == pes());
    shmem_free(on_gpu);
    shmem_free(on_host);
    if (me() == 0) std::printf("the destructor has made its calls\n");
    if (finalizes) shmem_finalize();
  }
} session;

}  // namespace

int main(int argc, char** /*argv*/) {
  shmem_init();
  session.finalizes = argc > 1;
  session.on_gpu = static_cast<long*>(shmemx_calloc_gpu(1, sizeof(long)));
  session.on_host = static_cast<long*>(shmem_calloc(1, sizeof(long)));
  shmemx::launch(pass_on, 1, 1, nullptr, session.on_gpu, kSteps + 1);
  shmem_long_wait_until(session.on_gpu, SHMEM_CMP_EQ, 4);
  shmem_barrier_all();
  shmemx::launch(pass_on, 1, 1, nullptr, session.on_gpu, kSteps + 0);  // it may still run when main returns
  return 0;
}
