/* The program's signals go to the program's threads.
 *   signals          checks that
 *   signals alarm    the last PE never comes to init, and an alarm interrupts the others there */
#define _GNU_SOURCE
#include <dirent.h>
#include <shmemx.h>
#include <signal.h>
#include <unistd.h>

#include "harness.h"

static unsigned long long blocked_in(const char* thread) {
  char line[320];
  snprintf(line, sizeof(line), "/proc/self/task/%s/status", thread);
  FILE* status = fopen(line, "re");
  if (status == NULL) return ~0ULL; /* it has ended */
  while (strncmp(line, "SigBlk:", 7) != 0) EXPECT(fgets(line, sizeof(line), status) != NULL);
  fclose(status);
  return strtoull(line + 7, NULL, 16);
}

TEST(every_other_thread_blocks_them_and_this_one_has_its_own_mask) {
  const int signals[] = {SIGHUP, SIGINT, SIGUSR1, SIGUSR2, SIGALRM, SIGTERM, SIGCHLD, SIGPROF, SIGRTMIN + 3};
  long* word = shmemx_calloc_gpu(1, sizeof(long));
  shmemx_long_p_on_stream(word, 1, NEXT, NULL);
  shmem_long_atomic_fetch_inc(word, NEXT);
  int others = 0;
  DIR* threads = opendir("/proc/self/task");
  EXPECT(threads != NULL);
  for (const struct dirent* thread; (thread = readdir(threads)) != NULL;) {
    const long id = strtol(thread->d_name, NULL, 10);
    if (id == 0) continue;
    others += id != getpid();
    const unsigned long long blocked = blocked_in(thread->d_name);
    for (size_t i = 0; i < sizeof(signals) / sizeof(int); ++i)
      EXPECT((blocked >> (signals[i] - 1) & 1) == (id != getpid() || signals[i] == SIGUSR2));
  }
  closedir(threads);
  EXPECT(others >= 3);
}

TEST(one_that_is_blocked_after_init_stays_pending) {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, SIGHUP);
  pthread_sigmask(SIG_BLOCK, &set, NULL);
  kill(getpid(), SIGHUP);
  shmem_barrier_all();
  EXPECT(sigwaitinfo(&set, NULL) == SIGHUP);
}

static void on_alarm(int signal) { _exit(signal == SIGALRM && write(STDOUT_FILENO, "interrupted\n", 12) > 0 ? 9 : 1); }

int main(int argc, char** argv) {
  if (argc > 1 && strcmp(argv[1], "alarm") == 0) {
    const char* rank = getenv("PMIX_RANK");
    while (rank != NULL && strcmp(rank, "0") != 0) pause();
    signal(SIGALRM, on_alarm);
    alarm(1);
  }
  sigset_t own;
  sigemptyset(&own);
  sigaddset(&own, SIGUSR2);
  pthread_sigmask(SIG_SETMASK, &own, NULL);
  shmem_init();
  test_run_cases(argc, argv);
  shmem_finalize();
  return 0;
}
