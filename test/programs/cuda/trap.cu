// A served kernel that faults. PE 0 serves, and PE 1 prints the statuses that it gets.
#include <shmemx.h>

#include <cstdio>

__global__ void fault() { __trap(); }

static int launch_fault(const shmemx_call_request_t* request) {
  fault<<<1, 1, 0, static_cast<cudaStream_t>(request->stream)>>>();
  return SHMEMX_CALL_OK;
}

int main() {
  shmem_init();
  if (shmem_my_pe() == 0) shmemx_call_register_launch("fault", launch_fault, nullptr, 0, 0);
  shmemx_call_init();
  if (shmem_my_pe() == 1) {
    shmemx_call_t call;
    shmemx_call_bind(&call, "fault", nullptr, 0, nullptr, 0, 0, 0);
    for (const char* turn : {"first", "second"}) {
      shmemx_call_invoke(call);
      std::fprintf(stderr, "%s call: %s\n", turn, shmemx_call_status_text(shmemx_call_wait(call)));
    }
  }
  shmem_finalize();
}
