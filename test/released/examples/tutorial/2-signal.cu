// A block sends an array to the next PE, and waits for the one that it is sent.
#include <shmemx.h>

#include <cstdio>

constexpr int kCount = 1000;

struct Mail {
  int sent[kCount], received[kCount], sum;
  uint64_t arrived;
};

__global__ void pass_on(Mail* mail) {
  const int me = shmem_my_pe(), next = (me + 1) % shmem_n_pes();
  for (unsigned i = threadIdx.x; i < kCount; i += blockDim.x) mail->sent[i] = me;
  shmemx_int_put_signal_block(mail->received, mail->sent, kCount, &mail->arrived, 1, SHMEM_SIGNAL_SET, next);

  if (threadIdx.x == 0) shmem_signal_wait_until(&mail->arrived, SHMEM_CMP_EQ, 1);
  __syncthreads();
  for (unsigned i = threadIdx.x; i < kCount; i += blockDim.x) atomicAdd(&mail->sum, mail->received[i]);
}

int main() {
  shmem_init();
  auto* mail = static_cast<Mail*>(shmemx_calloc_gpu(1, sizeof(Mail)));
  shmemx::launch(pass_on, 1, 128, nullptr, mail);

  int sum = 0;
  shmemx::copy(&sum, &mail->sum, sizeof(sum));
  std::printf("PE %d has received a sum of %d\n", shmem_my_pe(), sum);
  shmem_finalize();
  return 0;
}
