/* Children of a PE, however they are made, leave it and the job as they were.
 *   forks [CASE...] */
#define _GNU_SOURCE
#include <pthread.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "harness.h"

extern char** environ;

/* A logger, as a statically linked library has one. It is locked across a fork, and starts afresh in the child. */
static pthread_mutex_t log_lock = PTHREAD_MUTEX_INITIALIZER;
static volatile int forks_prepared, lines_logged = 5;
static void lock_log(void) {
  pthread_mutex_lock(&log_lock);
  ++forks_prepared;
}
static void unlock_log(void) { pthread_mutex_unlock(&log_lock); }
static void restart_log(void) {
  lines_logged = 0;
  unlock_log();
}

/* This runs before the constructors of the program and of its libraries. */
static void start_log(void) { pthread_atfork(lock_log, unlock_log, restart_log); }
__attribute__((section(".preinit_array"), used)) static void (*const log_starter)(void) = start_log;

static long pages[512][512] __attribute__((aligned(4096))), counter;

static int status_of(pid_t child) {
  int status = -1;
  EXPECT(child > 0 && waitpid(child, &status, 0) == child);
  return status;
}

static void expect_working_job(void) {
  static long word, rounds;
  shmem_barrier_all();
  shmem_long_p(&word, ++rounds * PES + ME, NEXT);
  shmem_barrier_all();
  EXPECT(word == rounds * PES + PREVIOUS);
}

TEST(the_earliest_handlers_see_a_fork_as_they_would_without_the_library) {
  const int before = forks_prepared;
  const pid_t child = fork();
  if (child == 0) _exit(lines_logged == 0 && forks_prepared == before + 1 ? 0 : 1);
  EXPECT(status_of(child) == 0 && lines_logged == 5 && forks_prepared == before + 1);
  expect_working_job();
}

static void* make_children(void* seat) {
  long* mine = seat;
  char* arguments[] = {"true", NULL};
  for (long turn = 1; turn <= 12; ++turn) {
    *mine = turn;
    pid_t child = turn % 6 != 0 ? fork() : -1;
    if (turn % 6 == 0) EXPECT(posix_spawnp(&child, "true", NULL, NULL, arguments, environ) == 0);
    if (child == 0) {
      const int right = *mine == turn && pages[511][511] == 9;
      *mine = pages[511][511] = -1;
      _exit(right ? 0 : 1);
    }
    EXPECT(status_of(child) == 0 && *mine == turn);
    shmem_long_atomic_inc(&counter, NEXT);
  }
  EXPECT(WEXITSTATUS(system("exit 4")) == 4); /* NOLINT(*command-processor) */
  return NULL;
}

TEST(threads_fork_and_spawn_at_once_and_no_update_is_lost) {
  pthread_t threads[4];
  for (int page = 0; page < 512; ++page) pages[page][511] = 9;
  for (int i = 0; i < 4; ++i) EXPECT(pthread_create(&threads[i], NULL, make_children, pages[i * 100]) == 0);
  for (int i = 0; i < 4; ++i) pthread_join(threads[i], NULL);
  shmem_barrier_all();
  EXPECT(counter == 4 * 12 && pages[511][511] == 9);
}

TEST(vfork_leaves_the_parent_alone) {
  const pid_t child = vfork(); /* NOLINT(*vfork,*unsafe-functions) */
  if (child == 0) {
    execl("/bin/sh", "sh", "-c", "exit 0", (char*)NULL);
    _exit(1);
  }
  EXPECT(status_of(child) == 0);
  expect_working_job();
}

static void* block;
static void leave(void) {
  shmem_barrier_all();
  shmem_free(block);
  shmem_finalize();
}

TEST(a_child_that_runs_the_exit_handlers_is_no_pe) {
  fflush(stdout);
  for (int i = 0; ME == 0 && i < 3; ++i) {
    const pid_t child = fork();
    if (child == 0) {
      const pid_t grandchild = fork();
      if (grandchild == 0) pages[7][7] = 1;
      exit(grandchild == 0 || (status_of(grandchild) == 0 && pages[7][7] == 0) ? 0 : 1);
    }
    EXPECT(status_of(child) == 0);
  }
  expect_working_job();
}

/* As libibverbs does with the pages that it registers. */
TEST(a_child_has_the_variables_that_a_nic_has_registered) {
  const char* setting = getenv("KSHMEM_REGISTER");
  /* A PE that is alone on its node expects it only of a transport that registers memory. */
  if (setting == NULL && (PES == 1 || shmem_team_n_pes(SHMEM_TEAM_SHARED) != PES)) return;
  pages[300][0] = 17;
  EXPECT(madvise(pages, sizeof(pages), MADV_DONTFORK) == 0);
  const pid_t child = fork();
  if (child == 0) _exit(pages[300][0] == 17 ? 0 : 1);
  EXPECT(status_of(child) == 0 && lines_logged == 5);
  expect_working_job();
}

int main(int argc, char** argv) {
  int provided = 0;
  atexit(leave);
  shmem_init_thread(SHMEM_THREAD_MULTIPLE, &provided);
  block = shmem_malloc(64);
  test_run_cases(argc, argv);
  return 0;
}
