/* Bad arguments come back to a thread that has an error handler, and an interrupt handler ends its waits. */
#define _POSIX_C_SOURCE 200809L
#include <pthread.h>
#include <shmemx.h>
#include <signal.h>

#include "harness.h"

static struct {
  int count, error;
  char text[512];
} heard;

static void record(int error, const char* call, const char* cause, void* user) {
  EXPECT(user == &heard);
  ++heard.count;
  heard.error = error;
  snprintf(heard.text, sizeof(heard.text), "%s: %s", call, cause);
}

static const shmemx_error_handler_t kRecord = {record, &heard};

#define EXPECT_REFUSED(step, kind, words)                                             \
  do {                                                                                \
    heard.count = 0;                                                                  \
    step;                                                                             \
    EXPECT(heard.count == 1 && heard.error == (kind) && strstr(heard.text, (words))); \
  } while (0)

static volatile sig_atomic_t interrupted;
static void on_signal(int number) { interrupted = number; }
static int was_interrupted(void* user) {
  (void)user;
  return interrupted;
}

static long word, sum;
static uint64_t flag;

TEST(transfers_and_atomics_are_refused_with_no_effect) {
  long on_stack = 7;
  EXPECT_REFUSED(shmem_long_p(&word, 1, PES), SHMEMX_ERROR_ARGUMENT, "shmem_long_p: PE 2 is out of range");
  EXPECT_REFUSED(shmem_long_put(&on_stack, &word, 1, NEXT), SHMEMX_ERROR_ARGUMENT, "is not symmetric");
  EXPECT_REFUSED(shmem_getmem(NULL, &word, 8, NEXT), SHMEMX_ERROR_ARGUMENT, "NULL");
  EXPECT_REFUSED(EXPECT(shmem_long_atomic_fetch_inc(&word, -1) == 0), SHMEMX_ERROR_ARGUMENT, "PE -1");
  EXPECT_REFUSED(shmem_long_put_signal(&word, &on_stack, 1, &flag, 1, 99, NEXT), SHMEMX_ERROR_ARGUMENT, "99");
  EXPECT_REFUSED(shmem_long_put_signal(&word, &on_stack, 1, (uint64_t*)&on_stack, 1, SHMEM_SIGNAL_SET, NEXT),
                 SHMEMX_ERROR_ARGUMENT, "is not symmetric");
  EXPECT_REFUSED(shmem_long_wait_until(&word, 42, 0), SHMEMX_ERROR_ARGUMENT, "42 is no comparison");
  EXPECT_REFUSED(shmemx_quiet_on_stream(NULL), SHMEMX_ERROR_STATE, "the GPU heap is not set up");
  shmem_barrier_all();
  EXPECT(word == 0 && flag == 0);
}

TEST(one_pe_makes_a_refused_collective_again) {
  long on_stack = 0;
  word = ME + 1;
  if (ME == 0) {
    EXPECT_REFUSED(EXPECT(shmem_long_sum_reduce(SHMEM_TEAM_WORLD, &on_stack, &word, 1) == -1), SHMEMX_ERROR_ARGUMENT,
                   "is not symmetric");
    EXPECT_REFUSED(shmem_long_broadcast(SHMEM_TEAM_WORLD, &sum, &word, 1, PES), SHMEMX_ERROR_ARGUMENT, "root 2");
    EXPECT_REFUSED(shmem_team_sync(SHMEM_TEAM_INVALID), SHMEMX_ERROR_ARGUMENT, "SHMEM_TEAM_INVALID");
    EXPECT_REFUSED(shmem_free(&on_stack), SHMEMX_ERROR_ARGUMENT, "not in a symmetric heap");
    EXPECT_REFUSED(shmem_team_destroy(SHMEM_TEAM_WORLD), SHMEMX_ERROR_ARGUMENT, "predefined");
  }
  EXPECT(shmem_long_sum_reduce(SHMEM_TEAM_WORLD, &sum, &word, 1) == 0 && sum == 3);
}

TEST(failed_allocations_and_splits_give_their_cause) {
  EXPECT_REFUSED(EXPECT(shmem_malloc((size_t)1 << 58) == NULL), SHMEMX_ERROR_RESOURCE, "asked for");
  shmem_team_t team;
  EXPECT_REFUSED(EXPECT(shmem_team_split_strided(SHMEM_TEAM_WORLD, 0, 1, 5, NULL, 0, &team) != 0),
                 SHMEMX_ERROR_ARGUMENT, "do not fit a team of 2");
  void* block = shmem_malloc(8);
  shmem_free(block);
  EXPECT_REFUSED(shmem_free(block), SHMEMX_ERROR_ARGUMENT, "freed already");
}

TEST(an_interrupted_wait_can_be_made_again) {
  raise(SIGINT);
  EXPECT_REFUSED(shmem_signal_wait_until(&flag, SHMEM_CMP_EQ, 5), SHMEMX_ERROR_INTERRUPTED, "shmem_signal_wait_until");
  interrupted = 0;
  shmem_barrier_all();
  shmem_signal_set(&flag, 5, NEXT);
  EXPECT(shmem_signal_wait_until(&flag, SHMEM_CMP_EQ, 5) == 5);
}

static void* misuse(void* unused) {
  shmem_long_p(&word, 1, 77);
  return unused;
}

/* Each of these ends the job. */
static void end_by(const char* way) {
  if (ME != 0) shmem_long_wait_until(&word, SHMEM_CMP_EQ, -1);
  if (strcmp(way, "other_thread") == 0) {
    pthread_t thread;
    EXPECT(pthread_create(&thread, NULL, misuse, NULL) == 0 && pthread_join(thread, NULL) == 0);
  }
  raise(SIGINT);
  if (strcmp(way, "no_error_handler") == 0) shmemx_set_error_handler((shmemx_error_handler_t){NULL, NULL});
  EXPECT_REFUSED(shmem_barrier_all(), SHMEMX_ERROR_INTERRUPTED, "shmem_barrier_all");
  EXPECT_REFUSED(shmem_malloc(8), SHMEMX_ERROR_STATE, "shmem_barrier_all was interrupted");
  EXPECT_REFUSED(shmem_finalize(), SHMEMX_ERROR_STATE, "out of step");
  shmem_global_exit(7);
}

int main(int argc, char** argv) {
  EXPECT(shmemx_set_error_handler(kRecord).function == NULL);
  EXPECT(shmemx_set_error_handler(kRecord).user == &heard);
  EXPECT_REFUSED(EXPECT(shmem_my_pe() == -1), SHMEMX_ERROR_STATE, "called before shmem_init");
  signal(SIGINT, on_signal);
  shmemx_set_interrupt_handler((shmemx_interrupt_handler_t){was_interrupted, NULL});
  shmem_init();
  if (argc == 3) end_by(argv[2]);
  test_run_cases(argc, argv);
  shmem_finalize();
  return 0;
}
