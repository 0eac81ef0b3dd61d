// Puts and gets, in every scope and space, against plain copies.
#include "harness.hpp"

using namespace test;

namespace {

SCOPED(putmem);
SCOPED(getmem);
SCOPED(putmem_nbi);
SCOPED(getmem_nbi);
SCOPED(putmem_signal);
SCOPED(put32_signal_nbi);
SCOPED(short_iput);
SCOPED(double_iget);
SCOPED(ibput128);
SCOPED(int_ibget);

using Bytes = std::vector<unsigned char>;

template <class T = unsigned char>
std::vector<T> filled(int pe, size_t count) {
  std::vector<T> values(count);
  for (size_t i = 0; i < count; ++i) values[i] = static_cast<T>(noise(pe, i) % 127 + 1);
  return values;
}

struct Piece {
  size_t to, from, bytes;
};

// Lengths around every threshold, with the two sides aligned alike and not. Gaps between them must stay zero.
std::vector<Piece> pieces(size_t* total) {
  std::vector<Piece> all;
  *total = 0;
  size_t turn = 0;
  for (const size_t bytes :
       {0, 1, 2, 3, 4, 7, 8, 16, 17, 24, 63, 64, 65, 255, 1000, 4096, 4097, 20001, 40000, 300003}) {
    for (const size_t skew : {size_t{0}, size_t{1}, 2 + turn++ % 14}) {
      const size_t to = skew == 0 ? 0 : noise(0, turn + skew) % 16;
      all.push_back({*total + to, *total + (to + (skew == 1 ? 0 : skew)) % 16, bytes});
      *total += (bytes + 48) / 16 * 16;
    }
  }
  return all;
}

template <class Call>
void check_copies(bool put, Scope scope, Space far, Space near) {
  note(put ? "put" : "get", "scope", scope, "far", far, "near", near);
  size_t total = 0;
  const std::vector<Piece> all = pieces(&total);
  const Array<unsigned char> dest(total, put ? far : near), source(total, put ? near : far);
  source.write(filled(me(), total));
  settle();
  for (const Piece& piece : all) call<Call>(scope, dest + piece.to, source + piece.from, piece.bytes, next());
  settle();
  const Bytes origin = filled(put ? previous() : next(), total);
  Bytes expected(total);
  for (const Piece& piece : all) std::memcpy(&expected[piece.to], &origin[piece.from], piece.bytes);
  EXPECT(dest.read() == expected);
}

TEST(copies_have_any_length_and_alignment) {
  for (const Scope scope : kScopes) {
    check_copies<putmem>(true, scope, kGpuHeap, kGpuHeap);
    check_copies<getmem>(false, scope, kGpuHeap, kGpuHeap);
    check_copies<putmem_nbi>(true, scope, kGpuHeap, kGpuHeap);
    check_copies<getmem_nbi>(false, scope, kGpuHeap, kGpuHeap);
  }
}

TEST(copies_go_between_any_two_spaces) {
  const Space pairs[][2] = {{kGpuHeap, kHostHeap}, {kHostHeap, kGpuHeap}, {kGlobals, kHostHeap}, {kHostHeap, kGlobals}};
  for (const Scope scope : {kHost, kStream, kBlock}) {
    for (const auto& pair : pairs) {
      check_copies<putmem>(true, scope, pair[0], pair[1]);
      check_copies<getmem>(false, scope, pair[0], pair[1]);
    }
  }
}

TEST(a_copy_that_is_made_again_carries_the_new_data) {
  constexpr size_t kBytes = 5000;
  const Array<unsigned char> source(kBytes), pushed(kBytes), pulled(kBytes);
  repeat_with_pauses([&](int round) {
    source.write(filled(round + me(), kBytes));
    settle();
    call<putmem>(kBlock, pushed.data(), source.data(), kBytes, next());
    call<getmem_nbi>(kBlock, pulled.data(), source.data(), kBytes, next());
    settle();
    EXPECT(pushed.read() == filled(round + previous(), kBytes) && pulled.read() == filled(round + next(), kBytes));
  });
}

TEST(a_local_buffer_may_be_private_gpu_memory_and_is_free_on_return) {
  constexpr size_t kBytes = 700001;
  auto* own = static_cast<unsigned char*>(shmemx::malloc_private(kBytes));
  for (const Scope scope : kScopes) {
    note("scope", scope);
    const Array<unsigned char> shared(kBytes);
    const Bytes mine = filled(me(), kBytes), zeros(kBytes);
    shmemx::copy(own, mine.data(), kBytes);
    call<putmem>(scope, shared.data(), own, kBytes, next());
    shmemx::copy(own, zeros.data(), kBytes);
    settle();
    EXPECT(shared.read() == filled(previous(), kBytes));
    call<getmem>(scope, own, shared.data(), kBytes, next());
    Bytes back(kBytes);
    shmemx::copy(back.data(), own, kBytes);
    EXPECT(back == mine);
    call<getmem>(scope, own, shared.data() + 8, 8, next());  // a lone word may take another way
    shmemx::copy(back.data(), own, 8);
    EXPECT(std::equal(back.begin(), back.begin() + 8, mine.begin() + 8));
  }
  shmemx::free_private(own);
}

constexpr int kOwn = 24;

__global__ void round_trip_from_stack_and_shared(int* remote, int* line) {
  __shared__ int shared[64];
  int* dynamic = shmemx::dynamic_shared<int>();
  int own[kOwn], back[kOwn];
  const int rank = static_cast<int>(threadIdx.x);
  for (int i = 0; i < kOwn; ++i) own[i] = rank * 100 + i;
  shared[rank] = rank + me();
  shmem_int_put(remote + 64 + rank * kOwn, own, kOwn, next());
  shmemx_int_put_block(remote, shared, 64, next());
  shmemx_quiet_block();
  shmem_int_get(back, remote + 64 + rank * kOwn, kOwn, next());
  shmemx_int_get_block(dynamic, remote, 64, next());
  for (int i = 0; i < kOwn; ++i) CLAIM(line, back[i] == own[i]);
  CLAIM(line, dynamic[63 - rank] == 63 - rank + me());
}

TEST(a_local_buffer_may_be_on_the_stack_or_shared) {
  const Array<int> remote(64 + 64 * kOwn);
  const Verdict verdict(kBlock);
  shmemx::launch(round_trip_from_stack_and_shared, 1, {64, 64 * sizeof(int)}, nullptr, remote.data(), verdict.line());
  EXPECT_CLAIMS(verdict);
}

// Typed names scale their counts, and move whole values.
#define CHECK_TYPE(prefix, N, T)                                                                                    \
  {                                                                                                                 \
    T* typed = static_cast<T*>(memory);                                                                             \
    T values[3], back[4];                                                                                           \
    for (size_t i = 0; i < sizeof(values); ++i) reinterpret_cast<char*>(values)[i] = static_cast<char>(i % 50 + 1); \
    memset(static_cast<void*>(back), 0, sizeof(back));                                                              \
    prefix##N##_put(typed, values, 2, next());                                                                      \
    prefix##N##_p(typed + 2, values[2], next());                                                                    \
    shmem_quiet();                                                                                                  \
    prefix##N##_get(back, typed + 1, 2, next());                                                                    \
    back[2] = prefix##N##_g(typed, next());                                                                         \
    CLAIM(line, same(back, values + 1, 2 * sizeof(T)) && same(back + 2, values, sizeof(T)));                        \
    CLAIM(line, reinterpret_cast<char*>(back + 3)[0] == 0);                                                         \
  }

__host__ __device__ bool same(const void* a, const void* b, size_t bytes) {
  for (size_t i = 0; i < bytes; ++i) {
    if (static_cast<const char*>(a)[i] != static_cast<const char*>(b)[i]) return false;
  }
  return true;
}

struct EveryType {
  __host__ __device__ static void run(void* memory, int* line) {
    KSHMEM_NUMBERS(CHECK_TYPE, shmem)
    KSHMEM_HALVES(CHECK_TYPE, shmemx)
  }
};

TEST(every_type_has_p_g_put_and_get) {
  for (const Scope scope : {kHost, kThread}) {
    for (const Space space : kSpaces) {
      note("scope", scope, "space", space);
      const Array<double> memory(4, space);
      const Verdict verdict(scope);
      run_from<EveryType>(scope, static_cast<void*>(memory.data()), verdict.line());
      EXPECT_CLAIMS(verdict);
    }
  }
}

// `unit` elements of T make one of the call's. `gap` is between the blocks of the destination.
template <class Call, class T, class... Shape>
void check_strided(bool put, Scope scope, Space space, size_t unit, size_t block, size_t blocks, size_t gap,
                   Shape... shape) {
  note("scope", scope, "space", space, "block", block, "gap", gap);
  const size_t to = block + gap, from = block + 1, count = (block + 2) * blocks * unit;
  const Array<T> dest(count, space), source(count, space);
  source.write(filled<T>(me(), count));
  settle();
  call<Call>(scope, dest.data(), source.data(), static_cast<ptrdiff_t>(to), static_cast<ptrdiff_t>(from), shape...,
             next());
  settle();
  const std::vector<T> origin = filled<T>(put ? previous() : next(), count);
  std::vector<T> expected(count);
  for (size_t i = 0; i < blocks; ++i)
    std::memcpy(&expected[i * to * unit], &origin[i * from * unit], block * unit * sizeof(T));
  EXPECT(dest.read() == expected);
}

TEST(strided_and_interleaved_transfers_leave_the_gaps) {
  for (const Scope scope : kScopes) {
    for (const Space space : {kGpuHeap, kGlobals}) {
      check_strided<short_iput, short>(true, scope, space, 1, 1, 150, 2, size_t{150});
      check_strided<short_iput, short>(true, scope, space, 1, 1, 4500, 0, size_t{4500});
      check_strided<ibput128, long>(true, scope, space, 2, 3, 200, 0, size_t{3}, size_t{200});
      check_strided<double_iget, double>(false, scope, space, 1, 1, 33, 2, size_t{33});
      check_strided<ibput128, long>(true, scope, space, 2, 3, 41, 2, size_t{3}, size_t{41});
      check_strided<int_ibget, int>(false, scope, space, 1, 5000, 4, 2, size_t{5000}, size_t{4});
    }
  }
}

TEST(a_signal_is_set_or_added_and_may_be_in_another_space_than_its_data) {
  for (const Scope scope : kScopes) {
    for (const int turn : {0, 1, 2, 3}) {
      note("scope", scope, "turn", turn);
      constexpr size_t kCount = 50000;
      const Array<int> dest(kCount, turn % 2 == 0 ? kGpuHeap : kHostHeap), source(kCount);
      const Array<uint64_t> signal(1, turn / 2 == 0 ? kGpuHeap : kHostHeap);
      source.write(filled<int>(me(), kCount));
      settle();
      call<putmem_signal>(scope, static_cast<void*>(nullptr), static_cast<void*>(nullptr), size_t{0}, signal.data(),
                          uint64_t{5}, SHMEM_SIGNAL_SET, next());
      settle();
      call<put32_signal_nbi>(scope, dest.data(), source.data(), kCount, signal.data(), uint64_t{1} << 63,
                             SHMEM_SIGNAL_ADD, next());
      EXPECT(shmem_signal_wait_until(signal.data(), SHMEM_CMP_GT, 5) == (uint64_t{1} << 63) + 5);
      std::vector<int> arrived(kCount);
      shmem_int_get(arrived.data(), dest.data(), kCount, me());
      EXPECT(arrived == filled<int>(previous(), kCount));
    }
  }
}

TEST(the_gpu_heap_grows_and_keeps_what_it_held) {
  const Array<int> early(1000);
  early.write(filled<int>(me(), 1000));
  const size_t count = (kEmulated ? size_t{12} : size_t{300}) << 20;
  auto* late = static_cast<int*>(shmemx_malloc_gpu(count * sizeof(int)));
  if (late == nullptr) return EXPECT(false && "the heap has grown");
  call<putmem>(kBlock, late + count - 1000, early.data(), 1000 * sizeof(int), next());
  settle();
  std::vector<int> arrived(1000);
  shmemx::copy(arrived.data(), late + count - 1000, 1000 * sizeof(int));
  EXPECT(arrived == filled<int>(previous(), 1000));
  late = static_cast<int*>(shmem_realloc(late, 2 * count * sizeof(int)));
  shmemx::copy(arrived.data(), late + count - 1000, 1000 * sizeof(int));
  EXPECT(arrived == filled<int>(previous(), 1000));
  shmem_free(late);
}

}  // namespace

int main(int argc, char** argv) { return run(argc, argv); }
