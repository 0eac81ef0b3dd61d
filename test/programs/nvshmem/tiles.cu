// NVSHMEM's calls on tiles, with seeded shapes, strides and boundaries, against a model.
//   tiles [CASE...]    or, to make a mistake:    tiles --mistake outside|shapes|heap|root|flag
#include <nvshmemx.h>

#include <algorithm>
#include <random>

#include "../harness.hpp"

using namespace test;

namespace {

enum Call : int { kPut, kGet, kGather, kBroadcast, kSumPulled, kMaxPushed, kRootedSum };
enum Callers : int { kOneThread, kOneWarp, kWarpgroup, kWholeBlock };

struct View {
  float* data;
  int size[2], stride[2];

  __host__ __device__ auto tensor() const {
    const auto layout =
        nvshmemx::make_layout(nvshmemx::make_shape(size[0], size[1]), nvshmemx::make_stride(stride[0], stride[1]));
    return nvshmemx::Tensor(data, layout);
  }
  size_t at(int i, int j) const { return static_cast<size_t>(i) * stride[0] + static_cast<size_t>(j) * stride[1]; }
  size_t extent() const { return at(size[0] - 1, size[1] - 1) + 1; }
};

struct Order {
  Call call;
  Callers callers;
  View source, dest;
  int start[2], boundary[2], root;
  uint64_t flag;

  int within(int dimension) const { return std::min(source.size[dimension], boundary[dimension] - start[dimension]); }
};

constexpr auto kPull = nvshmemx::tile_coll_algo_t::NVLS_ONE_SHOT_PULL_NBI;
constexpr auto kPush = nvshmemx::tile_coll_algo_t::NVLS_ONE_SHOT_PUSH_NBI;
constexpr auto kPushTwice = nvshmemx::tile_coll_algo_t::NVLS_TWO_SHOT_PUSH_NBI;

// clang-format off
#define FOLLOW(S) \
  switch (o.call) { \
    case kPut: return tile_put##S<T, T, C, PEER_PUSH_NBI>(source, dest, start, end, next(), o.flag); \
    case kGet: return tile_get##S<T, T, C, REMOTE_PULL_NBI>(source, dest, start, end, next(), 0); \
    case kSumPulled: tile_sum_reduce##S<T, T, C, kPull>(team, source, dest, start, end, 0); \
      return tile_collective_wait<kPull>(team, 0); \
    case kRootedSum: return tile_sum_rooted_reduce##S<T, T, C, kPull>(team, source, dest, start, end, o.root, 0); \
    case kMaxPushed: tile_max_reduce##S<T, T, C, kPushTwice>(team, source, dest, start, end, o.root, 0); break; \
    case kGather: tile_allgather##S<T, T, C, kPush>(team, source, dest, start, end, 0); break; \
    case kBroadcast: if (me() == o.root) tile_broadcast##S<T, T, C, kPush>(team, source, dest, start, end, 0); \
  } \
  return tile_collective_wait##S<kPush>(team, 0)
// clang-format on

__device__ int follow(const Order& o) {
  using namespace nvshmemx;
  const auto source = o.source.tensor(), dest = o.dest.tensor();
  const auto start = make_shape(o.start[0], o.start[1]), end = make_shape(o.boundary[0], o.boundary[1]);
  using T = decltype(o.source.tensor());
  using C = shape<int, int>;
  const nvshmem_team_t team = NVSHMEM_TEAM_WORLD;
  if (o.callers == kOneThread) {
    FOLLOW();
  }
  if (o.callers == kOneWarp) {
    FOLLOW(_warp);
  }
  if (o.callers == kWarpgroup) {
    FOLLOW(_warpgroup);
  }
  FOLLOW(_block);
}

// The warp and the warpgroup are not the block's first, and the block ends in a short warp.
__global__ void obey(Order order, int* line) {
  const unsigned width = order.callers == kOneThread ? 1 : order.callers == kOneWarp ? warpSize : 128;
  if (order.callers != kWholeBlock && threadIdx.x / width != 1) return;
  CLAIM(line, follow(order) == NVSHMEMX_SUCCESS);
  nvshmem_quiet();
}

void launch(const Order& order) {
  const Verdict verdict(kThread);
  shmemx::launch(obey, 1,
                 order.callers == kWholeBlock  ? 70
                 : order.callers == kWarpgroup ? 256
                                               : 128,
                 nullptr, order, verdict.line());
  EXPECT_CLAIMS(verdict);
}

float value(int pe, size_t i) { return static_cast<float>(noise(pe, i) % 1000); }

// Packed, with gaps between its rows, or with gaps between its elements too.
void lay_out(View& view, int major, unsigned gaps) {
  view.stride[major] = gaps == 2 ? 2 : 1;
  view.stride[1 - major] = view.stride[major] * view.size[major] + (gaps == 0 ? 0 : 3);
}

float result_of(const Order& order, size_t from) {
  float total = 0;
  for (int pe = 0; pe < pes(); ++pe)
    total = order.call == kMaxPushed ? std::max(total, value(pe, from)) : total + value(pe, from);
  return order.call >= kSumPulled ? total
                                  : value(order.call == kPut   ? previous()
                                          : order.call == kGet ? next()
                                                               : order.root,
                                          from);
}

// A gather's tiles lie side by side along dimension `along`.
void check(Order order, bool in_place, int along = 0) {
  const Array<float> source(order.source.extent() + 1), other(order.dest.extent() + 1);
  const Array<float>& dest = in_place ? source : other;
  std::vector<float> values(order.source.extent() + 1);
  for (size_t i = 0; i < values.size(); ++i) values[i] = value(me(), i);
  source.write(values);
  std::vector<float> expected = dest.read();
  for (int i = 0; i < order.within(0) && (order.call != kRootedSum || me() == order.root); ++i) {
    for (int j = 0; j < order.within(1); ++j) {
      const size_t from = order.source.at(i, j);
      if (order.call != kGather) expected[order.dest.at(i, j)] = result_of(order, from);
      for (int pe = 0; pe < pes() && order.call == kGather; ++pe) {
        const int shift = pe * order.source.size[along];
        expected[along == 0 ? order.dest.at(i + shift, j) : order.dest.at(i, j + shift)] = value(pe, from);
      }
    }
  }
  order.source.data = source.data();
  order.dest.data = dest.data();
  settle();
  launch(order);
  const std::vector<float> result = dest.read();
  const auto [got, wanted] = std::mismatch(result.begin(), result.end(), expected.begin());
  if (got != result.end())
    note(std::string(test_note), "element", got - result.begin(), "is", *got, "and not", *wanted);
  EXPECT(got == result.end());
}

TEST(every_call_moves_the_part_of_its_tile_that_lies_within_the_boundary) {
  std::mt19937 random(7);  // NOLINT(cert-msc32-c,cert-msc51-cpp): all PEs must draw the same
  const auto below = [&](int limit) { return static_cast<int>(random() % static_cast<unsigned>(limit)); };
  for (int turn = 0; turn < 3 * 28; ++turn) {
    note("turn", turn);
    Order order{static_cast<Call>(turn % 7), static_cast<Callers>(turn / 7 % 4), {}, {}, {}, {}, below(pes()), 0};
    const int major = below(2), along = below(2);
    const unsigned gaps = (turn / 28 + turn) % 3;
    order.source.size[major] = 1 + below(gaps == 2 ? 6 : 90);
    order.source.size[1 - major] = 1 + below(7);
    order.dest = order.source;
    if (order.call == kGather) order.dest.size[along] *= pes();
    const bool in_place = order.call >= kSumPulled && below(3) == 0;
    lay_out(order.source, major, gaps);
    lay_out(order.dest, !in_place && gaps == 2 && below(2) == 0 ? 1 - major : major, in_place ? gaps : below(2));
    for (int i = 0; i < 2; ++i) {
      order.start[i] = below(50);
      order.boundary[i] = order.start[i] + 1 + below(2 * order.source.size[i]);
    }
    check(order, in_place, along);
  }
}

TEST(a_reduction_may_be_larger_than_the_scratch_memory) {
  nvshmem_barrier_all();
  for (const auto& [rows, columns] : {std::pair{2, 300000}, std::pair{900, 333}}) {
    const View view{nullptr, {rows, columns}, {columns + 4, 1}};
    check({rows == 2 ? kSumPulled : kMaxPushed, kWarpgroup, view, view, {0, 0}, {rows, columns}, 0, 0}, false);
  }
}

TEST(each_member_may_name_a_root_of_its_own_or_none) {
  const View view{nullptr, {5, 40}, {44, 1}};
  check({kRootedSum, kWholeBlock, view, view, {0, 0}, {5, 40}, me() == 1 ? pes() : me(), 0}, false);
}

// As PyTorch calls it: with no bounds, and with a last block whose share of the rows is negative.
__global__ void add_halves(shmemx_half* source, shmemx_half* dest, long rows) {
  const auto layout =
      nvshmemx::make_layout(nvshmemx::make_shape(rows, ConstInt<3>{}), nvshmemx::make_stride(4L, ConstInt<1>{}));
  nvshmemx::Tensor from(source, layout), to(dest, layout);
  auto none = nvshmemx::make_shape();
  nvshmemx::tile_sum_rooted_reduce_block<decltype(from), decltype(to), decltype(none), kPull>(NVSHMEM_TEAM_WORLD, from,
                                                                                              to, none, none, 0, 0);
}

TEST(a_tile_may_have_constant_sizes_no_bounds_and_no_rows) {
  constexpr uint16_t kWhole[] = {0, 0x3c00, 0x4000, 0x4200, 0x4400, 0x4500};
  const Array<uint16_t> source(8), dest(8);
  source.write(std::vector<uint16_t>(8, kWhole[1]));
  for (const long rows : {-2L, 2L}) {
    settle();
    shmemx::launch(add_halves, 1, 64, nullptr, reinterpret_cast<shmemx_half*>(source.data()),
                   reinterpret_cast<shmemx_half*>(dest.data()), rows);
    settle();
    const uint16_t sum = me() == 0 && rows > 0 ? kWhole[pes()] : 0;
    EXPECT(dest.read() == std::vector<uint16_t>{sum, sum, sum, 0, sum, sum, sum, 0});
  }
}

void make_mistake(const std::string& which) {
  const Array<float> memory(64);
  const View view{memory.data(), {4, 4}, {which == "heap" ? 1 << 30 : 4, 1}};
  Order order{which == "root" ? kRootedSum : kPut, kOneWarp, view, view,
              {0, which == "outside" ? 8 : 0},     {8, 8},   -1,   0};
  if (which == "shapes") order.dest.size[1] = 3;
  if (which == "flag") order.flag = 5;
  launch(order);
}

}  // namespace

int main(int argc, char** argv) {
  nvshmem_init();
  if (argc == 3 && std::string(argv[1]) == "--mistake") make_mistake(argv[2]);
  const int status = run(argc, argv);
  nvshmem_finalize();
  return status;
}
