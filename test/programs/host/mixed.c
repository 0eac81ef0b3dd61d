/* A job of two executables that are built from this file: PE 0 runs one, and the others the other. They may be for
 * different architectures. With an argument, the last PE makes that mistake. */
#include <shmemx.h>
#include <sys/utsname.h>

#include "harness.h"

enum { kCount = 50001 };

#ifdef SECOND
long padding[1000] = {1};
#endif
long variable;

static void* (*const allocators[])(size_t, size_t) = {shmem_calloc, shmemx_calloc_gpu};

static int64_t pattern(int pe, size_t index) { return (int64_t)(0x0102030405060708 * (uint64_t)(pe + 1) + index); }

/* The GPU heap is read through the library, as it is not host memory on every PE. */
TEST(puts_and_gets_arrive_in_both_heaps) {
  static int64_t values[kCount];
  for (size_t heap = 0; heap < 2; ++heap) {
    int64_t* words = allocators[heap](kCount + 1, sizeof(int64_t));
    uint64_t* signal = (uint64_t*)&words[kCount];
    for (size_t i = 0; i < kCount; ++i) values[i] = pattern(ME, i);
    shmem_put_signal(words, values, kCount, signal, 1, SHMEM_SIGNAL_ADD, NEXT);
    shmem_signal_wait_until(signal, SHMEM_CMP_EQ, 1);
    shmem_get(values, words, kCount, ME);
    for (size_t i = 0; i < kCount; ++i) EXPECT(values[i] == pattern(PREVIOUS, i));
    shmem_barrier_all();
    shmem_get(values, words, kCount, NEXT);
    for (size_t i = 0; i < kCount; ++i) EXPECT(values[i] == pattern(ME, i));
    shmem_free(words);
  }
}

TEST(atomics_from_every_pe_add_up) {
  for (size_t heap = 0; heap < 2; ++heap) {
    int64_t* wide = allocators[heap](2, sizeof(int64_t));
    int32_t* narrow = (int32_t*)&wide[1];
    for (int turn = 0; turn < 50; ++turn) {
      for (int pe = 0; pe < PES; ++pe) {
        EXPECT(shmem_atomic_fetch_add(wide, (int64_t)1 << 33, pe) % ((int64_t)1 << 33) == 0);
        shmem_atomic_add(narrow, -3, pe);
      }
    }
    shmem_barrier_all();
    EXPECT(shmem_atomic_fetch(wide, NEXT) == ((int64_t)50 << 33) * PES);
    EXPECT(shmem_atomic_compare_swap(narrow, -150 * PES, 7, NEXT) == -150 * PES && shmem_g(narrow, NEXT) == 7);
    shmem_free(wide);
  }
}

TEST(reductions_give_every_pe_the_sum) {
  static double values[kCount];
  for (size_t heap = 0; heap < 2; ++heap) {
    double* words = allocators[heap](kCount, sizeof(double));
    for (size_t count = 1; count <= kCount; count += kCount - 1) {
      for (size_t i = 0; i < count; ++i) values[i] = (double)i / 4 + ME;
      shmem_put(words, values, count, ME);
      shmem_barrier_all();
      shmem_sum_reduce(SHMEM_TEAM_WORLD, words, words, count);
      shmem_get(values, words, count, ME);
      for (size_t i = 0; i < count; ++i) EXPECT(values[i] == (double)i / 4 * PES + PES * (PES - 1) / 2.0);
    }
    shmem_free(words);
  }
}

static int negate(const shmemx_call_request_t* request) {
  *(int64_t*)request->output = -*(const int64_t*)request->input;
  return SHMEMX_CALL_OK;
}

TEST(each_calls_the_next) {
  int64_t *all = shmem_calloc((size_t)PES, 2 * sizeof(int64_t)), *mine = all + 2 * (size_t)ME;
  shmemx_call_register("negate", negate, NULL, 8, 8);
  shmemx_call_init();
  shmemx_call_t call;
  EXPECT(shmemx_call_bind(&call, "negate", mine, 8, mine + 1, 8, 0, NEXT) == SHMEMX_CALL_OK);
  for (size_t turn = 0; turn < 20; ++turn) {
    mine[0] = pattern(ME, turn);
    EXPECT(shmemx_call_invoke(call) == SHMEMX_CALL_OK && shmemx_call_wait(call) == SHMEMX_CALL_OK);
    EXPECT(mine[1] == -pattern(ME, turn));
  }
  shmemx_call_finalize();
  shmem_free(all);
}

TEST(only_pes_of_one_executable_share_their_variables) {
  long* word = shmem_malloc(sizeof(long));
  for (int pe = 0; pe < PES; ++pe) {
    const int same = (pe == 0) == (ME == 0);
    EXPECT(shmem_pe_accessible(pe) == same && shmem_addr_accessible(&variable, pe) == same);
    EXPECT(shmem_addr_accessible(word, pe));
    if (same) shmem_atomic_inc(&variable, pe);
    EXPECT(same || shmem_ptr(&variable, pe) == NULL);
  }
  shmem_free(word);
  EXPECT(variable == (ME == 0 ? 1 : PES - 1));
}

static void make_mistake(const char* which) {
  long double* words = shmem_calloc(1, sizeof(long double));
  if (strcmp(which, "long-double") == 0) shmem_sum_reduce(SHMEM_TEAM_WORLD, words, words, 1);
  if (strcmp(which, "char") == 0) shmem_char_max_reduce(SHMEM_TEAM_WORLD, (char*)words, (char*)words, 1);
  if (strcmp(which, "variable") == 0 && ME == PES - 1) shmem_p(&variable, 1, 0);
}

int main(int argc, char** argv) {
  shmem_init();
  struct utsname machine;
  EXPECT(uname(&machine) == 0);
  printf("PE %d is on %s\n", ME, machine.machine);
  if (argc > 1) make_mistake(argv[1]);
  test_run_cases(1, argv);
  shmem_finalize();
  return 0;
}
