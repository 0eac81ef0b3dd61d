// Runs a random program from host threads, a stream and kernels at once, and compares each round with the model.
//   program SEED ROUNDS [SECONDS]    goes on until both are reached
#include <chrono>
#include <thread>

#include "script.hpp"

using namespace test;

namespace {

SCOPED(putmem);
SCOPED(putmem_nbi);
SCOPED(getmem);
SCOPED(getmem_nbi);
SCOPED(iput8);
SCOPED(putmem_signal);
SCOPED(fence);
SCOPED(uint32_broadcast);
SCOPED(uint32_fcollect);
SCOPED(uint32_alltoall);
SCOPED(uint32_sum_reduce);

struct order : fence {
#ifndef KSHMEM_DEVICE_PASS
  static void stream() { shmemx_quiet_on_stream(nullptr); }
#endif
};

struct await_signal {
  __host__ __device__ static void plain(uint64_t* word, uint64_t value) {
    shmem_signal_wait_until(word, SHMEM_CMP_EQ, value);
  }
  __device__ static void warp(uint64_t* word, uint64_t value) {
    if (threadIdx.x % warpSize == 0) plain(word, value);
  }
  __device__ static void block(uint64_t* word, uint64_t value) {
    if (threadIdx.x == 0) plain(word, value);
  }
#ifndef KSHMEM_DEVICE_PASS
  static void stream(uint64_t* word, uint64_t value) {
    shmemx_signal_wait_until_on_stream(word, SHMEM_CMP_EQ, value, nullptr);
  }
#endif
};

// The caller is of that scope already.
template <class Call, class... A>
__host__ __device__ void make(Scope scope, A... arguments) {
#if defined(KSHMEM_DEVICE_PASS) || defined(KSHMEM_CPU_KERNELS)
  if (scope == kWarp) return Call::warp(arguments...);
  if (scope == kBlock) return Call::block(arguments...);
#endif
#ifndef KSHMEM_DEVICE_PASS
  if (scope == kStream) return Call::stream(arguments...);
#endif
  Call::plain(arguments...);
}

__host__ __device__ void perform(const Task& t) {
  auto *word = reinterpret_cast<uint64_t*>(t.to), *other = reinterpret_cast<uint64_t*>(t.other);
  switch (t.verb) {
    case Verb::overwrite:
      make<putmem_nbi>(t.scope, t.to, t.other, t.count, t.pe);
      make<order>(t.scope);
      [[fallthrough]];
    case Verb::put: return make<putmem>(t.scope, t.to, t.from, t.count, t.pe);
    case Verb::put_nbi: return make<putmem_nbi>(t.scope, t.to, t.from, t.count, t.pe);
    case Verb::await: make<await_signal>(t.scope, other, t.value); [[fallthrough]];
    case Verb::get: return make<getmem>(t.scope, t.to, t.from, t.count, t.pe);
    case Verb::get_nbi: return make<getmem_nbi>(t.scope, t.to, t.from, t.count, t.pe);
    case Verb::strided: return make<iput8>(t.scope, t.to, t.from, t.to_stride, t.from_stride, t.count, t.pe);
    case Verb::signal:
      return make<putmem_signal>(t.scope, t.to, t.from, t.count, other, uint64_t{1}, SHMEM_SIGNAL_ADD, t.pe);
    case Verb::store: return shmem_uint64_p(word, t.value, t.pe);
    case Verb::fetch_add: return shmem_uint64_atomic_fetch_add_nbi(other, word, t.value, t.pe);
    case Verb::add:
    case Verb::storm:
      for (size_t i = 0; i < t.count; ++i) shmem_uint64_atomic_add(word, t.value, t.pe);
  }
}

__global__ void __launch_bounds__(kThreads) perform_in_kernel(const Task* tasks, unsigned count) {
  for (unsigned i = blockIdx.x; i < count; i += gridDim.x) {
    const Scope scope = tasks[i].scope;
    const unsigned chosen = i * 37 % kThreads;
    if (scope == kBlock || (scope == kWarp && threadIdx.x / warpSize == chosen / warpSize) ||
        (scope == kThread && threadIdx.x == chosen))
      perform(tasks[i]);
  }
}

// The kernel and the stream's calls may still be running afterwards.
void perform_all(const std::vector<Task>& tasks, Task* on_gpu) {
  shmemx::launch(perform_in_kernel, 3, kThreads, nullptr, on_gpu, static_cast<unsigned>(tasks.size()));
  const auto take = [&](Scope scope, size_t first, size_t step) {
    for (size_t i = first; i < tasks.size(); i += step) {
      if (tasks[i].scope == scope) perform(tasks[i]);
    }
  };
  std::thread helper(take, kHost, 1, 2);
  take(kStream, 0, 1);
  take(kHost, 0, 2);
  helper.join();
}

void meet(const Meeting& m, shmem_team_t team) {
  if (team == SHMEM_TEAM_INVALID) return;
  auto *to = reinterpret_cast<uint32_t*>(m.to), *from = reinterpret_cast<uint32_t*>(m.from);
  switch (m.kind) {
    case Gathering::broadcast: return call<uint32_broadcast>(m.scope, team, to, from, m.words, m.root);
    case Gathering::fcollect: return call<uint32_fcollect>(m.scope, team, to, from, m.words);
    case Gathering::alltoall: return call<uint32_alltoall>(m.scope, team, to, from, m.words);
    case Gathering::sum: return call<uint32_sum_reduce>(m.scope, team, to, from, m.words);
  }
}

// All PEs, all backwards, and every other one.
std::vector<std::vector<int>> make_teams(std::vector<shmem_team_t>& handles) {
  std::vector<std::vector<int>> teams;
  for (const auto& [start, stride, size] : {std::array{0, 1, pes()}, {pes() - 1, -1, pes()}, {0, 2, (pes() + 1) / 2}}) {
    EXPECT(shmem_team_split_strided(SHMEM_TEAM_WORLD, start, stride, size, nullptr, 0, &handles.emplace_back()) == 0);
    teams.emplace_back();
    for (int member = 0; member < size; ++member) teams.back().push_back(start + member * stride);
  }
  return teams;
}

void run_program(uint64_t seed, long rounds, double seconds) {
  const Array<char> spaces[] = {Array<char>(kSpaceBytes, kGpuHeap), Array<char>(kSpaceBytes, kHostHeap),
                                Array<char>(kSpaceBytes, kGlobals)};
  const Array<int> goes_on(1, kHostHeap);
  std::vector<shmem_team_t> teams;
  Script script(seed, {spaces[0].data(), spaces[1].data(), spaces[2].data()}, make_teams(teams));
  for (const Space space : kSpaces) spaces[space].write(script.expected(space));
  auto* on_gpu = static_cast<Task*>(shmemx::malloc_private(static_cast<size_t>(pes()) * 160 * sizeof(Task)));
  const auto end = std::chrono::steady_clock::now() + std::chrono::duration<double>(seconds);
  long done = 0;
  size_t tasks = 0, storm_words = 0;
  do {
    Round round = script.next();
    std::vector<Task> all = round.tasks;
    all.insert(all.end(), round.awaits.begin(), round.awaits.end());
    if (!all.empty()) shmemx::copy(on_gpu, all.data(), all.size() * sizeof(Task));
    settle();
    perform_all(round.tasks, on_gpu);
    meet(round.meeting, teams[round.meeting.team]);
    perform_all(round.awaits, on_gpu + round.tasks.size());
    settle();
    for (const Space space : kSpaces) {
      const std::vector<char> found = spaces[space].read(), &expected = script.expected(space);
      if (found == expected) continue;
      note("seed", seed, "round", done, "space", space, "byte",
           std::mismatch(found.begin(), found.end(), expected.begin()).first - found.begin());
      EXPECT(found == expected);
    }
    tasks += all.size();
    for (const Task& task : all) storm_words += task.verb == Verb::storm ? task.count * kThreads : 0;
    *goes_on.data() = ++done < rounds || std::chrono::steady_clock::now() < end ? 1 : 0;
    shmem_int_max_reduce(SHMEM_TEAM_WORLD, goes_on.data(), goes_on.data(), 1);
  } while (*goes_on.data() != 0);
  shmemx::free_private(on_gpu);
  if (me() != 0) return;
  std::printf("random: %ld rounds match the model; PE 0 had %zu tasks, and atomics for %zu laps of the ring\n", done,
              tasks, storm_words / kshmem::kRingCells);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 3) return 2;
  int level = 0;
  shmem_init_thread(SHMEM_THREAD_MULTIPLE, &level);
  run_program(std::stoull(argv[1]), std::stol(argv[2]), argc > 3 ? std::stod(argv[3]) : 0);
  shmem_finalize();
  return 0;
}
