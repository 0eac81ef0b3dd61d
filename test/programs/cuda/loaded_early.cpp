// A program whose only kernel comes from NVRTC, and is handed to the library before the first allocation.
#include <nvshmem_host.h>
#include <unistd.h>

#include "nvrtc.hpp"

int main() {
  nvshmem_init();
  CUcontext context = nullptr;
  CU(cuInit(0));
  CU(cuDevicePrimaryCtxRetain(&context, 0));
  CU(cuCtxSetCurrent(context));
  const std::string code = compile_to_cubin(R"(
    #include <nvshmem.h>
    extern "C" __global__ void pass_on(int* data, int round) {
      data[0] = round;
      nvshmemx_int_put_block(data + 1024, data, 1024, (nvshmem_my_pe() + 1) % nvshmem_n_pes());
      nvshmem_quiet();
    })");
  CUmodule module = nullptr;
  CUfunction kernel = nullptr;
  CU(cuModuleLoadData(&module, code.data()));
  EXPECT(nvshmemx_cumodule_init(module) == NVSHMEMX_SUCCESS);
  CU(cuModuleGetFunction(&kernel, module, "pass_on"));
  auto* data = static_cast<int*>(nvshmem_calloc(2048, sizeof(int)));
  for (int round = 1, seen = 0; round <= 20; ++round) {
    void* arguments[] = {static_cast<void*>(&data), &round};
    CU(cuLaunchKernel(kernel, 1, 1, 1, 32, 1, 1, 0, nullptr, arguments, nullptr));
    CU(cuCtxSynchronize());
    nvshmem_barrier_all();
    CU(cuMemcpyDtoH(&seen, reinterpret_cast<CUdeviceptr>(data + 1024), sizeof(seen)));
    EXPECT(seen == round);
    usleep(10000);  // for the call to be armed
    nvshmem_barrier_all();
  }
  puts("the data is right");
  nvshmem_finalize();
}
