// Collectives, in every scope and on several teams, against plain loops.
#include <algorithm>
#include <cmath>
#include <functional>

#include "harness.hpp"

using namespace test;

namespace {

SCOPED(broadcastmem);
SCOPED(int_collect);
SCOPED(short_fcollect);
SCOPED(alltoallmem);
SCOPED(long_alltoalls);
SCOPED(int_sum_reduce);
SCOPED(float_sum_reduce);
SCOPED(schar_min_reduce);
SCOPED(ushort_xor_reduce);
SCOPED(long_sum_inscan);
SCOPED(short_sum_exscan);
SCOPED_AS(shmemx, double_max_reducescatter);
SCOPED_AS(shmemx, half_sum_reduce);
SCOPED_AS(shmemx, bfloat16_max_reduce);

struct Setting {
  Scope scope;
  Space space;
  shmem_team_t team;
  int rank, size;
};

// Every PE makes the allocations, and those outside the team skip the call. The second team runs backwards.
void for_each_setting(const std::function<void(const Setting&)>& body) {
  shmem_team_t others = SHMEM_TEAM_INVALID;
  EXPECT(shmem_team_split_strided(SHMEM_TEAM_WORLD, pes() - 1, -2, (pes() + 1) / 2, nullptr, 0, &others) == 0);
  const auto on = [&](Scope scope, Space space, shmem_team_t team) {
    body({scope, space, team, shmem_team_my_pe(team), shmem_team_n_pes(team)});
  };
  for (const Scope scope : kScopes) on(scope, kGpuHeap, SHMEM_TEAM_WORLD);
  on(kHost, kHostHeap, SHMEM_TEAM_WORLD);
  on(kHost, kGlobals, others);
  on(kBlock, kGpuHeap, others);
  on(kWarp, kHostHeap, SHMEM_TEAM_WORLD);
  shmem_team_destroy(others);
}

template <class T>
T value_of(int member, size_t index) {
  return static_cast<T>(static_cast<int>(noise(member, index) % 201) - 100);
}

// Past the size at which a stream uses many blocks and the scratch area is used more than once.
size_t large(const Setting& s, size_t element) {
  return (s.scope == kStream || s.scope == kHost ? 600016 : s.scope == kBlock ? 250000 : 3000) / element;
}

// `run(dest, source)` makes the call, and `expected(i)` is this PE's element i. The element after them must be
// untouched.
template <class T, class Run, class Expected>
void check(const Setting& s, size_t in, size_t out, size_t room, bool in_place, size_t shift, Run run,
           Expected expected) {
  note("scope", s.scope, "space", s.space, "team of", s.size, "in", in, "out", out, "in place", in_place, "shift",
       shift);
  const Array<T> dest(room + 2, s.space), source(room + 2, s.space);
  if (s.rank < 0) return;
  std::vector<T> mine(shift + in);
  for (size_t i = 0; i < in; ++i) mine[shift + i] = value_of<T>(s.rank, i);
  (in_place ? dest : source).write(mine);
  run(dest + shift, (in_place ? dest : source) + shift);
  shmemx::synchronize();
  const std::vector<T> result = dest.read(shift + out + 1);
  for (size_t i = 0; i < out; ++i) EXPECT(result[shift + i] == expected(i));
  EXPECT(in_place || result[shift + out] == T{});
}

template <class Call, class T, class Op>
void check_reduce(const Setting& s, size_t count, bool in_place, size_t shift, Op op) {
  check<T>(
      s, count, count, count, in_place, shift,
      [&](T* dest, T* source) { call<Call>(s.scope, s.team, dest, source, count); },
      [&](size_t i) {
        T total = value_of<T>(0, i);
        for (int member = 1; member < s.size; ++member) total = static_cast<T>(op(total, value_of<T>(member, i)));
        return total;
      });
}

TEST(reductions_are_right_at_every_size_and_in_place) {
  for_each_setting([](const Setting& s) {
    for (const size_t count : {size_t{0}, size_t{1}, size_t{16}, size_t{17}, large(s, 4)}) {
      check_reduce<int_sum_reduce, int>(s, count, count % 2 == 0, 0, std::plus<>());
    }
    for (const size_t count : {7, 1001}) {
      check_reduce<schar_min_reduce, signed char>(s, count, false, 1, [](int a, int b) { return std::min(a, b); });
      check_reduce<ushort_xor_reduce, unsigned short>(s, count, true, count % 3 == 1, std::bit_xor<>());
    }
  });
}

TEST(a_floating_point_sum_has_the_same_bits_on_every_pe_and_each_time) {
  for (const Scope scope : kScopes) {
    for (const size_t count : {13, 5000}) {
      note("scope", scope, "count", count);
      const Array<float> dest(count), source(count);
      std::vector<float> mine(count), first(count);
      const auto term = [](int pe, size_t i) {
        return std::ldexp(value_of<float>(pe, i) / 7, static_cast<int>(noise(pe + 99, i) % 16));
      };
      for (size_t i = 0; i < count; ++i) mine[i] = term(me(), i);
      source.write(mine);
      for (int turn = 0; turn < 2; ++turn) {
        call<float_sum_reduce>(scope, SHMEM_TEAM_WORLD, dest.data(), source.data(), count);
        settle();
        if (turn == 0) shmem_float_get(first.data(), dest.data(), count, 0);
        EXPECT(dest.read() == first);
        settle();
      }
      for (size_t i = 0; i < count; ++i) {
        double exact = 0;
        for (int pe = 0; pe < pes(); ++pe) exact += term(pe, i);
        EXPECT(std::abs(first[i] - exact) < 0.2 * pes());
      }
    }
  }
}

// The bits of a whole number up to 256, which both formats hold exactly.
uint16_t small_whole(int value, int fraction_bits, int bias) {
  const int exponent = std::ilogb(value);
  return static_cast<uint16_t>((exponent + bias) << fraction_bits |
                               ((value << fraction_bits >> exponent) & ((1 << fraction_bits) - 1)));
}

TEST(half_and_bfloat16_reduce_as_numbers) {
  for (const Scope scope : kScopes) {
    note("scope", scope);
    constexpr size_t kCount = 100;
    const Array<uint16_t> halves(kCount), bfloats(kCount);
    halves.write(std::vector<uint16_t>(kCount, small_whole(me() + 1, 10, 15)));
    bfloats.write(std::vector<uint16_t>(kCount, small_whole(me() + 1, 7, 127) | 0x8000));
    auto* half = reinterpret_cast<shmemx_half*>(halves.data());
    auto* bfloat = reinterpret_cast<shmemx_bfloat16*>(bfloats.data());
    call<half_sum_reduce>(scope, SHMEM_TEAM_WORLD, half, half, kCount);
    call<bfloat16_max_reduce>(scope, SHMEM_TEAM_WORLD, bfloat, bfloat, kCount);
    EXPECT(halves.read() == std::vector<uint16_t>(kCount, small_whole(pes() * (pes() + 1) / 2, 10, 15)));
    EXPECT(bfloats.read() == std::vector<uint16_t>(kCount, small_whole(1, 7, 127) | 0x8000));
  }
}

template <class Call, class T>
void check_scan(const Setting& s, size_t count, bool in_place, int members) {
  check<T>(
      s, count, count, count, in_place, 0,
      [&](T* dest, T* source) { call<Call>(s.scope, s.team, dest, source, count); },
      [&](size_t i) {
        T total = 0;
        for (int member = 0; member < members; ++member) total = static_cast<T>(total + value_of<T>(member, i));
        return total;
      });
}

TEST(scans_and_reduce_scatter_give_each_member_its_own) {
  for_each_setting([](const Setting& s) {
    for (const bool in_place : {false, true}) {
      check_scan<long_sum_inscan, long>(s, in_place ? 3 : large(s, 8), in_place, s.rank + 1);
      check_scan<short_sum_exscan, short>(s, in_place ? 777 : 1, in_place, s.rank);
      const size_t count = in_place ? 5 : large(s, 8) / 2;
      check<double>(
          s, count * s.size, count, count * pes(), in_place, 0,
          [&](double* dest, double* source) { call<double_max_reducescatter>(s.scope, s.team, dest, source, count); },
          [&](size_t i) {
            double most = -1000;
            for (int member = 0; member < s.size; ++member)
              most = std::max(most, value_of<double>(member, s.rank * count + i));
            return most;
          });
    }
  });
}

TEST(a_broadcast_reaches_every_member_from_any_root) {
  for_each_setting([](const Setting& s) {
    for (const size_t count : {size_t{5}, size_t{64}, size_t{65}, large(s, 1)}) {
      const int root = s.rank < 0 ? 0 : static_cast<int>(count % static_cast<size_t>(s.size));
      check<char>(
          s, count, count, count, count % 5 == 0, count % 2,
          [&](char* dest, char* source) { call<broadcastmem>(s.scope, s.team, dest, source, count, root); },
          [&](size_t i) { return value_of<char>(root, i); });
    }
  });
}

TEST(collect_joins_equal_and_unequal_parts_in_order) {
  for_each_setting([](const Setting& s) {
    for (const size_t count : {size_t{3}, large(s, 4) / 2}) {
      check<short>(
          s, count, count * s.size, count * pes(), count == 3, 0,
          [&](short* dest, short* source) { call<short_fcollect>(s.scope, s.team, dest, source, count); },
          [&](size_t i) { return value_of<short>(static_cast<int>(i / count), i % count); });
      const auto part = [&](int member) { return member % 3 == 1 ? 0 : count - static_cast<size_t>(member % 3); };
      std::vector<int> joined;
      for (int member = 0; member < s.size; ++member) {
        for (size_t i = 0; i < part(member); ++i) joined.push_back(value_of<int>(member, i));
      }
      check<int>(
          s, part(s.rank), joined.size(), count * pes(), false, 0,
          [&](int* dest, int* source) { call<int_collect>(s.scope, s.team, dest, source, part(s.rank)); },
          [&](size_t i) { return joined[i]; });
    }
  });
}

TEST(alltoall_transposes_also_in_place_and_with_strides) {
  for_each_setting([](const Setting& s) {
    for (const bool in_place : {false, true}) {
      for (const size_t count : {size_t{3}, large(s, 1) - 1}) {
        check<char>(
            s, count * s.size, count * s.size, count * pes(), in_place, 0,
            [&](char* dest, char* source) { call<alltoallmem>(s.scope, s.team, dest, source, count); },
            [&](size_t i) { return value_of<char>(static_cast<int>(i / count), s.rank * count + i % count); });
      }
    }
    const size_t count = s.scope == kStream ? 40000 : 9;
    check<long>(
        s, 3 * count * s.size, 2 * count * s.size, 3 * count * pes(), false, 0,
        [&](long* dest, long* source) {
          call<long_alltoalls>(s.scope, s.team, dest, source, ptrdiff_t{2}, ptrdiff_t{3}, count);
        },
        [&](size_t i) {
          return i % 2 != 0 ? 0 : value_of<long>(static_cast<int>(i / 2 / count), 3 * (s.rank * count + i / 2 % count));
        });
  });
}

TEST(members_may_call_on_a_stream_or_in_a_kernel_as_each_likes) {
  for (const size_t count : {3000, 170000, 1100000}) {
    const Setting s{(me() + count / 1000) % 2 == 0 ? kStream : kBlock, kGpuHeap, SHMEM_TEAM_WORLD, me(), pes()};
    check_reduce<int_sum_reduce, int>(s, count, true, 0, std::plus<>());
    check<short>(
        s, count, count * pes(), count * pes(), true, 0,
        [&](short* dest, short* source) { call<short_fcollect>(s.scope, s.team, dest, source, count); },
        [&](size_t i) { return value_of<short>(static_cast<int>(i / count), i % count); });
  }
}

// Each block is on its own team, and its calls follow each other with nothing in between.
__global__ void back_to_back(shmem_team_t first, shmem_team_t second, int* arrays, int* line) {
  shmem_team_t team = blockIdx.x == 0 ? first : second;
  int* array = arrays + blockIdx.x * 128;
  const int rank = shmem_team_my_pe(team), size = shmem_team_n_pes(team);
  for (int round = 0; round < 24; ++round) {
    const size_t count = round % 3 == 0 ? blockDim.x : 2;
    array[threadIdx.x] = rank + round;
    if (round % 4 == 3) {
      shmemx_int_broadcast_block(team, array, array, count, round % size);
    } else {
      shmemx_int_sum_reduce_block(team, array, array, count);
    }
    if (threadIdx.x < count)
      CLAIM(line, array[threadIdx.x] == (round % 4 == 3 ? round % size + round : size * (size - 1) / 2 + size * round));
  }
}

TEST(calls_follow_back_to_back_on_two_teams_at_once) {
  shmem_team_t row = SHMEM_TEAM_INVALID, column = SHMEM_TEAM_INVALID;
  EXPECT(shmem_team_split_2d(SHMEM_TEAM_WORLD, 2, nullptr, 0, &row, nullptr, 0, &column) == 0);
  const Array<int> arrays(256);
  const Verdict verdict(kBlock);
  shmemx::launch_cooperative(back_to_back, 2, 40, nullptr, row, column, arrays.data(), verdict.line());
  shmemx::launch_cooperative(back_to_back, 2, 40, nullptr, SHMEM_TEAM_WORLD, column, arrays.data(), verdict.line());
  EXPECT_CLAIMS(verdict);
  shmem_team_destroy(row);
  shmem_team_destroy(column);
}

struct Queries {
  __host__ __device__ static void run(shmem_team_t reversed, shmem_ctx_t context, int* word, int* line) {
    const int last = pes() - 1;
    shmem_team_t found = SHMEM_TEAM_INVALID;
    CLAIM(line, shmem_ctx_get_team(context, &found) == 0 && found == reversed);
    CLAIM(line, shmem_team_my_pe(reversed) == last - me() && shmem_team_n_pes(SHMEM_TEAM_INVALID) == -1);
    CLAIM(line, shmem_team_translate_pe(reversed, 0, SHMEM_TEAM_WORLD) == last);
    CLAIM(line, shmem_team_translate_pe(reversed, pes(), SHMEM_TEAM_WORLD) == -1);
    CLAIM(line, shmem_pe_accessible(last) == 1 && shmem_pe_accessible(pes()) == 0 && shmem_pe_accessible(-1) == 0);
    CLAIM(line, shmem_addr_accessible(word, last) == 1 && shmem_addr_accessible(&last, last) == 0);
    CLAIM(line, shmem_ptr(word, me()) == word && shmem_ptr(&last, me()) == nullptr);
    CLAIM(line, shmem_team_ptr(reversed, word, 0) == shmem_ptr(word, last));
    int major = 0, minor = 0;
    char name[SHMEM_MAX_NAME_LEN];
    shmem_info_get_version(&major, &minor);
    shmem_info_get_name(name);
    CLAIM(line, major == 1 && minor == 6 && name[0] == 'k' && name[sizeof(SHMEM_VENDOR_STRING) - 1] == 0);
    // Member i of the reversed team is PE last - i.
    shmem_ctx_session_start(context, SHMEM_CTX_SESSION_BATCH, nullptr, 0);
    shmem_ctx_int_p(context, word, me() + 1, me());
    shmem_ctx_session_stop(context);
    const int target = me();
    shmem_ctx_pe_quiet(context, &target, 1);
    shmem_team_sync(reversed);
    CLAIM(line, shmem_int_g(word, me()) == last - me() + 1);
  }
};

TEST(contexts_and_queries_count_pes_within_their_team) {
  shmem_team_t reversed = SHMEM_TEAM_INVALID;
  shmem_ctx_t context = SHMEM_CTX_INVALID;
  EXPECT(shmem_team_split_strided(SHMEM_TEAM_WORLD, pes() - 1, -1, pes(), nullptr, 0, &reversed) == 0);
  EXPECT(shmem_team_create_ctx(reversed, 0, &context) == 0);
  for (const Scope scope : {kHost, kThread}) {
    note("scope", scope);
    const Array<int> word(1);
    const Verdict verdict(scope);
    run_from<Queries>(scope, reversed, context, word.data(), verdict.line());
    EXPECT_CLAIMS(verdict);
  }
  shmem_team_destroy(reversed);
}

}  // namespace

int main(int argc, char** argv) { return run(argc, argv); }
