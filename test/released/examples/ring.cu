// Passes an array round a ring of PEs from inside one kernel. Each PE changes it on the way, so order matters.
#include "common.hpp"

namespace {

__host__ __device__ unsigned stamp(unsigned value, int pe) { return value * 31 + static_cast<unsigned>(pe) + 1; }

__global__ void pass_on(unsigned* array, size_t count, uint64_t* arrivals, int laps) {
  const int me = shmem_my_pe(), next = (me + 1) % shmem_n_pes();
  for (int lap = 0; lap < laps; ++lap) {
    // PE 0 starts with the array in hand.
    if (threadIdx.x == 0) shmem_signal_wait_until(arrivals, SHMEM_CMP_GE, me == 0 ? lap : lap + 1);
    __syncthreads();
    unsigned* outgoing = array + count;
    for (size_t i = threadIdx.x; i < count; i += blockDim.x) outgoing[i] = stamp(array[i], me);
    shmemx_uint_put_signal_block(array, outgoing, count, arrivals, 1, SHMEM_SIGNAL_ADD, next);
  }
  if (threadIdx.x == 0 && me == 0) shmem_signal_wait_until(arrivals, SHMEM_CMP_GE, laps);
}

}  // namespace

int main(int argc, char** argv) {
  shmem_init();
  const char* usage = "ring [ELEMENTS [LAPS]]";
  const auto count = static_cast<size_t>(number(argc, argv, 1, 1024, 1, 1L << 32, usage));
  const auto laps = static_cast<int>(number(argc, argv, 2, 100, 1, 1L << 30, usage));
  const int me = shmem_my_pe(), pes = shmem_n_pes();

  auto* array = symmetric<unsigned>(2 * count);
  auto* arrivals = symmetric<uint64_t>(1);
  std::vector<unsigned> reference(count);
  for (size_t i = 0; i < count; ++i) reference[i] = static_cast<unsigned>(scrambled(i));
  if (me == 0) shmemx::copy(array, reference.data(), count * sizeof(unsigned));

  const double time = seconds([&] { shmemx::launch(pass_on, 1, 256, nullptr, array, count, arrivals, laps); });

  // One PE does all the hops up to the last that reached this one.
  const long hops = me == 0 ? long{laps} * pes : (laps - 1L) * pes + me;
  for (long hop = 0; hop < hops; ++hop) {
    for (unsigned& value : reference) value = stamp(value, static_cast<int>(hop % pes));
  }
  const long wrong = differences(download(array, count), reference);
  if (me == 0)
    std::printf("ring: %zu elements, %d PEs, %.2f us a hop; %s\n", count, pes, time * 1e6 / laps / pes, verdict(wrong));
  shmem_finalize();
  return wrong == 0 ? 0 : 1;
}
