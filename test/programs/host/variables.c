/* Every global variable is symmetric, wherever the linker has put it.
 *   variables [CASE...]
 *   variables put-constant | add-constant | reduce-constant */
#include "harness.h"

enum { kLarge = 40000 }; /* beyond the size from which the medium code model sets data apart */

static long small_set = 3, small_zero, large_set[kLarge] = {4}, large_zero[kLarge];
__attribute__((section("tunables"))) static long in_own_section = 5;
static const long small_constant[3] = {11, 12, 13}, large_constant[kLarge] = {[0] = 21, [kLarge - 1] = 22};
static long* const relocated[2] = {&small_zero, &small_set};

TEST(each_kind_of_variable_is_written_and_read) {
  long* const words[] = {&small_set, &small_zero, large_set + kLarge - 1, large_zero + kLarge - 1, &in_own_section};
  EXPECT(shmem_long_g(large_set, NEXT) == 4 && shmem_long_g(&in_own_section, NEXT) == 5);
  shmem_barrier_all();
  for (int i = 0; i < 5; ++i) {
    shmem_long_p(words[i], ME, NEXT);
    shmem_fence();
    shmem_long_atomic_add(words[i], 100 * i, NEXT);
  }
  shmem_barrier_all();
  for (int i = 0; i < 5; ++i) EXPECT(*words[i] == PREVIOUS + 100 * i);
}

TEST(constants_are_sources) {
  char word[6] = "";
  shmem_getmem(word, "hello", 6, NEXT);
  EXPECT(strcmp(word, "hello") == 0 && shmem_addr_accessible(small_constant, NEXT));
  EXPECT(shmem_long_g(small_constant + 2, NEXT) == 13 && shmem_long_atomic_fetch(small_constant, NEXT) == 11);
  shmem_long_get(large_zero, large_constant, kLarge, NEXT);
  EXPECT(large_zero[0] == 21 && large_zero[kLarge - 1] == 22);
  shmem_long_iget(large_zero, small_constant, 1, 2, 2, PREVIOUS);
  EXPECT(large_zero[0] == 11 && large_zero[1] == 13);
  const long* theirs = shmem_ptr(large_constant, NEXT);
  EXPECT(theirs == NULL || theirs[kLarge - 1] == 22);
  shmem_barrier_all();
  shmem_long_sum_reduce(SHMEM_TEAM_WORLD, large_zero, large_constant, kLarge);
  EXPECT(large_zero[kLarge - 1] == 22L * PES);
  shmem_long_fcollect(SHMEM_TEAM_WORLD, large_set, small_constant, 3);
  EXPECT(large_set[3 * PES - 1] == 13);
}

TEST(a_constant_address_is_that_of_the_pe_that_is_asked) {
  static long* own;
  long *constant = NULL, *variable = NULL;
  own = &small_set;
  shmem_barrier_all();
  shmem_getmem((void*)&constant, (const void*)&relocated[1], sizeof(constant), NEXT);
  shmem_getmem((void*)&variable, (const void*)&own, sizeof(variable), NEXT);
  EXPECT(constant == variable && constant != NULL);
}

int main(int argc, char** argv) {
  const char* misuse = argc == 2 && strstr(argv[1], "-constant") != NULL ? argv[1] : "";
  shmem_init();
  if (misuse[0] == 'p') shmem_long_put((long*)large_constant, large_set, 8, NEXT);
  if (misuse[0] == 'a') shmem_long_atomic_add((long*)relocated, 1, NEXT);
  if (misuse[0] == 'r') shmem_long_sum_reduce(SHMEM_TEAM_WORLD, (long*)small_constant, large_set, 2);
  test_run_cases(argc, argv);
  shmem_finalize();
  return 0;
}
