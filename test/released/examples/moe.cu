// One layer of a mixture of experts, step after step. Each PE dispatches every token to two experts, which may be on
// any PE, and combines what they send back. It uses NVSHMEM's API alone, so it builds against that library too:
//   nvcc -arch=native -rdc=true -I$NVSHMEM_HOME/include moe.cu -L$NVSHMEM_HOME/lib -lnvshmem_host -lnvshmem_device
#include <nvshmem.h>
#include <nvshmemx.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <vector>

#ifdef __CUDACC__
namespace gpu {
inline void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  std::fprintf(stderr, "moe: %s\n", cudaGetErrorString(status));
  nvshmem_global_exit(1);
}
inline void choose() {
  int devices = 0;
  check(cudaGetDeviceCount(&devices));
  check(cudaSetDevice(nvshmem_team_my_pe(NVSHMEMX_TEAM_NODE) % devices));
}
template <class... Parameters, class... Arguments>
void launch(void (*kernel)(Parameters...), unsigned grid, unsigned block, cudaStream_t stream, Arguments... arguments) {
  kernel<<<grid, block, 0, stream>>>(arguments...);
  check(cudaGetLastError());
}
inline void synchronize() { check(cudaDeviceSynchronize()); }
inline void copy(void* to, const void* from, size_t bytes) { check(cudaMemcpy(to, from, bytes, cudaMemcpyDefault)); }
}  // namespace gpu
#else
#include <shmemx.h>
namespace gpu {
inline void choose() {}
using shmemx::copy;
using shmemx::launch;
using shmemx::synchronize;
}  // namespace gpu
#endif

namespace {

constexpr int kExpertsOnPe = 8, kChoices = 2, kThreads = 256;
constexpr int kParts = 4;  // blocks that share the tokens from one PE to one expert
// What a word of `arrived` gains in a step: one for each token, and the rest with their count.
constexpr uint64_t kWholeStep = uint64_t{1} << 32;

// A queue holds the tokens from one PE to one expert. Both ends number their queues by the other PE and the expert's
// place on its PE, so at the sender a queue's number is the expert's. Whole numbers keep the result exact.
struct Layer {
  int tokens, width, me, pes;
  unsigned *input, *output, *inbox, *returns;
  int *slots, *sent, *received;
  uint64_t *arrived, *returned;

  __host__ __device__ int queues() const { return pes * kExpertsOnPe; }
  __device__ int at_other_end(int queue) const { return me * kExpertsOnPe + queue % kExpertsOnPe; }
  __host__ __device__ size_t row(int queue, int slot) const {
    return (static_cast<size_t>(queue) * tokens + slot) * width;
  }

  // The router's choices differ from each other.
  __host__ __device__ int expert_for(int step, int token, int choice) const {
    const unsigned noise = mixed(mixed(step * pes + me) + token);
    return static_cast<int>((noise + choice * (1 + (noise >> 16) % (queues() - 1))) % queues());
  }
  __host__ __device__ static unsigned mixed(unsigned x) { return (x ^ x >> 15) * 0x2c1b3c6dU >> 4; }
  __host__ __device__ static unsigned scale_of(int expert) { return 2 * expert + 3; }
  __host__ __device__ static unsigned weight_of(int choice) { return 5 + 2 * choice; }
};

// A block for each expert gives its tokens their slots, and tells it how many to expect.
__global__ void route(Layer l, int step) {
  __shared__ int count;
  const int expert = static_cast<int>(blockIdx.x);
  if (threadIdx.x == 0) count = 0;
  __syncthreads();
  for (int pair = static_cast<int>(threadIdx.x); pair < l.tokens * kChoices; pair += kThreads) {
    if (l.expert_for(step, pair / kChoices, pair % kChoices) == expert) l.slots[pair] = atomicAdd(&count, 1);
  }
  __syncthreads();
  if (threadIdx.x != 0) return;
  l.sent[expert] = count;
  const int there = l.at_other_end(expert);
  nvshmem_int_put_signal_nbi(&l.received[there], &l.sent[expert], 1, &l.arrived[there], kWholeStep - count,
                             NVSHMEM_SIGNAL_ADD, expert / kExpertsOnPe);
}

__global__ void dispatch(Layer l, int step) {
  const int pair = static_cast<int>(blockIdx.x), token = pair / kChoices;
  const int expert = l.expert_for(step, token, pair % kChoices), there = l.at_other_end(expert);
  nvshmemx_uint_put_signal_nbi_block(l.inbox + l.row(there, l.slots[pair]), l.input + l.row(0, token), l.width,
                                     &l.arrived[there], 1, NVSHMEM_SIGNAL_ADD, expert / kExpertsOnPe);
}

// Only this one block waits, so the GPU stays free for the PEs that share it.
__global__ void await_all(uint64_t* words, int count, uint64_t value) {
  for (int i = static_cast<int>(threadIdx.x); i < count; i += kThreads)
    nvshmem_signal_wait_until(&words[i], NVSHMEM_CMP_GE, value);
}

__global__ void run_experts(Layer l) {
  const int queue = static_cast<int>(blockIdx.x) / kParts, part = static_cast<int>(blockIdx.x) % kParts;
  const int first = l.received[queue] * part / kParts, expert = l.at_other_end(queue);
  const size_t count = l.row(0, l.received[queue] * (part + 1) / kParts - first);
  unsigned* values = l.inbox + l.row(queue, first);
  for (size_t i = threadIdx.x; i < count; i += kThreads) values[i] *= Layer::scale_of(expert);
  __syncthreads();
  nvshmemx_uint_put_signal_nbi_block(l.returns + l.row(expert, first), values, count, &l.returned[expert], 1,
                                     NVSHMEM_SIGNAL_ADD, queue / kExpertsOnPe);
}

__global__ void combine(Layer l, int step) {
  const int token = static_cast<int>(blockIdx.x);
  for (int choice = 0; choice < kChoices; ++choice) {
    const unsigned* result = l.returns + l.row(l.expert_for(step, token, choice), l.slots[token * kChoices + choice]);
    for (int i = static_cast<int>(threadIdx.x); i < l.width; i += kThreads)
      l.output[l.row(0, token) + i] += Layer::weight_of(choice) * result[i];
  }
}

// No barrier is needed: a PE goes on only when every expert has answered, and so has read what it was sent.
void take_step(const Layer& l, int step) {
  const auto steps = static_cast<uint64_t>(step);
  gpu::launch(route, l.queues(), kThreads, nullptr, l, step);
  gpu::launch(dispatch, l.tokens * kChoices, kThreads, nullptr, l, step);
  gpu::launch(await_all, 1, kThreads, nullptr, l.arrived, l.queues(), steps * kWholeStep);
  gpu::launch(run_experts, l.queues() * kParts, kThreads, nullptr, l);
  gpu::launch(await_all, 1, kThreads, nullptr, l.returned, l.queues(), steps * kParts);
  gpu::launch(combine, l.tokens, kThreads, nullptr, l, step);
}

// Every PE has the same arguments and makes the same allocations, so every PE comes here.
[[noreturn]] void give_up(int status, const char* cause) {
  if (nvshmem_my_pe() == 0) std::fprintf(stderr, "%s\n", cause);
  nvshmem_finalize();
  std::exit(status);
}

int number(int argc, char** argv, int index, int fallback) {
  char* end = nullptr;
  const long value = index < argc ? std::strtol(argv[index], &end, 10) : fallback;
  if (argc > 4 || value < 1 || value > 1 << 20 || (end != nullptr && *end != '\0'))
    give_up(2, "usage: moe [TOKENS [WIDTH [STEPS]]], each a whole number from 1 to 1048576");
  return static_cast<int>(value);
}

template <class T>
void allocate(T*& memory, size_t count) {
  memory = static_cast<T*>(nvshmem_calloc(count, sizeof(T)));
  if (memory == nullptr) give_up(1, "moe: the GPU has too little memory for that size");
}

// Counts, over all PEs, the values that differ from what this PE computes alone.
int differences(const Layer& l, const std::vector<unsigned>& input, int steps) {
  std::vector<unsigned> output(input.size());
  gpu::copy(output.data(), l.output, output.size() * sizeof(unsigned));
  int wrong = 0;
  for (int token = 0; token < l.tokens; ++token) {
    unsigned factor = 0;
    for (int turn = 0; turn < steps * kChoices; ++turn)
      factor += Layer::weight_of(turn % kChoices) *
                Layer::scale_of(l.expert_for(1 + turn / kChoices, token, turn % kChoices));
    for (size_t i = l.row(0, token); i < l.row(0, token + 1); ++i) wrong += output[i] == factor * input[i] ? 0 : 1;
  }
  gpu::copy(l.sent, &wrong, sizeof(wrong));
  nvshmemx_int_sum_reduce_on_stream(NVSHMEM_TEAM_WORLD, l.sent + 1, l.sent, 1, nullptr);
  gpu::copy(&wrong, l.sent + 1, sizeof(wrong));
  return wrong;
}

}  // namespace

int main(int argc, char** argv) {
  nvshmem_init();
  gpu::choose();
  Layer l{};
  l.tokens = number(argc, argv, 1, 256);
  l.width = number(argc, argv, 2, 2048);
  const int steps = number(argc, argv, 3, 200);
  l.me = nvshmem_my_pe();
  l.pes = nvshmem_n_pes();
  for (unsigned** memory : {&l.input, &l.output}) allocate(*memory, l.row(1, 0));
  for (unsigned** memory : {&l.inbox, &l.returns}) allocate(*memory, l.row(l.queues(), 0));
  for (int** memory : {&l.sent, &l.received}) allocate(*memory, l.queues());
  for (uint64_t** memory : {&l.arrived, &l.returned}) allocate(*memory, l.queues());
  allocate(l.slots, static_cast<size_t>(l.tokens) * kChoices);
  std::vector<unsigned> input(l.row(1, 0));
  for (size_t i = 0; i < input.size(); ++i) input[i] = Layer::mixed(static_cast<unsigned>(i * l.pes + l.me) + 1);
  gpu::copy(l.input, input.data(), input.size() * sizeof(unsigned));

  take_step(l, 1);  // which loads the kernels, and is not timed
  gpu::synchronize();
  nvshmem_barrier_all();
  const auto start = std::chrono::steady_clock::now();
  for (int step = 2; step <= steps + 1; ++step) take_step(l, step);
  gpu::synchronize();
  nvshmem_barrier_all();
  const std::chrono::duration<double, std::micro> time = std::chrono::steady_clock::now() - start;

  const int wrong = differences(l, input, steps + 1);
  if (l.me == 0) {
    std::printf("moe: %d PEs with %d tokens of width %d each: %.1f us a step; %s the one-PE run\n", l.pes, l.tokens,
                l.width, time.count() / steps, wrong == 0 ? "matches" : "DIFFERS from");
  }
  nvshmem_finalize();
  return wrong == 0 ? 0 : 1;
}
