// Each family gives the right results through NVSHMEM's names. The core's own tests go deeper.
#include <nvshmem.h>
#include <nvshmemx.h>

#include <algorithm>
#include <numeric>

#include "../harness.hpp"

using namespace test;

namespace {

#define NV(base) SCOPED_IN(nvshmem, nvshmemx, base)
NV(int_put);
NV(get32_nbi);
NV(int_iput);
NV(putmem_signal);
NV(int_broadcast);
NV(int_fcollect);
NV(alltoallmem);
NV(int_sum_reduce);
NV(int_max_reducescatter);
NV(barrier);

constexpr size_t kCount = 300;

int value(int pe, size_t i) { return static_cast<int>(noise(pe, i) % 1000); }

// `act(scope, dest, source)` must leave `expected(i)` in the first `count` elements.
template <class Act, class Expected>
void check_scopes(size_t count, Act act, Expected expected) {
  for (const Scope scope : kScopes) {
    note("scope", scope);
    const Array<int> dest(kCount * pes()), source(kCount * pes());
    std::vector<int> values(kCount * pes());
    for (size_t i = 0; i < values.size(); ++i) values[i] = value(me(), i);
    source.write(values);
    nvshmem_barrier_all();
    act(scope, dest.data(), source.data());
    settle();
    const std::vector<int> result = dest.read();
    for (size_t i = 0; i < count; ++i) EXPECT(result[i] == expected(i));
  }
}

TEST(transfers_move_the_right_elements) {
  check_scopes(
      kCount, [](Scope s, int* to, int* from) { call<int_put>(s, to, from, kCount, next()); },
      [](size_t i) { return value(previous(), i); });
  check_scopes(
      kCount, [](Scope s, int* to, int* from) { call<get32_nbi>(s, to, from, kCount, next()); },
      [](size_t i) { return value(next(), i); });
  check_scopes(
      40, [](Scope s, int* to, int* from) { call<int_iput>(s, to, from, 2, 3, 20, next()); },
      [](size_t i) { return i % 2 == 0 ? value(previous(), i / 2 * 3) : 0; });
  const Array<uint64_t> signal(1);
  check_scopes(
      kCount,
      [&](Scope s, int* to, int* from) {
        call<putmem_signal>(s, to, from, kCount * sizeof(int), signal.data(), 2, int{NVSHMEM_SIGNAL_ADD}, next());
      },
      [](size_t i) { return value(previous(), i); });
  EXPECT(nvshmem_signal_fetch(signal.data()) == 10);
}

void check_collectives(nvshmem_team_t team, const std::vector<int>& members) {
  const auto size = members.size();
  const auto rank = static_cast<size_t>(std::find(members.begin(), members.end(), me()) - members.begin());
  const auto check = [&](size_t count, auto act, auto expected) {
    check_scopes(
        rank < size ? count : 0,
        [&](Scope s, int* to, int* from) {
          if (rank < size) act(s, to, from);
        },
        expected);
  };
  const auto over = [&](size_t i, auto op) {
    return std::accumulate(members.begin(), members.end(), 0,
                           [&](int total, int pe) { return op(total, value(pe, i)); });
  };
  check(
      kCount, [&](Scope s, int* to, int* from) { call<int_broadcast>(s, team, to, from, kCount, int(size) - 1); },
      [&](size_t i) { return value(members.back(), i); });
  check(
      kCount * size, [&](Scope s, int* to, int* from) { call<int_fcollect>(s, team, to, from, kCount); },
      [&](size_t i) { return value(members[i / kCount], i % kCount); });
  check(
      kCount * size, [&](Scope s, int* to, int* from) { call<alltoallmem>(s, team, to, from, kCount * sizeof(int)); },
      [&](size_t i) { return value(members[i / kCount], rank * kCount + i % kCount); });
  for (const size_t count : {size_t{3}, kCount}) {
    check(
        count,
        [&](Scope s, int* to, int* from) {
          call<barrier>(s, team);
          call<int_sum_reduce>(s, team, to, from, count);
        },
        [&](size_t i) { return over(i, std::plus<>()); });
  }
  check(
      kCount, [&](Scope s, int* to, int* from) { call<int_max_reducescatter>(s, team, to, from, kCount); },
      [&](size_t i) { return over(rank * kCount + i, [](int a, int b) { return std::max(a, b); }); });
}

std::vector<int> members_of(nvshmem_team_t team) {
  std::vector<int> members(static_cast<size_t>(nvshmem_team_n_pes(team)));
  for (size_t i = 0; i < members.size(); ++i) members[i] = nvshmem_team_translate_pe(team, int(i), NVSHMEM_TEAM_WORLD);
  return members;
}

TEST(collectives_work_on_the_world) {
  std::vector<int> all(static_cast<size_t>(pes()));
  std::iota(all.begin(), all.end(), 0);
  check_collectives(NVSHMEM_TEAM_WORLD, all);
}

TEST(the_predefined_teams_follow_the_nodes) {
  const char* given = std::getenv("KSHMEM_NODE_SIZE");
  const int width = given != nullptr ? std::stoi(given) : pes();
  std::vector<int> node, same_rank;
  for (int pe = 0; pe < pes(); ++pe) {
    if (pe / width == me() / width) node.push_back(pe);
    if (pe % width == me() % width) same_rank.push_back(pe);
  }
  EXPECT(members_of(NVSHMEMX_TEAM_NODE) == node);
  const Array<int> word(1);
  const std::vector<int> shared = members_of(NVSHMEM_TEAM_SHARED);
  for (const int pe : shared) EXPECT(nvshmem_ptr(word.data(), pe) != nullptr);
  const char* path = std::getenv("KSHMEM_PATH");
  EXPECT(path == nullptr || std::strcmp(path, "direct") != 0 || shared == node);
  EXPECT(members_of(NVSHMEMX_TEAM_SAME_MYPE_NODE) == same_rank);
  EXPECT(nvshmem_team_my_pe(NVSHMEMX_TEAM_NODE) == me() % width && nvshmem_team_my_pe(NVSHMEM_TEAM_INVALID) == -1);
}

TEST(a_team_from_an_id_has_any_pes_in_any_order_and_can_be_split) {
  std::vector<int> wanted;
  for (const int pe : {2, 0, 3, 4}) {
    if (pe < pes()) wanted.push_back(pe);
  }
  const Array<uint64_t> id(1);
  nvshmem_team_config_t config = NVSHMEM_TEAM_CONFIG_INITIALIZER;
  EXPECT(nvshmemx_team_get_uniqueid(&config.uniqueid) == NVSHMEMX_SUCCESS);
  id.write({config.uniqueid});
  nvshmem_barrier_all();
  config.uniqueid = nvshmem_uint64_g(id.data(), 1 % pes());
  config.num_contexts = 3;
  const auto index = static_cast<int>(std::find(wanted.begin(), wanted.end(), me()) - wanted.begin());
  const auto size = static_cast<int>(wanted.size());
  for (int use = 0; use < 2; ++use) {
    nvshmem_team_t team = NVSHMEM_TEAM_INVALID, part = NVSHMEM_TEAM_INVALID;
    if (index < size) {
      EXPECT(nvshmemx_team_init(&team, &config,
                                NVSHMEM_TEAM_CONFIG_MASK_UNIQUEID | NVSHMEM_TEAM_CONFIG_MASK_NUM_CONTEXTS, size,
                                index) == 0);
      nvshmem_team_config_t told = NVSHMEM_TEAM_CONFIG_INITIALIZER;
      nvshmem_team_get_config(team, &told);
      EXPECT(members_of(team) == wanted && nvshmem_team_my_pe(team) == index && told.num_contexts == 3);
      EXPECT(nvshmem_team_split_strided(team, size - 1, -1, size, nullptr, 0, &part) == 0);
      EXPECT(members_of(part) == std::vector<int>(wanted.rbegin(), wanted.rend()));
    }
    if (use == 0) check_collectives(team, wanted);
    nvshmem_team_destroy(part);
    nvshmem_team_destroy(team);
  }
  nvshmem_team_t row = NVSHMEM_TEAM_INVALID, column = NVSHMEM_TEAM_INVALID;
  EXPECT(nvshmem_team_split_2d(NVSHMEM_TEAM_WORLD, 2, nullptr, 0, &row, nullptr, 0, &column) == 0);
  EXPECT(nvshmem_team_my_pe(row) == me() % 2 && nvshmem_team_my_pe(column) == me() / 2);
  nvshmem_team_destroy(row);
  nvshmem_team_destroy(column);
}

struct Words {
  __host__ __device__ static void run(uint64_t* words, int* line) {
    nvshmem_uint64_atomic_set(words, 6, next());
    nvshmem_fence();
    CLAIM(line, nvshmem_uint64_atomic_fetch_add(words, 1, next()) == 6);
    CLAIM(line, nvshmem_uint64_atomic_compare_swap(words, 7, 12, next()) == 7);
    CLAIM(line, nvshmem_uint64_atomic_fetch_xor(words, 5, next()) == 12 && nvshmem_uint64_g(words, next()) == 9);
    nvshmem_uint64_p(words + 1, 4, next());
    nvshmemx_uint64_signal(words + 2, 4, next());
    nvshmem_quiet();
    nvshmemx_signal_op(words + 3, 4, NVSHMEM_SIGNAL_SET, next());
    CLAIM(line, nvshmem_signal_wait_until(words + 3, NVSHMEM_CMP_GT, 0) == 4);
    nvshmem_uint64_wait_until_all(words + 1, 3, nullptr, NVSHMEM_CMP_EQ, 4);
    CLAIM(line, nvshmem_uint64_test_any(words, 4, nullptr, NVSHMEM_CMP_GE, 5) == 0);
    CLAIM(line, nvshmem_ptr(words, nvshmem_my_pe()) == words &&
                    nvshmem_ptr(static_cast<void*>(&line), nvshmem_my_pe()) == nullptr);
    CLAIM(line, nvshmemx_mc_ptr(NVSHMEM_TEAM_WORLD, words) == nullptr && nvshmem_barrier(NVSHMEMX_TEAM_NODE) == 0);
  }
};

TEST(atomics_waits_and_queries_work_on_the_host_and_in_kernels) {
  for (const Scope scope : {kHost, kThread}) {
    const Array<uint64_t> words(4);
    const Verdict verdict(scope);
    run_from<Words>(scope, words.data(), verdict.line());
    EXPECT_CLAIMS(verdict);
  }
  const Array<int> on_host(1, kHostHeap);
  EXPECT(nvshmem_ptr(on_host.data(), me()) == nullptr);
  char name[NVSHMEM_MAX_NAME_LEN];
  nvshmem_info_get_name(name);
  int major = 0, minor = 0, patch = -1;
  nvshmemx_vendor_get_version_info(&major, &minor, &patch);
  EXPECT(std::strchr(name, 'v') == std::strstr(name, "v3.9.1") &&
         major * 10000 + minor * 100 + patch == NVSHMEM_VENDOR_VERSION);
  EXPECT(nvshmemx_init_status() == NVSHMEM_STATUS_IS_INITIALIZED);
}

TEST(a_get_on_a_stream_comes_after_the_streams_work) {
  const Array<long> word(1);
  nvshmemx_long_p_on_stream(word.data(), 7 + me(), me(), nullptr);
  nvshmemx_barrier_all_on_stream(nullptr);
  EXPECT(nvshmemx_long_g_on_stream(word.data(), next(), nullptr) == 7 + next());
}

__global__ void write_late(int* word) {
  for (int i = 0; i < 50; ++i) kshmem::platform::sleep(1000000);
  *word = 7;
}

TEST(calloc_and_the_team_calls_come_after_the_default_stream) {
  auto* freed = static_cast<int*>(nvshmem_malloc(sizeof(int)));
  shmemx::launch(write_late, 1, 1, nullptr, freed);
  nvshmem_free(freed);
  auto* word = static_cast<int*>(nvshmem_calloc(1, sizeof(int)));
  shmemx::synchronize();
  EXPECT(word == freed && nvshmem_int_g(word, me()) == 0);

  nvshmem_team_t team = NVSHMEM_TEAM_INVALID;
  shmemx::launch(write_late, 1, 1, nullptr, word);
  EXPECT(nvshmem_team_split_strided(NVSHMEM_TEAM_WORLD, 0, 1, pes(), nullptr, 0, &team) == 0);
  EXPECT(nvshmem_int_atomic_swap(word, 0, me()) == 7);
  shmemx::launch(write_late, 1, 1, nullptr, word);
  nvshmem_team_destroy(team);
  EXPECT(nvshmem_int_g(word, me()) == 7);
  nvshmem_free(word);
}

// A collective of one member has nothing else to wait for.
TEST(a_host_collective_gives_a_busy_default_stream_some_time) {
  using Clock = std::chrono::steady_clock;
  const Array<int> words(2);
  shmemx::launch(write_late, 1, 1, nullptr, words.data() + 1);
  Clock::duration quickest = Clock::duration::max();
  for (int turn = 0; turn < 3; ++turn) {
    const Clock::time_point start = Clock::now();
    nvshmem_int_broadcast(NVSHMEM_TEAM_MC_SHARED, words.data(), words.data(), 1, 0);
    quickest = std::min(quickest, Clock::now() - start);
  }
  EXPECT(quickest >= std::chrono::microseconds(50) || nvshmem_int_g(words.data() + 1, me()) == 7);
  shmemx::synchronize();
}

__global__ void use_queues(short* data, uint64_t* signal, nvshmemx_qp_handle_t queue, int* line) {
  if (threadIdx.x == 0) nvshmemx_qp_short_p(data, static_cast<short>(me() + 1), next(), queue);
  nvshmemx_qp_quiet_block(NVSHMEMX_PE_ALL, &queue, 1);
  nvshmemx_barrier_all_block();
  nvshmemx_qp_short_put_signal_block(data + 1, data, 1, signal, 1, NVSHMEM_SIGNAL_ADD, previous(), queue);
  nvshmemx_put6_signal_block(data + 2, data, 1, signal, 1, NVSHMEM_SIGNAL_ADD, previous());
  nvshmem_signal_wait_until(signal, NVSHMEM_CMP_EQ, 2);
  CLAIM(line, data[1] == me() + 1 && data[2] == me() + 1 && nvshmemx_qp_short_g(data, next(), queue) == me() + 1);
}

TEST(queue_pairs_carry_transfers) {
  const Array<short> data(3);
  const Array<uint64_t> signal(1);
  const Verdict verdict(kBlock);
  nvshmemx_qp_handle_t* queues = nullptr;
  EXPECT(nvshmemx_qp_create(2, &queues) == NVSHMEMX_SUCCESS && queues[0] != queues[1]);
  shmemx::launch(use_queues, 1, 32, nullptr, data.data(), signal.data(), queues[1], verdict.line());
  EXPECT_CLAIMS(verdict);
  std::free(queues);
}

// Only the second run of 128 threads takes part.
__global__ void meet_in_warp_groups(int* slots, int* line) {
  if (threadIdx.x < 128) return;
  for (int round = 1; round <= 6; ++round) {
    int* row = slots + round % 2 * 128;
    nvshmem_int_p(row + threadIdx.x % 128, round, next());
    nvshmemx_barrier_warpgroup(NVSHMEM_TEAM_WORLD);
    CLAIM(line, row[127 - threadIdx.x % 128] == round);
  }
}

__global__ void find_largest(double2* pairs, int* line) {
  if (threadIdx.x == 0) pairs[0] = {me() == pes() / 2 ? 5.0 : -1.0 * me(), 100.0 + me()};
  nvshmemx_double2_maxloc_reduce_block(NVSHMEM_TEAM_WORLD, pairs + 1, pairs, 1);
  const int winner = pes() / 2;
  CLAIM(line, pairs[1].x == 5.0 && pairs[1].y == 100.0 + winner);
}

TEST(warp_groups_meet_and_maxloc_finds_the_place) {
  const Array<int> slots(256);
  const Array<double2> pairs(2);
  const Verdict verdict(kBlock);
  shmemx::launch(meet_in_warp_groups, 1, 256, nullptr, slots.data(), verdict.line());
  shmemx::launch(find_largest, 1, 64, nullptr, pairs.data(), verdict.line());
  EXPECT_CLAIMS(verdict);
}

__global__ void count_blocks(unsigned* count) {
  if (threadIdx.x != 0) return;
  nvshmem_uint_atomic_inc(count, next());
  nvshmem_uint_wait_until(count, NVSHMEM_CMP_EQ, gridDim.x);
}

TEST(a_collective_launch_runs_as_many_blocks_as_fit_at_once) {
  const Array<unsigned> count(1);
  unsigned* word = count.data();
  void* arguments[] = {static_cast<void*>(&word)};
  int most = 0;
  EXPECT(nvshmemx_collective_launch_query_gridsize(reinterpret_cast<const void*>(count_blocks), 256, arguments, 0,
                                                   &most) == 0);
  EXPECT(nvshmemx_collective_launch(count_blocks, 0, 256, arguments, 0, nullptr) == NVSHMEMX_SUCCESS);
  settle();
  EXPECT(most > 0 && count.read()[0] == static_cast<unsigned>(most));
  EXPECT(nvshmemx_collective_launch(count_blocks, 1 << 20, 256, arguments, 0, nullptr) ==
         NVSHMEMX_ERROR_COLLECTIVE_LAUNCH_FAILED);
}

__global__ void use_own_memory(int* plain, int* line) {
  nvshmem_int_p(plain, 5, me());
  nvshmem_int_put(plain + 1, plain, 1, me());
  nvshmem_quiet();
  nvshmem_int_wait_until(plain + 1, NVSHMEM_CMP_EQ, 5);
  nvshmem_int_sum_reduce(NVSHMEM_TEAM_WORLD, plain, plain + 1, 1);
  CLAIM(line, nvshmem_int_g(plain, me()) == 5 * pes());
}

TEST(a_kernel_may_aim_at_any_memory_of_its_own_pe) {
  const Verdict verdict(kThread);
  void* plain = shmemx::malloc_private(2 * sizeof(int));
  shmemx::launch(use_own_memory, 1, 1, nullptr, static_cast<int*>(plain), verdict.line());
  EXPECT_CLAIMS(verdict);
  shmemx::free_private(plain);
}

__global__ void put_from(int* dest, const int* source) { nvshmem_int_put(dest, source, 2, next()); }

TEST(a_registered_host_buffer_is_a_kernels_source) {
  const Array<int> dest(2);
  std::vector<int> buffer(100000, me() + 1);
  EXPECT(nvshmemx_buffer_register(buffer.data(), buffer.size() * sizeof(int)) == NVSHMEMX_SUCCESS);
  EXPECT(nvshmemx_buffer_register(buffer.data(), 4) == NVSHMEMX_ERROR_INVALID_VALUE);
  shmemx::launch(put_from, 1, 1, nullptr, dest.data(), buffer.data() + 99998);
  settle();
  EXPECT(dest.read()[1] == previous() + 1);
  nvshmemx_buffer_unregister_all();
  EXPECT(nvshmemx_buffer_unregister(buffer.data()) == NVSHMEMX_ERROR_INVALID_VALUE);
}

}  // namespace

int main(int argc, char** argv) {
  nvshmem_init();
  const int status = run(argc, argv);
  nvshmem_finalize();
  return status;
}
