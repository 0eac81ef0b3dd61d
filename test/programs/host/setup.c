/* Memory, global variables, teams, threads, progress, and init again after finalize. */
#define _GNU_SOURCE
#include <pshmem.h>
#include <pthread.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "harness.h"

static int initialized_variable = 42;
static char untouched[1 << 30];
static int fences_seen;

/* As a profiling tool would. */
void shmem_fence(void) {
  ++fences_seen;
  pshmem_fence();
}

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static long resident_mib(void) {
  char line[128] = "";
  FILE* status = fopen("/proc/self/status", "re");
  EXPECT(status != NULL);
  while (strncmp(line, "VmRSS:", 6) != 0) EXPECT(fgets(line, sizeof(line), status) != NULL);
  fclose(status);
  return strtol(line + 6, NULL, 10) >> 10;
}

TEST(a_tool_can_take_the_place_of_a_call) {
  shmem_fence();
  shmem_pcontrol(1);
  EXPECT(fences_seen == 1);
}

TEST(global_variables_are_symmetric_and_cost_only_what_is_touched) {
  EXPECT(shmem_int_g(&initialized_variable, NEXT) == 42);
  shmem_char_p(&untouched[sizeof(untouched) - 1], (char)(ME + 1), NEXT);
  shmem_barrier_all();
  EXPECT(untouched[sizeof(untouched) - 1] == PREVIOUS + 1);
  EXPECT(resident_mib() < 200);
  const int* theirs = shmem_ptr(&initialized_variable, NEXT);
  EXPECT((theirs != NULL) == (shmem_team_translate_pe(SHMEM_TEAM_WORLD, NEXT, SHMEM_TEAM_SHARED) >= 0));
  EXPECT(theirs == NULL || *theirs == 42);
}

TEST(a_child_has_its_own_global_variables) {
  static int variable = 1;
  int go[2], status = -1;
  EXPECT(pipe(go) == 0);
  fflush(stdout);
  const pid_t child = fork();
  if (child == 0) {
    char byte = 0;
    const int right = read(go[0], &byte, 1) == 1 && variable == 1 && initialized_variable == 42;
    variable = 3;
    shmem_finalize(); /* as an exit handler might; it must not count as the parent's */
    exit(right ? 0 : 1);
  }
  variable = 2;
  EXPECT(write(go[1], "", 1) == 1 && waitpid(child, &status, 0) == child && status == 0);
  EXPECT(WEXITSTATUS(system("exit 3")) == 3); /* NOLINT(*command-processor) */
  shmem_barrier_all();
  EXPECT(variable == 2 && shmem_int_g(&variable, NEXT) == 2);
}

TEST(the_heap_grows_aligns_and_reallocates) {
  long* small = shmem_calloc(100, sizeof(long));
  char* aligned = shmem_align(1 << 22, 5);
  const size_t count = (size_t)40 << 20;
  EXPECT(small != NULL && small[99] == 0 && aligned != NULL && (uintptr_t)aligned % (1 << 22) == 0);
  small[99] = ME;
  small = shmem_realloc(small, count * sizeof(long));
  EXPECT(small != NULL && shmem_long_g(small + 99, NEXT) == NEXT);
  shmem_long_p(small + count - 1, ME, NEXT);
  EXPECT(shmem_realloc(small, SIZE_MAX / 2) == NULL && small[count - 1] == PREVIOUS);
  EXPECT(shmem_realloc(small, 800) == small && shmem_realloc(small, 0) == NULL);
  EXPECT(shmem_calloc(SIZE_MAX / 2, 4) == NULL && shmem_align(24, 8) == NULL);
  shmem_free(shmem_malloc_with_hints(8, SHMEM_MALLOC_ATOMICS_REMOTE));
  shmem_free(aligned);
  shmem_free(NULL);
}

TEST(teams_split_run_out_and_come_back) {
  shmem_team_t row, column, teams[100];
  shmem_team_config_t config = {3};
  EXPECT(shmem_team_split_2d(SHMEM_TEAM_WORLD, 3, &config, SHMEM_TEAM_NUM_CONTEXTS, &row, NULL, 0, &column) == 0);
  EXPECT(shmem_team_my_pe(row) == ME % 3 && shmem_team_my_pe(column) == ME / 3);
  EXPECT(shmem_team_n_pes(column) == (PES - ME % 3 + 2) / 3);
  config.num_contexts = 0;
  EXPECT(shmem_team_get_config(row, SHMEM_TEAM_NUM_CONTEXTS, &config) == 0 && config.num_contexts == 3);
  shmem_team_destroy(row);
  shmem_team_destroy(column);

  shmem_ctx_t context = SHMEM_CTX_DEFAULT;
  EXPECT(shmem_team_split_strided(SHMEM_TEAM_WORLD, 0, 1, PES + 1, NULL, 0, &row) != 0 && row == SHMEM_TEAM_INVALID);
  EXPECT(shmem_team_split_strided(SHMEM_TEAM_INVALID, 0, 1, 1, NULL, 0, &row) != 0);
  EXPECT(shmem_team_create_ctx(SHMEM_TEAM_INVALID, 0, &context) != 0 && context == SHMEM_CTX_INVALID);
  for (int round = 0; round < 2; ++round) {
    int count = 0;
    while (count < 100 && shmem_team_split_strided(SHMEM_TEAM_WORLD, 0, 1, PES, NULL, 0, &teams[count]) == 0) ++count;
    EXPECT(count == 60);
    while (count-- > 0) shmem_team_destroy(teams[count]);
  }
}

enum { kThreads = 3, kAdds = 300 };
static long total, sums[kThreads];
static shmem_team_t parents[kThreads];

static void* work(void* argument) {
  const long thread = (shmem_team_t*)argument - parents;
  shmem_team_t team;
  shmem_ctx_t context;
  EXPECT(shmem_team_split_strided(parents[thread], 0, 1, PES, NULL, 0, &team) == 0);
  EXPECT(shmem_team_create_ctx(team, SHMEM_CTX_PRIVATE, &context) == 0);
  for (int i = 0; i < kAdds; ++i) {
    shmem_atomic_add(context, &total, 1, i % PES);
    if (i % 50 == 0) shmem_atomic_fetch(context, &total, NEXT);
  }
  shmem_ctx_destroy(context);
  sums[thread] = thread;
  shmem_sum_reduce(team, &sums[thread], &sums[thread], 1);
  shmem_team_destroy(team);
  return NULL;
}

TEST(threads_communicate_and_make_teams_at_once) {
  pthread_t threads[kThreads];
  for (int i = 0; i < kThreads; ++i)
    EXPECT(shmem_team_split_strided(SHMEM_TEAM_WORLD, 0, 1, PES, NULL, 0, &parents[i]) == 0);
  for (int i = 0; i < kThreads; ++i) EXPECT(pthread_create(&threads[i], NULL, work, (void*)&parents[i]) == 0);
  for (int i = 0; i < kThreads; ++i) EXPECT(pthread_join(threads[i], NULL) == 0 && sums[i] == (long)i * PES);
  shmem_barrier_all();
  shmem_sum_reduce(SHMEM_TEAM_WORLD, &total, &total, 1);
  EXPECT(total == (long)kThreads * kAdds * PES);
}

/* The target stays out of the library until it sees the result, and gives up after two seconds. */
TEST(an_atomic_needs_nothing_of_its_target) {
  static _Atomic long word;
  const double start = now();
  if (ME == PES - 1 && PES > 1) {
    while (word < 2 && now() - start < 2) {
    }
    EXPECT(word == 2);
  } else if (ME == 0) {
    usleep(200000);
    const double asked = now();
    EXPECT(shmem_long_atomic_fetch_inc((long*)&word, PES - 1) == 0);
    printf("an atomic to a busy PE took %.2f ms\n", (now() - asked) * 1e3);
    shmem_long_atomic_inc((long*)&word, PES - 1);
  }
}

TEST(init_nests_and_comes_again_after_finalize) {
  int initialized = 0;
  for (int round = 0; round < 2; ++round) {
    shmem_init();
    shmem_finalize();
    shmem_query_initialized(&initialized);
    EXPECT(initialized);
    shmem_finalize();
    shmem_query_initialized(&initialized);
    EXPECT(!initialized);
    initialized_variable = round;
    shmem_init();
    shmem_barrier_all();
    EXPECT(shmem_int_g(&initialized_variable, NEXT) == round);
  }
}

int main(int argc, char** argv) {
  int provided = -1;
  EXPECT(shmem_init_thread(SHMEM_THREAD_MULTIPLE, &provided) == 0 && provided == SHMEM_THREAD_MULTIPLE);
  test_run_cases(argc, argv);
  shmem_finalize();
  return 0;
}
