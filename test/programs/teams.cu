// Many teams: a pool with one for each block, and teams whose members have no free slot in common.
#include <nvshmem.h>

#include <utility>

#include "harness.hpp"

using namespace test;

namespace {

constexpr int kCount = 3000;  // more than the smallest scratch area holds

int limit() {
  const char* teams = std::getenv("NVSHMEM_MAX_TEAMS");
  EXPECT(teams != nullptr);
  return std::stoi(teams);
}

shmem_team_t copy_of(shmem_team_t parent) {
  shmem_team_t team = SHMEM_TEAM_INVALID;
  shmem_team_split_strided(parent, 0, 1, shmem_team_n_pes(parent), nullptr, 0, &team);
  return team;
}

__host__ __device__ size_t room() { return size_t{kCount} * (1 + pes()); }

// Each block has a team of all PEs, and takes every algorithm once: LL, one-shot and those for large data.
__global__ void collectives_by_block(const shmem_team_t* teams, int* memory, int* line) {
  shmem_team_t team = teams[blockIdx.x];
  const int block = static_cast<int>(blockIdx.x);
  int *source = memory + block * room(), *dest = source + kCount;
  for (int i = static_cast<int>(threadIdx.x); i < kCount; i += static_cast<int>(blockDim.x))
    source[i] = block + i + me();
  shmemx_team_sync_block(team);
  const int counts[] = {2, 100, kCount};
  for (const int count : counts) {
    const int last = count - 1;
    shmemx_int_sum_reduce_block(team, dest, source, count);
    CLAIM(line, dest[last] == (block + last) * pes() + pes() * (pes() - 1) / 2);
    shmemx_team_sync_block(team);
    shmemx_int_fcollect_block(team, dest, source, count);
    for (int pe = 0; pe < pes(); ++pe) CLAIM(line, dest[pe * count + last] == block + last + pe);
    shmemx_team_sync_block(team);
    shmemx_int_collect_block(team, dest, source, me() == 0 ? 1 : count);
    CLAIM(line, pes() == 1 || dest[1 + last] == block + last + 1);
    shmemx_team_sync_block(team);
  }
}

void run_blocks_on(const std::vector<shmem_team_t>& teams) {
  const Array<shmem_team_t> handles(teams.size());
  const Array<int> memory(teams.size() * room());
  const Verdict verdict(kBlock);
  handles.write(teams);
  shmemx::launch(collectives_by_block, static_cast<unsigned>(teams.size()), 64, nullptr, handles.data(), memory.data(),
                 verdict.line());
  EXPECT_CLAIMS(verdict);
}

void run_host_on(shmem_team_t team) {
  const Array<int> source(kCount, kHostHeap), dest(kCount, kHostHeap);
  source.write(std::vector<int>(kCount, me() + 1));
  for (const size_t count : {1, kCount}) {
    shmem_team_sync(team);
    shmem_int_sum_reduce(team, dest.data(), source.data(), count);
    EXPECT(dest.read(count) == std::vector<int>(count, pes() * (pes() + 1) / 2));
  }
}

TEST(a_pe_can_be_in_as_many_teams_as_the_setting_says) {
  std::vector<shmem_team_t> teams;
  for (shmem_team_t team = nullptr; (team = copy_of(SHMEM_TEAM_WORLD)) != SHMEM_TEAM_INVALID;) teams.push_back(team);
  EXPECT(teams.size() == static_cast<size_t>(limit()));
  run_host_on(teams.back());
  run_blocks_on({teams.front(), teams.back()});
  for (shmem_team_t team : teams) shmem_team_destroy(team);
}

TEST(each_of_128_blocks_runs_collectives_on_its_own_team) {
  std::vector<shmem_team_t> teams(128);
  for (shmem_team_t& team : teams) EXPECT((team = copy_of(SHMEM_TEAM_WORLD)) != SHMEM_TEAM_INVALID);
  run_blocks_on(teams);
  for (shmem_team_t team : teams) shmem_team_destroy(team);
}

// Each PE fills its slots with teams of itself alone, and frees three that no other PE frees.
TEST(members_need_no_free_slot_in_common) {
  shmem_team_t alone = SHMEM_TEAM_INVALID, all = SHMEM_TEAM_INVALID;
  EXPECT(shmem_team_split_2d(SHMEM_TEAM_WORLD, 1, nullptr, 0, &alone, nullptr, 0, &all) == 0);
  shmem_team_destroy(all);
  std::vector<shmem_team_t> fillers{alone};
  while (fillers.size() < static_cast<size_t>(limit())) fillers.push_back(copy_of(alone));
  for (int i = 0; i < 3; ++i)
    shmem_team_destroy(std::exchange(fillers[1 + i + me() * (limit() - 1) / pes()], SHMEM_TEAM_INVALID));

  std::vector<shmem_team_t> teams{copy_of(SHMEM_TEAM_WORLD)};
  teams.push_back(copy_of(teams[0]));
  const Array<nvshmemx_team_uniqueid_t> id(1, kHostHeap);
  if (me() == 0) EXPECT(nvshmemx_team_get_uniqueid(id.data()) == 0);
  settle();
  nvshmem_team_config_t config{};
  shmem_getmem(&config.uniqueid, id.data(), sizeof(config.uniqueid), 0);
  nvshmem_team_t joined = NVSHMEM_TEAM_INVALID;
  EXPECT(nvshmemx_team_init(&joined, &config, NVSHMEM_TEAM_CONFIG_MASK_UNIQUEID, pes(), me()) == 0);
  EXPECT(teams[0] != SHMEM_TEAM_INVALID && teams[1] != SHMEM_TEAM_INVALID);
  EXPECT(copy_of(SHMEM_TEAM_WORLD) == SHMEM_TEAM_INVALID);

  for (shmem_team_t team : teams) run_host_on(team);
  run_blocks_on(teams);
  nvshmem_team_destroy(joined);
  for (shmem_team_t team : teams) shmem_team_destroy(team);
  for (shmem_team_t team : fillers) shmem_team_destroy(team);
}

}  // namespace

int main(int argc, char** argv) { return run(argc, argv); }
