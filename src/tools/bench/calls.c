/* Remote calls beside the puts and signals that they are made of. PE 1 calls functions of PE 0 that do nothing.
 *   oshrun -n 1 calls : -n 1 --no-gpu calls */
#include "rows.h"
/* After that, which asks for POSIX. */
#include <shmemx.h>

enum { kServer, kCaller };
enum { kWords = 2 << 20, kBytes = kWords * sizeof(long), kInFlight = 4 };

/* The caller has no GPU, so it can fill its GPU heap directly. */
static long *regions, *scratch, mistakes;
static uint64_t* flag;
static shmemx_call_t empty_call, empty_launch, large_launches[kInFlight];
static int me;

static int do_nothing(const shmemx_call_request_t* request) {
  (void)request;
  return SHMEMX_CALL_OK;
}

static void signal_round_trip(long rounds) {
  for (uint64_t i = 1; i <= (uint64_t)rounds; ++i) {
    if (me == kCaller) shmem_signal_set(flag, i, kServer);
    shmem_signal_wait_until(flag, SHMEM_CMP_GE, i);
    if (me == kServer) shmem_signal_set(flag, i, kCaller);
  }
}

static void call_in_turns(const shmemx_call_t* calls, long count, long rounds) {
  for (long i = 0; i < (rounds + 1) * count && me == kCaller; ++i) {
    mistakes += shmemx_call_wait(calls[i % count]) != SHMEMX_CALL_OK;
    if (i < rounds * count) mistakes += shmemx_call_invoke(calls[i % count]) != SHMEMX_CALL_OK;
  }
}
static void call_function(long rounds) { call_in_turns(&empty_call, 1, rounds); }
static void call_launch(long rounds) { call_in_turns(&empty_launch, 1, rounds); }
static void call_large(long rounds) { call_in_turns(large_launches, kInFlight, rounds); }

static void put_large(long rounds) {
  for (long i = 0; i < rounds * kInFlight && me == kCaller; ++i) {
    long* region = regions + i % kInFlight * kWords;
    shmem_long_put_nbi(region, region, kWords, kServer);
  }
  shmem_quiet();
}

static const struct Row kRows[] = {
    {"signal round trip", "us", 0, 0, signal_round_trip},
    {"empty call of a host function", "us", 0, 0, call_function},
    {"empty call of a launch", "us", 0, 0, call_launch},
    {"16 MiB puts to the GPU heap", "GB/s", 1e-9 * kInFlight* kBytes, kWords, put_large},
    {"launches with 16 MiB of input", "GB/s", 1e-9 * kInFlight* kBytes, kWords, call_large},
};

/* The last region gets new words each time, and they are read back. */
static double time_row(const struct Row* row, long rounds) {
  static double elapsed;
  static long turn;
  long* last = regions + (long)(kInFlight - 1) * kWords;
  ++turn;
  for (size_t i = 0; i < row->words && me == kCaller; ++i) last[i] = turn + (long)i;
  *flag = 0;
  shmem_barrier_all();
  const double start = now();
  row->run(rounds);
  elapsed = now() - start;
  shmem_barrier_all();
  if (me == kCaller) shmem_long_get(scratch, last, row->words, kServer);
  require_right_data(row, mistakes == 0 && (me != kCaller || memcmp(scratch, last, row->words * sizeof(long)) == 0));
  return shmem_double_g(&elapsed, kCaller);
}

static void bind(shmemx_call_t* call, const char* name, void* input, size_t bytes) {
  mistakes += shmemx_call_bind(call, name, input, bytes, NULL, 0, 0, kServer) != SHMEMX_CALL_OK;
}

int main(void) {
  shmem_init();
  me = shmem_my_pe();
  const char* platform = getenv("KSHMEM_PLATFORM");
  if (shmem_n_pes() != 2 || (me == kCaller && (platform == NULL || strcmp(platform, "none") != 0))) {
    fprintf(stderr, "usage: oshrun -n 1 calls : -n 1 --no-gpu calls\n");
    return 2;
  }
  regions = shmemx_calloc_gpu(kInFlight, kBytes);
  scratch = shmem_malloc(kBytes);
  flag = shmem_malloc(sizeof(uint64_t));
  if (regions == NULL || scratch == NULL || flag == NULL) return 1;
  if (me == kServer) {
    shmemx_call_register("function", do_nothing, NULL, 0, 0);
    shmemx_call_register_launch("launch", do_nothing, NULL, SHMEMX_CALL_ANY_SIZE, 0);
  }
  /* Before a server's thread competes for the cores. */
  measure(&kRows[0], time_row);
  shmemx_call_init();
  if (me == kCaller) {
    bind(&empty_call, "function", NULL, 0);
    bind(&empty_launch, "launch", NULL, 0);
    for (long i = 0; i < kInFlight; ++i) bind(&large_launches[i], "launch", regions + i * kWords, kBytes);
  }
  for (size_t i = 1; i < sizeof(kRows) / sizeof(*kRows); ++i) measure(&kRows[i], time_row);
  shmem_finalize();
  return 0;
}
