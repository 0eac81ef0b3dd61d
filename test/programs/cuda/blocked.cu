// The proxy must deliver to a waiting kernel whatever CUDA call the main thread is blocked in.
#include <chrono>
#include <functional>
#include <thread>

#include "../harness.hpp"

using namespace test;

namespace {

#define CUDA(call) EXPECT((call) == cudaSuccess)

// One of each way into GPU memory: the inbox, a small copy, a large one, and a list of many.
constexpr size_t kCounts[] = {1, 250, 100000}, kPiece = 100, kPieces = 400, kTotal = 100251 + kPiece * kPieces;

// The first block answers with gets, which need the copier at both ends, before the others are let go.
__global__ void __launch_bounds__(1024) wait_for_data(const int* data, int* echo, uint64_t* flags, int* line) {
  if (threadIdx.x == 0) shmem_signal_wait_until(&flags[0], SHMEM_CMP_EQ, 4);
  __syncthreads();
  if (blockIdx.x == 0) {
    for (size_t at = 0; at < kPieces * kPiece; at += kPiece)
      shmemx_int_get_nbi_block(echo + at, data + kTotal + at, kPiece, pes() - 1);
    shmemx_int_get_block(echo + kPieces * kPiece, data + kTotal, kTotal - kPieces * kPiece, pes() - 1);
    shmemx_quiet_block();
    for (size_t i = threadIdx.x; i < kTotal; i += blockDim.x) CLAIM(line, data[i] == 7 && echo[i] == 7);
    if (threadIdx.x == 0) shmem_signal_set(&flags[1], 1, me());
  }
  shmem_signal_wait_until(&flags[1], SHMEM_CMP_EQ, 1);
}

__global__ void empty() {}
__global__ void never_launched_before(int* word) { *word = 0; }

// PE 0 waits. The last PE, which may be the same, sends from a host thread once PE 0 has had time to block.
void deliver_while(bool fill_the_gpu, const std::function<void()>& blocking) {
  const Array<int> data(2 * kTotal), echo(kTotal);
  const Array<uint64_t> flags(2);
  const Verdict verdict(kBlock);
  const std::vector<int> sevens(kTotal, 7);
  shmemx::copy(data + kTotal, sevens.data(), kTotal * sizeof(int));
  empty<<<1, 1>>>();
  const unsigned blocks = fill_the_gpu ? 4 * shmemx::resident_blocks(wait_for_data, 1024) : 1;
  settle();

  if (me() == 0) wait_for_data<<<blocks, 1024>>>(data.data(), echo.data(), flags.data(), verdict.line());
  CUDA(cudaGetLastError());
  std::thread sender([&] {
    if (me() != pes() - 1) return;
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
    size_t at = 0;
    for (const size_t count : kCounts) {
      shmem_int_put_signal(data + at, sevens.data(), count, flags.data(), 1, SHMEM_SIGNAL_ADD, 0);
      at += count;
    }
    for (size_t piece = 0; piece < kPieces; ++piece)
      shmem_int_put_nbi(data + at + piece * 7 % kPieces * kPiece, sevens.data(), kPiece, 0);
    shmem_fence();
    shmem_signal_add(flags.data(), 1, 0);
  });
  if (me() == 0) blocking();
  CUDA(cudaDeviceSynchronize());
  sender.join();
  EXPECT_CLAIMS(verdict);
}

TEST(in_device_synchronize) {
  deliver_while(false, [] {});
}

TEST(in_device_synchronize_with_a_grid_that_fills_the_gpu) {
  deliver_while(true, [] {});
}

__global__ void __launch_bounds__(1024) await_host(uint64_t* flag) { shmem_signal_wait_until(flag, SHMEM_CMP_EQ, 1); }

// The GPU would reduce these arrays, if it had room.
TEST(a_host_reduction_ends_while_a_grid_that_fills_the_gpu_waits_for_it) {
  constexpr size_t kCount = 50000;
  const Array<int> values(kCount);
  const Array<uint64_t> flag(1);
  values.write(std::vector<int>(kCount, 1));
  const unsigned blocks = 4 * shmemx::resident_blocks(await_host, 1024);
  settle();
  await_host<<<blocks, 1024>>>(flag.data());
  std::this_thread::sleep_for(std::chrono::milliseconds(50));
  shmem_int_sum_reduce(SHMEM_TEAM_WORLD, values.data(), values.data(), kCount);
  shmem_signal_set(flag.data(), 1, me());
  settle();
  for (int i = 0; i < 49; ++i) shmem_int_max_reduce(SHMEM_TEAM_WORLD, values.data(), values.data(), kCount);
  EXPECT(values.read() == std::vector<int>(kCount, pes()));
}

TEST(in_a_pageable_copy) {
  const Array<long> word(1);
  long pageable = 0;
  deliver_while(false, [&] { CUDA(cudaMemcpy(&pageable, word.data(), sizeof(long), cudaMemcpyDeviceToHost)); });
}

TEST(in_cuda_free) {
  void* memory = nullptr;
  CUDA(cudaMalloc(&memory, 1 << 24));
  deliver_while(false, [&] { CUDA(cudaFree(memory)); });
}

TEST(in_cuda_free_host) {
  void* memory = nullptr;
  CUDA(cudaMallocHost(&memory, 1 << 24));
  deliver_while(false, [&] { CUDA(cudaFreeHost(memory)); });
}

TEST(in_the_first_launch_of_a_kernel) {
  const Array<int> word(1);
  deliver_while(false, [&] { never_launched_before<<<1, 1>>>(word.data()); });
}

TEST(behind_5000_queued_launches) {
  deliver_while(false, [] {
    for (int i = 0; i < 5000; ++i) empty<<<1, 1>>>();
  });
}

TEST(behind_40_blocked_streams) {
  const Array<long> word(1);
  std::vector<cudaStream_t> streams(40);
  void* pinned = nullptr;
  CUDA(cudaMallocHost(&pinned, sizeof(long)));
  for (cudaStream_t& stream : streams) CUDA(cudaStreamCreate(&stream));
  deliver_while(false, [&] {
    for (cudaStream_t stream : streams) {
      empty<<<1, 1, 0, stream>>>();
      CUDA(cudaMemcpyAsync(word.data(), pinned, sizeof(long), cudaMemcpyHostToDevice, stream));
    }
  });
  for (cudaStream_t stream : streams) CUDA(cudaStreamDestroy(stream));
  CUDA(cudaFreeHost(pinned));
}

}  // namespace

int main(int argc, char** argv) { return run(argc, argv); }
