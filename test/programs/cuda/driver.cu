// What NVSHMEM programs do through CUDA's driver: load kernels from NVRTC, and make their own memory symmetric.
#include <nvshmem.h>

#include "../harness.hpp"
#include "nvrtc.hpp"

using namespace test;

namespace {

std::string compile_at_run_time() {
  constexpr const char* kSource = R"(
    #include <nvshmem.h>
    #include <shmemx.h>
    extern "C" __global__ void sum_and_pass(int* data) {
      data[0] = nvshmem_my_pe() + 1;
      nvshmemx_int_sum_reduce_block(NVSHMEM_TEAM_WORLD, data + 1, data, 1);
      shmemx_int_put_block(data + 2, data, 2, (nvshmem_my_pe() + 1) % nvshmem_n_pes());
    })";
  return compile_to_cubin(kSource);
}

void check_kernel(CUfunction kernel) {
  const Array<int> data(4 << 20);  // the heap grows after the state has been written
  int* last = data + ((4 << 20) - 4);
  void* arguments[] = {static_cast<void*>(&last)};
  CU(cuLaunchKernel(kernel, 1, 1, 1, 64, 1, 1, 0, nullptr, arguments, nullptr));
  settle();
  EXPECT(nvshmem_int_g(last + 2, me()) == previous() + 1 && nvshmem_int_g(last + 3, me()) == pes() * (pes() + 1) / 2);
}

TEST(kernels_from_nvrtc_run_as_a_module_and_as_a_library) {
  const std::string code = compile_at_run_time();
  CUmodule module = nullptr;
  CUfunction function = nullptr;
  CU(cuModuleLoadData(&module, code.data()));
  EXPECT(nvshmemx_cumodule_init(module) == NVSHMEMX_SUCCESS);
  CU(cuModuleGetFunction(&function, module, "sum_and_pass"));
  check_kernel(function);
  EXPECT(nvshmemx_cumodule_finalize(module) == NVSHMEMX_SUCCESS);
  CU(cuModuleUnload(module));

  CUlibrary library = nullptr;
  CUkernel kernel = nullptr;
  CU(cuLibraryLoadData(&library, code.data(), nullptr, nullptr, 0, nullptr, nullptr, 0));
  EXPECT(nvshmemx_culibrary_init(library) == NVSHMEMX_SUCCESS);
  CU(cuLibraryGetKernel(&kernel, library, "sum_and_pass"));
  check_kernel(reinterpret_cast<CUfunction>(kernel));
  EXPECT(nvshmemx_culibrary_finalize(library) == NVSHMEMX_SUCCESS);
  CU(cuLibraryUnload(library));
}

// The first has the state as the first release named it, and the second has today's name with another version.
TEST(kernels_of_other_headers_are_refused) {
  for (const char* source : {
           R"(struct State { long words[24]; };
              template <int> __constant__ State kshmem_state;
              extern "C" __global__ void read(long* to) { *to = kshmem_state<0>.words[*to]; })",
           R"(__constant__ unsigned kshmem_device_state[64] = {0x80000001};
              extern "C" __global__ void read(long* to) { *to = kshmem_device_state[*to]; })"}) {
    CUmodule module = nullptr;
    CU(cuModuleLoadData(&module, compile_to_cubin(source).data()));
    EXPECT(nvshmemx_cumodule_init(module) == NVSHMEMX_ERROR_INVALID_VALUE);
    CU(cuModuleUnload(module));
  }
}

int* make_own_memory(size_t bytes) {
  CUmemAllocationProp properties{};
  properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  properties.requestedHandleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
  CU(cuCtxGetDevice(&properties.location.id));
  const CUmemAccessDesc access{properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  CUmemGenericAllocationHandle handle = 0;
  CUdeviceptr address = 0;
  CU(cuMemCreate(&handle, bytes, &properties, 0));
  CU(cuMemAddressReserve(&address, bytes, 0, 0, 0));
  CU(cuMemMap(address, bytes, 0, handle, 0));
  CU(cuMemSetAccess(address, bytes, &access, 1));
  return reinterpret_cast<int*>(address);
}

__global__ void await_host(const volatile int* word) {
  while (*word == 0) {
  }
}

// Another program on the GPU can delay a memset now and then.
TEST(an_allocation_lets_a_memset_end_but_waits_for_no_long_kernel) {
  void* cleared = nvshmem_malloc(64);
  int ended = 0;
  for (int turn = 0; turn < 50; ++turn) {
    cudaMemset(cleared, 0, 64);
    void* next = nvshmem_malloc(64);
    ended += cudaStreamQuery(nullptr) == cudaSuccess ? 1 : 0;
    nvshmem_free(next);
  }
  EXPECT(ended >= 40);

  int* word = nullptr;
  EXPECT(cudaMallocHost(&word, sizeof(int)) == cudaSuccess);
  *word = 0;
  await_host<<<1, 1>>>(word);
  void* block = nvshmem_align(64, 64);
  EXPECT(cudaStreamQuery(nullptr) == cudaErrorNotReady);
  *word = 1;
  EXPECT(cudaDeviceSynchronize() == cudaSuccess && cudaFreeHost(word) == cudaSuccess);
  nvshmem_free(block);
  nvshmem_free(cleared);
}

TEST(a_host_reduction_does_not_spoil_the_capture_of_a_graph) {
  const Array<int> values(50000);
  values.write(std::vector<int>(50000, 1));
  const shmemx::Stream stream = shmemx::create_stream();
  settle();
  EXPECT(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal) == cudaSuccess);
  nvshmem_int_sum_reduce(NVSHMEM_TEAM_WORLD, values.data(), values.data(), 50000);
  cudaGraph_t graph = nullptr;
  EXPECT(cudaStreamEndCapture(stream, &graph) == cudaSuccess && cudaGraphDestroy(graph) == cudaSuccess);
  EXPECT(values.read() == std::vector<int>(50000, pes()));
  shmemx::destroy_stream(stream);
}

TEST(the_programs_own_memory_can_be_made_symmetric) {
  constexpr size_t kBytes = 4 << 20, kLast = kBytes / sizeof(int) - 1;
  void* first_place = nullptr;
  for (int turn = 1; turn <= 2; ++turn) {
    int* own = make_own_memory(kBytes);
    auto* symmetric = static_cast<int*>(nvshmemx_buffer_register_symmetric(own, kBytes, 0));
    if (symmetric == nullptr) return EXPECT(false && "it is registered");
    EXPECT(turn == 1 || symmetric == first_place);
    first_place = symmetric;
    const Array<char> later(size_t{100} * turn << 20);
    EXPECT(later + (size_t{100} * turn << 20) <= first_place ||
           later.data() >= static_cast<char*>(first_place) + kBytes);
    nvshmemx_int_p_on_stream(symmetric + kLast, 10 * turn + me(), next(), nullptr);
    settle();
    int seen = 0;
    shmemx::copy(&seen, own + kLast, sizeof(seen));
    EXPECT(seen == 10 * turn + previous());
    EXPECT(nvshmemx_buffer_unregister_symmetric(symmetric, kBytes / 2) != NVSHMEMX_SUCCESS);
    EXPECT(nvshmemx_buffer_unregister_symmetric(symmetric, kBytes) == NVSHMEMX_SUCCESS);
  }
  void* second_half = static_cast<char*>(first_place) + kBytes / 2;
  EXPECT(nvshmemx_buffer_register_symmetric_at_preferred_address(make_own_memory(kBytes / 2), kBytes / 2, second_half,
                                                                 0) == second_half);
  void* plain = shmemx::malloc_private(kBytes);
  EXPECT(nvshmemx_buffer_register_symmetric(me() == 0 ? plain : make_own_memory(kBytes), kBytes, 0) == nullptr);
}

}  // namespace

int main(int argc, char** argv) { return run(argc, argv); }
