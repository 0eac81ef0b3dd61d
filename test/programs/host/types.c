/* Every type of every family, through the C11 generics, against plain loops. */
#include <complex.h>

#include "harness.h"

enum { kCount = 40, kMostPes = 16 };
static _Alignas(16) char first[16 * kCount * kMostPes * 2], second[sizeof(first)];
static uint64_t arrivals;

static void reset(void) {
  shmem_barrier_all();
  memset(first, 0, sizeof(first));
  memset(second, 0, sizeof(second));
  arrivals = 0;
  shmem_barrier_all();
}

/* Small, so that products of a few stay exact. */
static int value(int pe, int i) { return (pe * 7 + i * 3) % 5 == 0 ? 2 : (pe + i) % 11 == 3 ? 3 : 1; }

#define BEGIN(T)                                                      \
  T *dest = (T*)first, *source = (T*)second;                          \
  reset();                                                            \
  for (int i = 0; i < kCount * PES; ++i) source[i] = (T)value(ME, i); \
  shmem_barrier_all()

#define TRANSFERS(N, T)                                                                    \
  TEST(transfers##N) {                                                                     \
    BEGIN(T);                                                                              \
    shmem_p(dest, source[0], NEXT);                                                        \
    shmem_put(SHMEM_CTX_DEFAULT, dest + 1, source + 1, 3, NEXT);                           \
    shmem_put_nbi(dest + 4, source + 4, 2, NEXT);                                          \
    shmem_iput(dest + 6, source + 6, 2, 2, 2, NEXT);                                       \
    shmem_ibput(dest + 7, source + 7, 2, 2, 1, 2, NEXT);                                   \
    shmem_get(dest + 10, source + 10, 2, PREVIOUS);                                        \
    shmem_get_nbi(dest + 12, source + 12, 2, PREVIOUS);                                    \
    shmem_iget(dest + 14, source + 14, 3, 3, 2, PREVIOUS);                                 \
    shmem_ibget(SHMEM_CTX_DEFAULT, dest + 15, source + 15, 3, 3, 2, 2, PREVIOUS);          \
    dest[20] = shmem_g(source + 20, PREVIOUS);                                             \
    shmem_put_signal(dest + 21, source + 21, 1, &arrivals, 1, SHMEM_SIGNAL_ADD, NEXT);     \
    shmem_put_signal_nbi(dest + 22, source + 22, 2, &arrivals, 1, SHMEM_SIGNAL_ADD, NEXT); \
    shmem_barrier_all();                                                                   \
    for (int i = 0; i < 25; ++i) EXPECT(dest[i] == (i < 24 ? (T)value(PREVIOUS, i) : 0));  \
    EXPECT(shmem_signal_fetch(&arrivals) == 2);                                            \
    shmem_sync(SHMEM_TEAM_WORLD);                                                          \
    shmem_broadcast(SHMEM_TEAM_WORLD, dest, source, kCount, PES - 1);                      \
    EXPECT(dest[kCount - 1] == (T)value(PES - 1, kCount - 1) && dest[kCount] == 0);        \
    shmem_fcollect(SHMEM_TEAM_WORLD, dest, source, 3);                                     \
    for (int i = 0; i < 3 * PES; ++i) EXPECT(dest[i] == (T)value(i / 3, i % 3));           \
    shmem_collect(SHMEM_TEAM_WORLD, dest, source, 2);                                      \
    for (int i = 0; i < 2 * PES; ++i) EXPECT(dest[i] == (T)value(i / 2, i % 2));           \
    shmem_alltoall(SHMEM_TEAM_WORLD, dest, source, 2);                                     \
    for (int i = 0; i < 2 * PES; ++i) EXPECT(dest[i] == (T)value(i / 2, 2 * ME + i % 2));  \
    shmem_alltoalls(SHMEM_TEAM_WORLD, dest, source, 1, 3, 1);                              \
    for (int i = 0; i < PES; ++i) EXPECT(dest[i] == (T)value(i, 3 * ME));                  \
  }

/* Both a size that travels with its flags and one that does not. */
#define REDUCE(T, call, members, start, step)                         \
  for (int count = 2; count <= kCount; count += kCount - 2) {         \
    EXPECT(call(SHMEM_TEAM_WORLD, dest, source, (size_t)count) == 0); \
    for (int i = 0; i < count; ++i) {                                 \
      T total = (T)(start);                                           \
      for (int pe = 0; pe < (members); ++pe) {                        \
        const T next = (T)value(pe, i);                               \
        total = (T)(step);                                            \
      }                                                               \
      EXPECT(dest[i] == total);                                       \
    }                                                                 \
  }
#define SUMS(N, T)                                       \
  TEST(sums##N) {                                        \
    BEGIN(T);                                            \
    REDUCE(T, shmem_sum_reduce, PES, 0, total + next)    \
    REDUCE(T, shmem_prod_reduce, PES, 1, (total * next)) \
    REDUCE(T, shmem_sum_inscan, ME + 1, 0, total + next) \
    REDUCE(T, shmem_sum_exscan, ME, 0, total + next)     \
  }
#define EXTREMES(N, T)                                                \
  TEST(extremes##N) {                                                 \
    BEGIN(T);                                                         \
    REDUCE(T, shmem_min_reduce, PES, 9, next < total ? next : total)  \
    REDUCE(T, shmem_max_reduce, PES, 0, next > total ? next : total)  \
    source[0] = (T)(ME == 0 ? -1 : 1);                                \
    shmem_min_reduce(SHMEM_TEAM_WORLD, dest, source, 1);              \
    EXPECT(dest[0] == (PES == 1 || (T) - 1 < (T)1 ? (T) - 1 : (T)1)); \
  }
#define BITS(N, T)                                      \
  TEST(bits##N) {                                       \
    BEGIN(T);                                           \
    REDUCE(T, shmem_and_reduce, PES, 7, (total & next)) \
    REDUCE(T, shmem_or_reduce, PES, 0, total | next)    \
    REDUCE(T, shmem_xor_reduce, PES, 0, total ^ next)   \
  }
#define WORDS(N, T)                                                       \
  TEST(words##N) {                                                        \
    BEGIN(T);                                                             \
    shmem_atomic_add(dest, (T)2, 0);                                      \
    shmem_atomic_fetch_inc(dest, 0);                                      \
    shmem_atomic_set(dest + 1, (T) - 2, NEXT);                            \
    shmem_wait_until(dest + 1, SHMEM_CMP_NE, (T)0);                       \
    EXPECT(shmem_test(dest + 1, SHMEM_CMP_GT, (T)1) == ((T) - 2 > (T)1)); \
    EXPECT(shmem_test_any(dest + 1, 2, NULL, SHMEM_CMP_EQ, (T)0) == 1);   \
    shmem_barrier_all();                                                  \
    EXPECT(shmem_atomic_fetch(dest, 0) == (T)(3 * PES));                  \
  }

/* The standard's tables, spelt out so that they are checked against the headers' own. */
/* clang-format off */
#define UNSIGNED_TYPES(F) \
  F(_uchar, unsigned char) F(_ushort, unsigned short) F(_uint, unsigned) F(_ulong, unsigned long) \
  F(_ulonglong, unsigned long long) F(_size, size_t) F(_uint8, uint8_t) F(_uint16, uint16_t) \
  F(_uint32, uint32_t) F(_uint64, uint64_t)
#define BIT_TYPES(F) UNSIGNED_TYPES(F) F(_int8, int8_t) F(_int16, int16_t) F(_int32, int32_t) F(_int64, int64_t)
#define ALL_TYPES(F) BIT_TYPES(F) \
  F(_char, char) F(_schar, signed char) F(_short, short) F(_int, int) F(_long, long) \
  F(_longlong, long long) F(_ptrdiff, ptrdiff_t) F(_float, float) F(_double, double) F(_longdouble, long double)
#define WORD_TYPES(F) \
  F(_int, int) F(_long, long) F(_longlong, long long) F(_uint, unsigned) F(_ulong, unsigned long) \
  F(_ulonglong, unsigned long long) F(_size, size_t) F(_ptrdiff, ptrdiff_t)
/* clang-format on */

ALL_TYPES(TRANSFERS)
ALL_TYPES(SUMS)
SUMS(_complexf, float complex)
SUMS(_complexd, double complex)
ALL_TYPES(EXTREMES)
BIT_TYPES(BITS)
WORD_TYPES(WORDS)

TEST(complex_products_mix_their_parts) {
  static double complex dest, source;
  double complex expected = 1;
  source = ME + I;
  shmem_prod_reduce(SHMEM_TEAM_WORLD, &dest, &source, 1);
  for (int pe = 0; pe < PES; ++pe) expected *= pe + I;
  EXPECT(dest == expected);
}

TEST(zero_lengths_take_null_pointers) {
  shmem_putmem(NULL, NULL, 0, NEXT);
  shmem_get64_nbi(NULL, NULL, 0, NEXT);
  shmem_iput32(NULL, NULL, 1, 1, 0, NEXT);
  shmem_pe_quiet(NULL, 0);
  shmem_int_wait_until_all(NULL, 0, NULL, SHMEM_CMP_EQ, 0);
  EXPECT(shmem_broadcastmem(SHMEM_TEAM_WORLD, NULL, NULL, 0, 0) == 0);
  EXPECT(shmem_collectmem(SHMEM_TEAM_WORLD, NULL, NULL, 0) == 0);
  EXPECT(shmem_alltoallsmem(SHMEM_TEAM_WORLD, NULL, NULL, 2, 2, 0) == 0);
  EXPECT(shmem_int_sum_reduce(SHMEM_TEAM_WORLD, NULL, NULL, 0) == 0);
  EXPECT(shmem_malloc(0) == NULL && shmem_calloc(0, 8) == NULL);
}

int main(int argc, char** argv) {
  shmem_init();
  EXPECT(PES <= kMostPes);
  test_run_cases(argc, argv);
  shmem_finalize();
  return 0;
}
