/* The benchmarks between hosts. They use only the standard, so any OpenSHMEM's compiler builds them. */
#include "rows.h"

enum { kWords = 2 << 20, kMiB = (1 << 20) / sizeof(long) };

static long *source, *dest, *flag;
static int me;

static void round_trip(long rounds) {
  for (long i = 1; i <= rounds && me < 2; ++i) {
    if (me == 0) shmem_long_p(flag, i, 1);
    shmem_long_wait_until(flag, SHMEM_CMP_GE, i);
    if (me == 1) shmem_long_p(flag, i, 0);
  }
}

static void put_and_quiet(long rounds, size_t words) {
  for (long i = 0; i < rounds && me == 0; ++i) {
    shmem_long_put(dest, source, words, 1);
    shmem_quiet();
  }
}
static void put_word(long rounds) { put_and_quiet(rounds, 1); }
static void put_mib(long rounds) { put_and_quiet(rounds, kMiB); }
static void put_16_mib(long rounds) { put_and_quiet(rounds, kWords); }

static long global = 7, mistakes;

static void get_from(long rounds, const long* word, long expected) {
  for (long i = 0, value = 0; i < rounds && me == 0; ++i) {
    shmem_long_get(&value, word, 1, 1);
    mistakes += value != expected;
  }
}
static void get_word(long rounds) { get_from(rounds, source, 1); }
static void get_global(long rounds) { get_from(rounds, &global, 7); }

static void fetch_add(long rounds) {
  for (long i = 0; i < rounds && me == 0; ++i) mistakes += shmem_long_atomic_fetch_add(flag, 1, 1) != i;
}

static void barriers(long rounds) {
  if (me == 0) shmem_long_p(dest, 1, 1);
  for (long i = 0; i < rounds; ++i) {
    shmem_barrier_all();
    mistakes += me == 1 && *dest != 1;
  }
}

static void stream_words(long rounds) {
  for (long i = 0; i < rounds * 1000 && me == 0; ++i) shmem_long_put(dest + i % 1000, source + i % 1000, 1, 1);
  shmem_quiet();
}

struct Stream {
  pthread_t thread;
  long first, rounds;
};

static void* stream_on_own_context(void* argument) {
  const struct Stream* stream = argument;
  shmem_ctx_t context;
  if (shmem_ctx_create(SHMEM_CTX_PRIVATE, &context) != 0) return NULL;
  for (long i = 0; i < stream->rounds * 1000; ++i)
    shmem_ctx_long_put(context, dest + stream->first + i % 1000, source + stream->first + i % 1000, 1, 1);
  shmem_ctx_destroy(context);
  return NULL;
}

static void stream_from_threads(long rounds, int count) {
  struct Stream streams[4];
  int started = 0;
  for (; started < count && me == 0; ++started) {
    streams[started].first = 1000L * started;
    streams[started].rounds = rounds;
    if (pthread_create(&streams[started].thread, NULL, stream_on_own_context, &streams[started]) != 0) break;
  }
  while (started > 0) pthread_join(streams[--started].thread, NULL);
}
static void one_thread(long rounds) { stream_from_threads(rounds, 1); }
static void two_threads(long rounds) { stream_from_threads(rounds, 2); }
static void four_threads(long rounds) { stream_from_threads(rounds, 4); }

static const struct Row kRows[] = {
    {"host p + wait_until round trip", "us", 0, 0, round_trip},
    {"host 8 B put + quiet", "us", 0, 1, put_word},
    {"host 8 B get", "us", 0, 0, get_word},
    {"host get of a global variable", "us", 0, 0, get_global},
    {"host fetch-add", "us", 0, 0, fetch_add},
    {"host barrier_all", "us", 0, 1, barriers},
    {"host 1 MiB put + quiet", "us", 0, kMiB, put_mib},
    {"host 16 MiB puts", "GB/s", kWords * sizeof(long) / 1e9, kWords, put_16_mib},
    {"host stream of 8 B puts", "M/s", 1000 / 1e6, 1000, stream_words},
    {"host 8 B puts, 1 thread on a context", "M/s", 1000 / 1e6, 1000, one_thread},
    {"host 8 B puts, 2 threads on 2 contexts", "M/s", 2000 / 1e6, 2000, two_threads},
    {"host 8 B puts, 4 threads on 4 contexts", "M/s", 4000 / 1e6, 4000, four_threads},
};

/* What a job costs before it has allocated or done anything. */
static void print_costs(double init) {
  char line[128] = "";
  FILE* status = fopen("/proc/self/status", "r");
  while (status != NULL && fgets(line, sizeof(line), status) != NULL && strncmp(line, "VmRSS:", 6) != 0) {
  }
  if (status != NULL) fclose(status);
  const double start = now(), used = seconds_on(CLOCK_PROCESS_CPUTIME_ID);
  const struct timespec pause = {0, 500000000};
  nanosleep(&pause, NULL);
  const double idle = (seconds_on(CLOCK_PROCESS_CPUTIME_ID) - used) / (now() - start);
  if (me != 0) return;
  printf("%-44s %10.3f ms\n", "host init", init * 1e3);
  printf("%-44s %10.3f MiB\n", "host resident memory", strtod(line + 6, NULL) / 1024);
  printf("%-44s %10.3f %%\n", "host share of a core when idle", idle * 100);
}

/* Returns PE 0's time on every PE. */
static double time_row(const struct Row* row, long rounds) {
  static double elapsed;
  *flag = 0;
  memset(dest, 0, row->words * sizeof(long));
  shmem_barrier_all();
  const double start = now();
  row->run(rounds);
  elapsed = now() - start;
  shmem_barrier_all();
  require_right_data(row, mistakes == 0 && (me != 1 || memcmp(dest, source, row->words * sizeof(long)) == 0));
  return shmem_double_g(&elapsed, 0);
}

int main(void) {
  const double start = now();
  int level = 0;
  if (shmem_init_thread(SHMEM_THREAD_MULTIPLE, &level) != 0) return 2;
  me = shmem_my_pe();
  print_costs(now() - start);
  source = shmem_malloc(kWords * sizeof(long));
  dest = shmem_malloc(kWords * sizeof(long));
  flag = shmem_malloc(sizeof(long));
  if (shmem_n_pes() < 2 || source == NULL || dest == NULL || flag == NULL) {
    fprintf(stderr, "these benchmarks need 2 PEs, with 32 MiB each\n");
    return 2;
  }
  for (long i = 0; i < kWords; ++i) source[i] = i + 1;
  const size_t rows = sizeof(kRows) / sizeof(*kRows) - (level == SHMEM_THREAD_MULTIPLE ? 0 : 3);
  for (size_t i = 0; i < rows; ++i) measure(&kRows[i], time_row);
  shmem_finalize();
  return 0;
}
