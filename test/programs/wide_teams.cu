// The small collectives of teams that have more than eight members on several nodes, and so go by a tree.
#include <cmath>

#include "harness.hpp"

using namespace test;

namespace {

SCOPED(int_broadcast);
SCOPED(int_collect);
SCOPED(int_fcollect);
SCOPED(int_alltoall);
SCOPED(int_sum_reduce);
SCOPED(int_sum_inscan);
SCOPED(int_sum_exscan);
SCOPED(float_sum_reduce);
SCOPED_AS(shmemx, int_sum_reducescatter);

enum Kind : int { kReduce, kInscan, kAlltoall, kExscan, kBroadcast, kScatter, kFcollect, kCollect, kKinds };

struct Step {
  Kind kind;
  size_t count;
  bool in_place;
  int seed;

  int value(int member, size_t i) const { return static_cast<int>(noise(seed + member, i) % 1000) + 1; }
  int root(int size) const { return seed % size; }
  size_t given(int member, int size) const {
    if (kind == kCollect) return member % 3 == seed % 3 ? 0 : count + static_cast<size_t>(member % 2);
    return kind == kScatter || kind == kAlltoall ? count * size : count;
  }

  std::vector<int> expected(int rank, int size) const {
    std::vector<int> result;
    if (kind == kFcollect || kind == kCollect || kind == kAlltoall) {
      for (int member = 0; member < size; ++member) {
        for (size_t i = 0; i < (kind == kAlltoall ? count : given(member, size)); ++i)
          result.push_back(value(member, kind == kAlltoall ? count * rank + i : i));
      }
      return result;
    }
    const int first = kind == kBroadcast ? root(size) : 0;
    const int end = kind == kBroadcast ? first + 1 : kind == kInscan ? rank + 1 : kind == kExscan ? rank : size;
    result.resize(count);
    for (int member = first; member < end; ++member) {
      for (size_t i = 0; i < count; ++i) result[i] += value(member, kind == kScatter ? count * rank + i : i);
    }
    return result;
  }

  void make(Scope scope, shmem_team_t team, int* dest, int* source) const {
    const int size = shmem_team_n_pes(team);
    switch (kind) {
      case kReduce: return call<int_sum_reduce>(scope, team, dest, source, count);
      case kInscan: return call<int_sum_inscan>(scope, team, dest, source, count);
      case kExscan: return call<int_sum_exscan>(scope, team, dest, source, count);
      case kAlltoall: return call<int_alltoall>(scope, team, dest, source, count);
      case kBroadcast: return call<int_broadcast>(scope, team, dest, source, count, root(size));
      case kScatter: return call<int_sum_reducescatter>(scope, team, dest, source, count);
      case kFcollect: return call<int_fcollect>(scope, team, dest, source, count);
      default: return call<int_collect>(scope, team, dest, source, given(shmem_team_my_pe(team), size));
    }
  }
};

// Every kind at each size. Calls follow each other with nothing in between, and each has arrays of its own.
void check_calls(Scope scope, Space space, shmem_team_t team, const std::vector<size_t>& counts) {
  std::vector<Step> steps;
  std::vector<size_t> starts{0};
  for (const size_t count : counts) {
    for (int kind = 0; kind < 2 * kKinds; ++kind) {
      const int seed = static_cast<int>(steps.size());
      steps.push_back({static_cast<Kind>(kind % kKinds), count, kind >= kKinds && kind % kKinds != kCollect, seed});
      starts.push_back(starts.back() + (count + 1) * pes() + 1);
    }
  }
  const Array<int> dest(starts.back(), space), source(starts.back(), space);
  const int rank = shmem_team_my_pe(team), size = shmem_team_n_pes(team);
  if (rank < 0) return;
  std::vector<int> before(starts.back()), given(starts.back());
  for (size_t s = 0; s < steps.size(); ++s) {
    for (size_t i = 0; i < steps[s].given(rank, size); ++i)
      (steps[s].in_place ? before : given)[starts[s] + i] = steps[s].value(rank, i);
  }
  dest.write(before);
  source.write(given);
  for (size_t s = 0; s < steps.size(); ++s)
    steps[s].make(scope, team, dest + starts[s], (steps[s].in_place ? dest : source) + starts[s]);
  shmemx::synchronize();
  const std::vector<int> after = dest.read();
  for (size_t s = 0; s < steps.size(); ++s) {
    const Step& step = steps[s];
    note("scope", scope, "space", space, "kind", step.kind, "count", step.count, "in place", step.in_place);
    const std::vector<int> expected = step.expected(rank, size);
    for (size_t i = 0; i < expected.size(); ++i) EXPECT(after[starts[s] + i] == expected[i]);
    EXPECT(step.in_place || after[starts[s] + expected.size()] == 0);
  }
}

shmem_team_t split(int start, int stride, int size) {
  shmem_team_t team = SHMEM_TEAM_INVALID;
  EXPECT(shmem_team_split_strided(SHMEM_TEAM_WORLD, start, stride, size, nullptr, 0, &team) == 0);
  return team;
}

// With 1,700 elements a reduction takes two passes, and a collect is too large for the tree.
TEST(hosts_get_the_right_results_back_to_back) { check_calls(kHost, kHostHeap, SHMEM_TEAM_WORLD, {1, 18, 100, 1700}); }

TEST(so_does_every_scope_in_either_heap) {
  for (const Scope scope : kScopes) check_calls(scope, kGpuHeap, SHMEM_TEAM_WORLD, {19});
  check_calls(kBlock, kGpuHeap, SHMEM_TEAM_WORLD, {1, 1700});
  check_calls(kWarp, kHostHeap, SHMEM_TEAM_WORLD, {19});
}

TEST(so_does_a_team_that_runs_backwards_and_leaves_one_out) {
  shmem_team_t team = split(pes() - 1, -1, pes() - 1);
  check_calls(kHost, kGlobals, team, {3, 21});
  shmem_team_destroy(team);
}

// All slots are taken but one on the odd PEs and another on the even ones. KSHMEM_MAX_TEAMS must add small slots.
TEST(so_does_a_team_whose_members_have_small_areas_in_different_slots) {
  std::vector<shmem_team_t> all;
  for (shmem_team_t team{}; shmem_team_split_strided(SHMEM_TEAM_WORLD, 0, 1, pes(), nullptr, 0, &team) == 0;)
    all.push_back(team);
  EXPECT(all.size() > 64);
  shmem_team_destroy(all.back());
  all.back() = split(0, 2, (pes() + 1) / 2);
  shmem_team_destroy(all.front());
  all.front() = split(1, 2, pes() / 2);
  shmem_team_t team = split(0, 1, pes());
  check_calls(kHost, kHostHeap, team, {1, 5, 250});
  check_calls(kBlock, kGpuHeap, team, {5, 250});
  shmem_team_destroy(team);
  for (shmem_team_t other : all) shmem_team_destroy(other);
}

TEST(an_active_set_gets_them_too_and_its_sync_array_back) {
  constexpr int kCount = 1700;
  const Array<long> sync(SHMEM_SYNC_SIZE, kHostHeap);
  const Array<int> data(kCount, kHostHeap), work(kCount, kHostHeap), parts(2 * pes(), kHostHeap);
  for (int round = 0; round < 3 && me() != 0; ++round) {
    const int size = pes() - 1;
    for (int i = 0; i < kCount; ++i) data.data()[i] = me() + i;
    shmem_collect32(parts.data(), data.data(), me() % 2 == 0 ? 0 : 2, 1, 0, size, sync.data());
    for (int i = 0; i < pes() / 2 * 2; ++i) EXPECT(parts.data()[i] == i + 1);
    shmem_fcollect32(parts.data(), data.data(), 2, 1, 0, size, sync.data());
    for (int i = 0; i < 2 * size; ++i) EXPECT(parts.data()[i] == i / 2 + 1 + i % 2);
    shmem_int_sum_to_all(data.data(), data.data(), kCount, 1, 0, size, work.data(), sync.data());
    for (int i = 0; i < kCount; ++i) EXPECT(data.data()[i] == size * pes() / 2 + size * i);
    shmem_barrier(1, 0, size, sync.data());
  }
  settle();
  EXPECT(sync.read() == std::vector<long>(SHMEM_SYNC_SIZE, SHMEM_SYNC_VALUE));
}

TEST(a_sum_has_the_same_bits_on_every_pe_whoever_comes_late) {
  constexpr size_t kCount = 300;
  const Array<float> dest(kCount, kHostHeap), source(kCount, kHostHeap);
  for (size_t i = 0; i < kCount; ++i)
    source.data()[i] =
        std::ldexp(static_cast<float>(noise(me(), i) % 999) / 7, static_cast<int>(noise(me() + 99, i) % 16));
  std::vector<float> first(kCount);
  for (int late = 0; late < 4; ++late) {
    if (me() % 4 == late) std::this_thread::sleep_for(std::chrono::milliseconds(20));
    call<float_sum_reduce>(kHost, SHMEM_TEAM_WORLD, dest.data(), source.data(), kCount);
    settle();
    if (late == 0) shmem_float_get(first.data(), dest.data(), kCount, 0);
    EXPECT(dest.read() == first);
    settle();
  }
}

}  // namespace

int main(int argc, char** argv) { return run(argc, argv); }
