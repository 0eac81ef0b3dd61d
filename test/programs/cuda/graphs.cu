// Calls on a stream can be captured once and replayed many times.
#include "../harness.hpp"

using namespace test;

namespace {

constexpr size_t kCount = 300000;

cudaGraphExec_t end_capture(cudaStream_t stream) {
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t replay = nullptr;
  EXPECT(cudaStreamEndCapture(stream, &graph) == cudaSuccess && cudaGraphInstantiate(&replay, graph) == cudaSuccess);
  return replay;
}

__global__ void begin_round(int* round, int* source) {
  for (size_t i = threadIdx.x; i < kCount; i += blockDim.x) source[i] = *round + me();
}

__global__ void end_round(int* round, const int* passed, const int* sums, uint64_t* signal, int* line) {
  const int sum = pes() * *round + pes() * (pes() - 1) / 2;
  for (size_t i = threadIdx.x; i < kCount; i += blockDim.x)
    CLAIM(line, passed[i] == *round + previous() && sums[i] == sum);
  CLAIM(line, sums[kCount] == sum);
  __syncthreads();
  if (threadIdx.x != 0) return;
  ++*round;
  *signal = 0;
}

TEST(a_captured_graph_is_right_on_every_replay) {
  const Array<int> round(1), source(kCount), passed(kCount), sums(kCount + 1);
  const Array<uint64_t> signal(1);
  const Verdict verdict(kBlock);
  cudaStream_t stream = shmemx::create_stream();
  EXPECT(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal) == cudaSuccess);
  begin_round<<<1, 256, 0, stream>>>(round.data(), source.data());
  shmemx_int_sum_reduce_on_stream(SHMEM_TEAM_WORLD, sums.data(), source.data(), kCount, stream);
  shmemx_int_sum_reduce_on_stream(SHMEM_TEAM_WORLD, sums + kCount, source.data(), 1, stream);
  shmemx_int_put_signal_on_stream(passed.data(), source.data(), kCount, signal.data(), 1, SHMEM_SIGNAL_SET, next(),
                                  stream);
  shmemx_signal_wait_until_on_stream(signal.data(), SHMEM_CMP_EQ, 1, stream);
  end_round<<<1, 256, 0, stream>>>(round.data(), passed.data(), sums.data(), signal.data(), verdict.line());
  shmemx_quiet_on_stream(stream);
  shmemx_barrier_all_on_stream(stream);
  cudaGraphExec_t replay = end_capture(stream);

  for (int i = 0; i < 50; ++i) {
    EXPECT(cudaGraphLaunch(replay, stream) == cudaSuccess);
    if (i % 7 == 0) shmemx_barrier_all_on_stream(stream);
  }
  shmemx::synchronize(stream);
  EXPECT_CLAIMS(verdict);
  EXPECT(round.read()[0] == 50);
}

__global__ void check_passed(int* round, const int* passed, int* line) {
  for (size_t i = threadIdx.x; i < kCount; i += blockDim.x) CLAIM(line, passed[i] == *round + previous());
  __syncthreads();
  if (threadIdx.x == 0) ++*round;
}

TEST(a_captured_graph_fires_a_plan_anew_on_every_replay) {
  const Array<int> round(1), source(kCount), passed(kCount);
  const Verdict verdict(kBlock);
  shmemx_plan_t plan = shmemx_plan_create();
  shmemx_plan_int_put(plan, passed.data(), source.data(), kCount, next());
  shmemx_plan_commit(plan);
  cudaStream_t stream = shmemx::create_stream();
  EXPECT(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal) == cudaSuccess);
  begin_round<<<1, 256, 0, stream>>>(round.data(), source.data());
  shmemx_plan_fire_on_stream(plan, stream);
  shmemx_plan_wait_on_stream(plan, SHMEMX_ALL_ROUNDS, stream);
  shmemx_barrier_all_on_stream(stream);
  check_passed<<<1, 256, 0, stream>>>(round.data(), passed.data(), verdict.line());
  shmemx_barrier_all_on_stream(stream);
  cudaGraphExec_t replay = end_capture(stream);
  for (int i = 0; i < 200; ++i) EXPECT(cudaGraphLaunch(replay, stream) == cudaSuccess);
  shmemx::synchronize(stream);
  EXPECT_CLAIMS(verdict);
  EXPECT(shmemx_plan_test(plan, 200) == 1 && shmemx_plan_test(plan, 201) == 0);
  shmemx_plan_destroy(plan);
}

}  // namespace

int main(int argc, char** argv) { return run(argc, argv); }
