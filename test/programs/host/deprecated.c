/* A program as they were written before OpenSHMEM 1.2: active sets, the old names, and no finalize. */
#include <mpp/shmem.h>

#include "harness.h"

enum { kCount = 3000, kMostPes = 16 };
static long sync_words[_SHMEM_REDUCE_SYNC_SIZE], work[kCount];
static long dest[kCount * kMostPes], source[kCount * kMostPes];

static long value(int pe, int i) { return pe * 1000003L + i; }

static void prepare(void) {
  shmem_barrier_all();
  for (int i = 0; i < _SHMEM_REDUCE_SYNC_SIZE; ++i) EXPECT(sync_words[i] == _SHMEM_SYNC_VALUE);
  for (int i = 0; i < kCount * kMostPes; ++i) source[i] = value(ME, i), dest[i] = -1;
  shmem_barrier_all();
}

static void on_set(int start, int log_stride) {
  const int stride = 1 << log_stride, size = (PES - start + stride - 1) / stride;
  const int rank = ME >= start && (ME - start) % stride == 0 ? (ME - start) / stride : -1;
#define SET start, log_stride, size
#define STEP(call, count, expected) \
  prepare();                        \
  if (rank >= 0) call;              \
  for (int i = 0; rank >= 0 && i < (count); ++i) EXPECT(dest[i] == (expected))

  const int last = start + (size - 1) * stride;
  STEP(shmem_broadcast64(dest, source, kCount, size - 1, SET, sync_words), kCount, ME == last ? -1 : value(last, i));
  STEP(shmem_fcollect32(dest, source, 4, SET, sync_words), 2 * size, value(start + i / 2 * stride, i % 2));
  STEP(shmem_collect64(dest, source, rank == 0 ? 0 : 1, SET, sync_words), size - 1, value(start + (i + 1) * stride, 0));
  STEP(shmem_alltoall64(dest, source, 2, SET, sync_words), 2 * size, value(start + i / 2 * stride, 2 * rank + i % 2));
  STEP(shmem_alltoalls64(dest, source, 1, 2, 1, SET, sync_words), size, value(start + i * stride, 2 * rank));
  STEP(shmem_long_max_to_all(dest, source, kCount, SET, work, sync_words), kCount, value(last, i));
  STEP(shmem_long_sum_to_all(dest, source, 1, SET, work, sync_words), 1, (value(start, 0) + value(last, 0)) * size / 2);
  prepare();
  for (int round = 0; rank >= 0 && round < 20; ++round) {
    shmem_long_p(dest, round, start + (rank + 1) % size * stride);
    shmem_barrier(SET, sync_words);
    EXPECT(dest[0] == round);
    shmem_sync(SET, sync_words);
  }
}

TEST(collectives_run_on_active_sets) {
  on_set(0, 0);
  if (PES > 1) on_set(1, 1);
}

TEST(the_old_names_still_work) {
  long* word = shrealloc(shmalloc(8), 16);
  EXPECT(_my_pe() == ME && _num_pes() == PES);
  word[0] = word[1] = 0;
  shmem_barrier_all();
  shmem_set(word, 5, NEXT);
  shmem_fence();
  shmem_long_add(word, 2, NEXT);
  shmem_inc(word, NEXT);
  shmem_quiet();
  EXPECT(shmem_fadd(word, 1, NEXT) == 8 && shmem_finc(word, NEXT) == 9 && shmem_cswap(word, 10, 3, NEXT) == 10);
  EXPECT(shmem_swap(word, 4, NEXT) == 3 && shmem_fetch(word, NEXT) == 4);
  shmem_long_p(word + 1, 1, NEXT);
  shmem_wait(word + 1, 0);
  (shmem_wait_until)(word, _SHMEM_CMP_EQ, 4);
  EXPECT(shmem_fadd((size_t*)word + 1, 0, NEXT) == 1 && shmem_uint_fetch((unsigned*)word, NEXT) == 4);
  shfree(word);
  shfree(shmemalign(64, 8));
}

int main(int argc, char** argv) {
  start_pes(0);
  EXPECT(PES <= kMostPes);
  test_run_cases(argc, argv);
  return 0;
}
