// A GPU that refuses a second context, as one in exclusive-process mode does. This program stands in for the driver's
// call that makes one, and leaves the card's mode alone.
#include <cuda.h>

#include "../harness.hpp"

using namespace test;

#if CUDA_VERSION >= 13000
CUresult cuCtxCreate(CUcontext* /*pctx*/, CUctxCreateParams* /*ctxCreateParams*/, unsigned /*flags*/,
                     CUdevice /*dev*/) {
#else
CUresult cuCtxCreate(CUcontext* /*pctx*/, unsigned /*flags*/, CUdevice /*dev*/) {
#endif
  return CUDA_ERROR_DEVICE_UNAVAILABLE;
}

namespace {

constexpr size_t kPiece = 500, kPieces = 64;

__global__ void swap_pieces(int* dest, const int* source, uint64_t* arrived) {
  for (size_t piece = 0; piece < kPieces; ++piece) {
    shmemx_int_put_signal_nbi_block(dest + piece * kPiece, source + piece * kPiece, kPiece, arrived, 1,
                                    SHMEM_SIGNAL_ADD, next());
  }
  if (threadIdx.x == 0) shmem_signal_wait_until(arrived, SHMEM_CMP_EQ, kPieces);
}

TEST(a_waiting_kernel_still_gets_its_data) {
  const Array<int> dest(kPieces * kPiece), source(kPieces * kPiece);
  const Array<uint64_t> arrived(1);
  source.write(std::vector<int>(kPieces * kPiece, me() + 1));
  settle();
  shmemx::launch(swap_pieces, 1, 64, nullptr, dest.data(), source.data(), arrived.data());
  settle();
  EXPECT(dest.read() == std::vector<int>(kPieces * kPiece, previous() + 1));
}

}  // namespace

int main(int argc, char** argv) { return run(argc, argv); }
