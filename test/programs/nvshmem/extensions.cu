// What NVSHMEM has added since 3.5 apart from tiles, and collectives whose source is private memory.
#define NVSHMEMX_ENABLE_TRANSPORT_POLICY
#include <nvshmemx.h>

#include "../harness.hpp"

using namespace test;

namespace {

#define NV(base) SCOPED_IN(nvshmem, nvshmemx, base)
NV(int_broadcast);
NV(int_fcollect);
NV(int_alltoall);
NV(int_sum_reduce);

int value(int pe, size_t i) { return static_cast<int>(noise(pe, i) % 1000); }

TEST(a_collectives_source_may_be_private_memory) {
  const auto members = static_cast<size_t>(pes());
  for (const size_t count : {size_t{3}, size_t{700}, size_t{150000}}) {
    const Array<int> dest(count * members);
    std::vector<int> values(count * members);
    for (size_t i = 0; i < values.size(); ++i) values[i] = value(me(), i);
    auto* source = static_cast<int*>(shmemx::malloc_private(values.size() * sizeof(int)));
    shmemx::copy(source, values.data(), values.size() * sizeof(int));
    const auto expect = [&](size_t elements, auto expected) {
      settle();
      const std::vector<int> result = dest.read();
      for (size_t i = 0; i < elements; ++i) EXPECT(result[i] == expected(i));
      settle();
    };
    for (const Scope scope : {kHost, kStream, kBlock}) {
      note("count", count, "scope", scope);
      call<int_broadcast>(scope, NVSHMEM_TEAM_WORLD, dest.data(), source, count, pes() - 1);
      expect(count, [&](size_t i) { return value(pes() - 1, i); });
      call<int_fcollect>(scope, NVSHMEM_TEAM_WORLD, dest.data(), source, count);
      expect(count * members, [&](size_t i) { return value(static_cast<int>(i / count), i % count); });
      call<int_alltoall>(scope, NVSHMEM_TEAM_WORLD, dest.data(), source, count);
      expect(count * members, [&](size_t i) { return value(static_cast<int>(i / count), count * me() + i % count); });
      call<int_sum_reduce>(scope, NVSHMEM_TEAM_WORLD, dest.data(), source, count);
      expect(count, [&](size_t i) {
        int sum = 0;
        for (int pe = 0; pe < pes(); ++pe) sum += value(pe, i);
        return sum;
      });
    }
    shmemx::free_private(source);
  }
}

__host__ __device__ shmemx_half half_of(uint16_t bits) { return kshmem::from_bits<shmemx_half>(bits); }
__host__ __device__ uint16_t bits_of(shmemx_half number) { return static_cast<uint16_t>(kshmem::to_bits(number)); }
constexpr uint16_t kOne = 0x3c00, kTwo = 0x4000, kThree = 0x4200;

struct Atomics {
  __host__ __device__ static void run(shmemx_half* halves, float* single, double* twice, int* line) {
    nvshmem_half_atomic_set(halves + 1, half_of(kOne), next());
    CLAIM(line, bits_of(nvshmemx_half_atomic_fetch_add(halves + 1, half_of(kTwo), next())) == kOne);
    CLAIM(line, bits_of(nvshmem_half_atomic_swap(halves + 1, half_of(kTwo), next())) == kThree);
    CLAIM(line, bits_of(nvshmem_half_atomic_fetch(halves + 1, next())) == kTwo);
    CLAIM(line, bits_of(nvshmem_half_atomic_fetch(halves, next())) == 0);
    nvshmemx_float_atomic_add(single, 0.5F, next());
    nvshmemx_double_atomic_add(twice, -2.0, next());
    nvshmem_quiet();
    CLAIM(line, nvshmemx_float_atomic_fetch_add(single, 1.0F, next()) == 0.5F);
    CLAIM(line, nvshmemx_double_atomic_fetch_add(twice, 1.0, next()) == -2.0);
  }
};

__global__ void add_to_neighbouring_halves(shmemx_half* halves) {
  nvshmemx_half_atomic_add(halves + threadIdx.x % 2, half_of(kOne), 0);
}

TEST(real_numbers_have_atomics_and_halves_keep_their_neighbours) {
  for (const Scope scope : {kHost, kThread}) {
    const Array<shmemx_half> halves(2);
    const Array<float> single(1);
    const Array<double> twice(1);
    const Verdict verdict(scope);
    run_from<Atomics>(scope, halves.data(), single.data(), twice.data(), verdict.line());
    EXPECT_CLAIMS(verdict);
  }
  const Array<shmemx_half> halves(2);
  if (me() < 2) shmemx::launch(add_to_neighbouring_halves, 1, 8, nullptr, halves.data());
  settle();
  constexpr uint16_t kEight = 0x4800;
  EXPECT(me() != 0 || (bits_of(halves.read()[0]) == kEight && bits_of(halves.read()[1]) == kEight));
}

constexpr size_t kWords = 40000, kBytes = kWords * sizeof(int);

__global__ void count_bytes_and_reuse_the_source(int* dest, int* source, uint64_t* count, uint64_t start, int* line) {
  nvshmemx_give_smem(nullptr, 0);
  CLAIM(line, nvshmemx_putmem_signal_counted_nbi_block(dest, source, kBytes, count, next()) == NVSHMEMX_SUCCESS);
  nvshmemx_flush_block();
  for (size_t i = threadIdx.x; i < kWords; i += blockDim.x) source[i] = -1;
  nvshmemx_signal_counted_wait_until(count, start + kBytes);
  CLAIM(line, nvshmemx_signal_counted_load(count) == start + kBytes);
  for (size_t i = threadIdx.x; i < kWords; i += blockDim.x) CLAIM(line, dest[i] == previous() + 1);
  nvshmemx_fence_warp();
  nvshmemx_quiet_block();
  nvshmemx_release_smem();
}

TEST(a_counted_signal_tells_of_the_bytes_and_a_flush_frees_their_source) {
  const Array<int> dest(kWords), source(kWords);
  const Array<uint64_t> count(1);
  const Verdict verdict(kBlock);
  constexpr uint64_t kNearTheEnd = ~uint64_t{0} - 9;
  source.write(std::vector<int>(kWords, me() + 1));
  count.write({kNearTheEnd});
  settle();
  shmemx::launch(count_bytes_and_reuse_the_source, 1, 64, nullptr, dest.data(), source.data(), count.data(),
                 kNearTheEnd, verdict.line());
  nvshmemx_flush_on_stream(nullptr);
  EXPECT_CLAIMS(verdict);
  nvshmemx_signal_counted_reset(count.data());
  EXPECT(count.read()[0] == 0);
}

#if defined(KSHMEM_CPU_KERNELS) || (defined(__CUDACC__) && !defined(KSHMEM_HIP_ON_NVIDIA))
constexpr size_t kLent = 32 << 10, kOwn = 4096, kArea = 200000;
constexpr uint32_t kPoison = 0x5a5a5a5a;

struct Loan {
  size_t skew, bytes;  // of the lent memory
  size_t at, count;    // of the transfers
  bool is_used;
};

// Each block has an area of each array. It puts, gets that back, and does both again with its own shared memory.
__global__ void copy_with_lent_memory(Loan loan, uint32_t* source, uint32_t* dest, uint32_t* echo, uint64_t* arrived,
                                      int* line) {
  auto *own = shmemx::dynamic_shared<uint32_t>(), *lent = own + kOwn / 4 + loan.skew / 4;
  const size_t at = kArea * blockIdx.x + loan.at, few = loan.count < kOwn / 4 ? loan.count : kOwn / 4;
  if (threadIdx.x == 0) lent[100] = kPoison;
  nvshmemx_give_smem(lent, loan.bytes);
  __syncthreads();
  nvshmemx_uint32_put_nbi_block(dest + at, source + at, loan.count, next());
  nvshmemx_quiet_block();
  nvshmemx_uint32_get_nbi_block(echo + at, dest + at, loan.count, next());
  nvshmem_quiet();
  __syncthreads();
  for (size_t i = threadIdx.x; i < loan.count; i += blockDim.x) CLAIM(line, echo[at + i] == noise(me(), at + i));
#ifdef KSHMEM_HAS_TMA
  CLAIM(line, (lent[100] != kPoison) == (loan.is_used && nvshmem_ptr(dest, next()) != nullptr));
#endif

  nvshmemx_uint32_get_block(own, dest + at, few, next());
  for (size_t i = threadIdx.x; i < few; i += blockDim.x) own[i] += 1;
  nvshmemx_uint32_put_nbi_block(dest + at, own, few / 2, next());
  nvshmemx_fence_block();
  nvshmemx_uint32_put_signal_nbi_block(dest + at + few / 2, own + few / 2, few - few / 2, arrived + blockIdx.x, 1,
                                       NVSHMEM_SIGNAL_SET, next());
  nvshmem_signal_wait_until(arrived + blockIdx.x, NVSHMEM_CMP_EQ, 1);
  for (size_t i = threadIdx.x; i < few; i += blockDim.x) CLAIM(line, dest[at + i] == noise(previous(), at + i) + 1);

  nvshmemx_flush_block();
  nvshmemx_uint32_put_nbi_block(echo + at, own, few, me());
  nvshmemx_flush_block();
  for (size_t i = threadIdx.x; i < few; i += blockDim.x) own[i] = 0;
  nvshmemx_uint32_put_nbi_block(source + at, own, few, me());  // which the release completes
  nvshmemx_release_smem();
}

TEST(lent_shared_memory_carries_the_copies_that_suit_it_and_the_others_go_without) {
  constexpr unsigned kBlocks = 2;
  std::vector<uint32_t> values(kBlocks * kArea);
  for (size_t i = 0; i < values.size(); ++i) values[i] = noise(me(), i);
  for (const Loan loan :
       {Loan{0, kLent, 0, kArea, true}, Loan{16, kLent, 4, 2052, true}, Loan{0, kLent, 1, 9000, false},
        Loan{0, kLent, 0, 9001, false}, Loan{0, kLent, 0, 64, false}, Loan{4, kLent, 0, 9000, false},
        Loan{0, 1024, 0, 9000, false}, Loan{0, 512, 0, 9000, false}}) {
    note("loan of", loan.bytes, "at", loan.skew, "for", loan.count, "at", loan.at);
    const Array<uint32_t> source(values.size()), dest(values.size()), echo(values.size());
    const Array<uint64_t> arrived(kBlocks);
    const Verdict verdict(kBlock);
    source.write(values);
    settle();
    shmemx::launch(copy_with_lent_memory, kBlocks, {96, kOwn + kLent + 16}, nullptr, loan, source.data(), dest.data(),
                   echo.data(), arrived.data(), verdict.line());
    EXPECT_CLAIMS(verdict);
    const size_t last = (kBlocks - 1) * kArea + loan.at + std::min(loan.count, kOwn / 4) - 1;
    EXPECT(echo.read()[last] == values[last] + 1 && source.read()[last] == 0);
  }
}
#endif

__host__ __device__ bool is_active(uint32_t hints) {
  int active = -1;
  return nvshmemx_region_is_active(hints, &active) == NVSHMEMX_SUCCESS && active == 1;
}

// The host's calls and a block's have other names.
#define USE_REGIONS(start, stop)                                                                       \
  nvshmemx_region_attrs_t attributes = NVSHMEMX_REGION_ATTRS_INITIALIZER;                              \
  nvshmemx_region_handle_t handle = 0, second = 0;                                                     \
  for (attributes.hints = 0; attributes.hints < 2; ++attributes.hints) {                               \
    CLAIM(line, !is_active(NVSHMEMX_REGION_HINT_NONE));                                                \
    CLAIM(line, start(&handle, &attributes) == NVSHMEMX_SUCCESS);                                      \
    CLAIM(line, is_active(0) && is_active(NVSHMEMX_REGION_HINT_BATCH_RMA) == (attributes.hints == 1)); \
    CLAIM(line, start(&second, &attributes) == NVSHMEMX_ERROR_INVALID_VALUE);                          \
    CLAIM(line, stop(handle + 1) == NVSHMEMX_ERROR_INVALID_VALUE);                                     \
    CLAIM(line, stop(handle) == NVSHMEMX_SUCCESS);                                                     \
    CLAIM(line, stop(handle) == NVSHMEMX_ERROR_INVALID_VALUE);                                         \
  }                                                                                                    \
  CLAIM(line, start(&handle, &attributes) == NVSHMEMX_ERROR_INVALID_VALUE)

__global__ void use_regions(int* line) { USE_REGIONS(nvshmemx_region_start_block, nvshmemx_region_stop_block); }

TEST(a_region_is_active_from_its_start_to_its_stop) {
  const Verdict on_host(kHost), in_blocks(kBlock);
  int* line = on_host.line();
  USE_REGIONS(nvshmemx_region_start, nvshmemx_region_stop);
  EXPECT_CLAIMS(on_host);
  shmemx::launch(use_regions, 5, 70, nullptr, in_blocks.line());
  EXPECT_CLAIMS(in_blocks);
}

__global__ void name_routes(long* words, uint64_t* signal, int* line) {
  using namespace nvshmemx;
  using Any = addressing::Auto;
  using AnyWay = transport_policy::Auto;
  constexpr auto kWarp = threadgroup::warp;
  const int by_pointer = nvshmem_ptr(words, next()) != nullptr ? NVSHMEMX_SUCCESS : NVSHMEMX_ERROR_NOT_SUPPORTED;
  CLAIM(line, nvshmemx_rma_capability<addressing::Pointer, transport_policy::SM, kWarp>(words, words, 8, next()) ==
                  by_pointer);
  CLAIM(line, nvshmemx_put<long, addressing::Pointer, transport_policy::SM, kWarp>(words + 1, words, 1, next()) ==
                  by_pointer);
  CLAIM(line, nvshmemx_put_nbi<long, addressing::CFT, AnyWay, kWarp>(words + 2, words, 1, next()) ==
                  NVSHMEMX_ERROR_NOT_SUPPORTED);
  CLAIM(line, nvshmemx_get<long, Any, AnyWay, kWarp>(words + 3, words, 1, pes()) == NVSHMEMX_ERROR_INVALID_VALUE);
  nvshmemx_get_nbi<long, Any, AnyWay, kWarp>(words + 3, words, 1, next());
  nvshmemx_put_signal<long, Any, transport_policy::Network, kWarp>(words + 4, words, 1, signal, 1, NVSHMEM_SIGNAL_ADD,
                                                                   next());
  nvshmemx_signal_op<Any, AnyWay, kWarp>(signal, 2, NVSHMEM_SIGNAL_ADD, next());
  CLAIM(line, nvshmemx_quiet<Any, AnyWay, kWarp>() == NVSHMEMX_SUCCESS);
}

TEST(a_call_that_names_its_route_takes_it_or_does_nothing) {
  const Array<long> words(5);
  const Array<uint64_t> signal(1);
  const Verdict verdict(kWarp);
  words.write({me() + 1L});
  settle();
  shmemx::launch(name_routes, 1, 20, nullptr, words.data(), signal.data(), verdict.line());
  EXPECT_CLAIMS(verdict);
  const long theirs = previous() + 1, by_pointer = nvshmem_ptr(words.data(), previous()) != nullptr ? theirs : 0;
  EXPECT(words.read() == std::vector<long>{me() + 1L, by_pointer, 0, next() + 1L, theirs} && signal.read()[0] == 3);
}

TEST(the_teams_of_multicast_hold_only_the_caller_and_no_new_team_takes_their_handles) {
  const Array<int> word(1);
  word.write({me() + 1});
  std::vector<nvshmem_team_t> made(8);
  for (nvshmem_team_t& team : made) {
    EXPECT(nvshmem_team_split_strided(NVSHMEM_TEAM_WORLD, 0, 1, pes(), nullptr, 0, &team) == 0);
    EXPECT(nvshmem_team_n_pes(team) == pes());
  }
  for (const nvshmem_team_t team : {NVSHMEM_TEAM_MC_SHARED, NVSHMEM_TEAM_CFT_SHARED, NVSHMEM_TEAM_CFT_MC_SHARED}) {
    EXPECT(nvshmem_team_n_pes(team) == 1 && nvshmem_team_translate_pe(team, 0, NVSHMEM_TEAM_WORLD) == me());
    call<int_sum_reduce>(kBlock, team, word.data(), word.data(), 1);
  }
  for (const nvshmem_team_t team : made)
    call<int_sum_reduce>(kBlock, team, word.data(), word.data(), team == made[3] ? 1 : 0);
  settle();
  EXPECT(word.read()[0] == pes() * (pes() + 1) / 2);
  for (const nvshmem_team_t team : made) nvshmem_team_destroy(team);
}

#ifdef KSHMEM_HAS_LAUNCH_CONFIG
__global__ void meet_in_a_grid(unsigned* blocks) {
  cooperative_groups::this_grid().sync();
  *blocks = gridDim.x;
}

TEST(a_collective_launch_takes_cudas_configuration) {
  const Array<unsigned> blocks(1);
  unsigned* word = blocks.data();
  void* arguments[] = {static_cast<void*>(&word)};
  const nvshmemx_collective_launch_attr_t attributes{{dim3(3), dim3(64), 0, nullptr, nullptr, 0}};
  EXPECT(nvshmemx_collective_launch_attr(&attributes, reinterpret_cast<const void*>(meet_in_a_grid), arguments) == 0);
  settle();
  EXPECT(blocks.read()[0] == 3);
}
#endif

TEST(statuses_have_names_and_shared_memory_has_sizes) {
  EXPECT(std::string(nvshmemx_status_string(NVSHMEMX_ERROR_SYMMETRY)) == "NVSHMEMX_ERROR_SYMMETRY");
  EXPECT(std::string(nvshmemx_status_string(-7)) == "NVSHMEMX_ERROR_<unknown>");
  EXPECT(nvshmemx_ask_smem(NVSHMEMX_SMEM_RECOMMENDED) == 65536 && nvshmemx_ask_smem(NVSHMEMX_SMEM_MINIMUM) == 32768);
}

}  // namespace

int main(int argc, char** argv) {
  nvshmem_init();
  const int status = run(argc, argv);
  nvshmem_finalize();
  return status;
}
