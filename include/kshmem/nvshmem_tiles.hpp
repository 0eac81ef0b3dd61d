// NVSHMEM's tensors, and the names of its calls on tiles. They need C++17.
#pragma once

#include "device/platform/tuple.hpp"

#ifdef KSHMEM_HAS_TUPLES
#if defined(KSHMEM_DEVICE_PASS) || defined(KSHMEM_CPU_KERNELS)
#include "device/calls/tiles.hpp"
#endif

template <int Value>
struct ConstInt : kshmem::tuples::integral_constant<int, Value> {};

namespace cutlass {
struct half_t;
struct bfloat16_t;
}  // namespace cutlass

namespace nvshmemx {

template <class... Sizes>
using shape = kshmem::tuples::tuple<Sizes...>;
template <class... Strides>
using stride = kshmem::tuples::tuple<Strides...>;

template <class... Sizes>
KSHMEM_SHARED constexpr shape<Sizes...> make_shape(const Sizes&... sizes) {
  return shape<Sizes...>(sizes...);
}
template <class... Strides>
KSHMEM_SHARED constexpr stride<Strides...> make_stride(const Strides&... strides) {
  return stride<Strides...>(strides...);
}

template <class Shape, class Stride>
class Layout {
 public:
  // NOLINTNEXTLINE(*-explicit-*): NVSHMEM's converts
  KSHMEM_SHARED constexpr Layout(const Shape& sizes = {}, const Stride& strides = {})
      : shape_(sizes), stride_(strides) {}
  KSHMEM_SHARED constexpr Shape shape() const { return shape_; }
  KSHMEM_SHARED constexpr Stride stride() const { return stride_; }

 private:
  Shape shape_;
  Stride stride_;
};

template <class Shape, class Stride>
KSHMEM_SHARED constexpr Layout<Shape, Stride> make_layout(const Shape& sizes, const Stride& strides) {
  return {sizes, strides};
}

// Programs set the fields of a tensor that they have made without data.
template <class T, class TensorLayout>
struct Tensor {
  using value_type = T;
  using layout_type = TensorLayout;
  T* _data;
  TensorLayout _layout;

  KSHMEM_SHARED constexpr Tensor(T* elements, TensorLayout laid_out) : _data(elements), _layout(laid_out) {}
  // NOLINTNEXTLINE(*-explicit-*): NVSHMEM's converts
  KSHMEM_SHARED constexpr Tensor(TensorLayout laid_out) : Tensor(nullptr, laid_out) {}
  KSHMEM_SHARED constexpr T* data() const { return _data; }
  KSHMEM_SHARED constexpr TensorLayout layout() const { return _layout; }
  KSHMEM_SHARED constexpr auto shape() const { return _layout.shape(); }
  KSHMEM_SHARED constexpr auto stride() const { return _layout.stride(); }
};

// The names say how NVSHMEM works. Here they only say whether the results are pushed or pulled.
enum tile_coll_algo_t {
  NVLS_ONE_SHOT_PUSH_NBI,
  NVLS_ONE_SHOT_PULL_NBI,
  NVLS_TWO_SHOT_PUSH_NBI,
  NVLS_TWO_SHOT_PULL_NBI
};
// Any of these reaches any PE.
enum tile_algo_t { PEER_PUSH_NBI = 0, PEER_PULL_NBI = 0, REMOTE_PUSH_NBI = 1, REMOTE_PULL_NBI = 1 };

}  // namespace nvshmemx

#if defined(KSHMEM_DEVICE_PASS) || defined(KSHMEM_CPU_KERNELS)
namespace kshmem::calls {

template <>
struct NumberOf<cutlass::half_t> : NumberIs<Number::f16> {};
template <>
struct NumberOf<cutlass::bfloat16_t> : NumberIs<Number::bf16> {};

template <int Index, class Tuple>
KSHMEM_DEVICE long long element_or(const Tuple& tuple, long long otherwise) {
  static_assert(tuples::tuple_size<Tuple>::value <= 2, "a tile has at most two dimensions");
  if constexpr (Index < static_cast<int>(tuples::tuple_size<Tuple>::value))
    otherwise = static_cast<long long>(tuples::get<Index>(tuple));
  return otherwise;
}

template <class Tensor>
KSHMEM_DEVICE Tile tile_of(Tensor tensor) {
  return {const_cast<char*>(reinterpret_cast<const char*>(tensor.data())),
          {element_or<0>(tensor.shape(), 1), element_or<1>(tensor.shape(), 1)},
          {element_or<0>(tensor.stride(), 1), element_or<1>(tensor.stride(), 0)}};
}

template <class Tuple>
KSHMEM_DEVICE TileBounds bounds_of(const Tuple& start, const Tuple& boundary) {
  return {tuples::tuple_size<Tuple>::value,
          {element_or<0>(start, 0), element_or<1>(start, 0)},
          {element_or<0>(boundary, 0), element_or<1>(boundary, 0)}};
}

template <class Source, class Dest>
KSHMEM_DEVICE constexpr u64 element_size() {
  static_assert(tuples::is_same<const typename Source::value_type, const typename Dest::value_type>::value,
                "the two tiles must have elements of the same type");
  return sizeof(typename Dest::value_type);
}

KSHMEM_SHARED constexpr bool pushes(nvshmemx::tile_coll_algo_t algorithm) {
  return algorithm == nvshmemx::NVLS_ONE_SHOT_PUSH_NBI || algorithm == nvshmemx::NVLS_TWO_SHOT_PUSH_NBI;
}

}  // namespace kshmem::calls

// Tiles would use up the trigger slots.
#define KSHMEM_ON_TILE(Group, threads, name, ...)                                                              \
  {                                                                                                            \
    using namespace kshmem;                                                                                    \
    const TileGroup<typename device::Agent<device::Group>::InCollective, threads> group{{"nvshmemx::" #name}}; \
    return calls::__VA_ARGS__;                                                                                 \
  }
#else
#define KSHMEM_ON_TILE(...) ;
#endif

#ifdef KSHMEM_HAS_KERNELS
// clang-format off
#define KSHMEM_TILES calls::tile_of(src), calls::tile_of(dst), calls::bounds_of(start_coord, boundary), calls::element_size<Source, Dest>()
#define KSHMEM_TILE_PARAMETERS Source src, Dest dst, Tuple start_coord, Tuple boundary

#define KSHMEM_TILE_TRANSFER(Group, threads, name, way) \
  template <class Source, class Dest, class Tuple, tile_algo_t> \
  __device__ int name(KSHMEM_TILE_PARAMETERS, int pe, uint64_t flag) \
    KSHMEM_ON_TILE(Group, threads, name, transfer_tile<Direction::way>(group, KSHMEM_TILES, pe, flag))
// Data that is only ever pushed would not be there after the wait for a pull.
#define KSHMEM_TILE_PUSH(Group, threads, name, core) \
  template <class Source, class Dest, class Tuple, tile_coll_algo_t Algorithm, \
            class = kshmem::tuples::enable_if_t<Algorithm == NVLS_ONE_SHOT_PUSH_NBI || Algorithm == NVLS_TWO_SHOT_PUSH_NBI>> \
  __device__ int name(nvshmem_team_t team, KSHMEM_TILE_PARAMETERS, uint64_t flag) \
    KSHMEM_ON_TILE(Group, threads, name, core(group, team, KSHMEM_TILES, flag))
#define KSHMEM_TILE_REDUCTION(Group, threads, name, op, result, root, ...) \
  template <class Source, class Dest, class Tuple, tile_coll_algo_t Algorithm> \
  __device__ int name(nvshmem_team_t team, KSHMEM_TILE_PARAMETERS, __VA_ARGS__) \
    KSHMEM_ON_TILE(Group, threads, name, \
                   reduce_tile<ArithmeticFor<calls::NumberOf<typename Dest::value_type>::kValue, Operator::op>>( \
                       group, result, team, KSHMEM_TILES, root, flag))
#define KSHMEM_TILE_FOR_ALL (calls::pushes(Algorithm) ? calls::TileResult::pushed_to_all : calls::TileResult::pulled_by_all)
#define KSHMEM_TILE_REDUCTIONS(Group, threads, S, op) \
  KSHMEM_TILE_REDUCTION(Group, threads, tile_##op##_reduce##S, op, KSHMEM_TILE_FOR_ALL, 0, uint64_t flag) \
  KSHMEM_TILE_REDUCTION(Group, threads, tile_##op##_reduce##S, op, KSHMEM_TILE_FOR_ALL, 0, int /*root*/, uint64_t flag) \
  KSHMEM_TILE_REDUCTION(Group, threads, tile_##op##_rooted_reduce##S, op, calls::TileResult::pulled_by_root, root, \
                        int root, uint64_t flag)
#define KSHMEM_TILE_CALLS(Group, threads, S) \
  KSHMEM_TILE_TRANSFER(Group, threads, tile_put##S, put) KSHMEM_TILE_TRANSFER(Group, threads, tile_get##S, get) \
  KSHMEM_TILE_PUSH(Group, threads, tile_allgather##S, gather_tiles) \
  KSHMEM_TILE_PUSH(Group, threads, tile_broadcast##S, broadcast_tile) \
  KSHMEM_TILE_REDUCTIONS(Group, threads, S, sum) KSHMEM_TILE_REDUCTIONS(Group, threads, S, min) \
  KSHMEM_TILE_REDUCTIONS(Group, threads, S, max) \
  template <tile_coll_algo_t Algorithm> \
  __device__ int tile_collective_wait##S(nvshmem_team_t team, uint64_t flag) \
    KSHMEM_ON_TILE(Group, threads, tile_collective_wait##S, await_tiles(group, team, calls::pushes(Algorithm), flag))

namespace nvshmemx {
KSHMEM_TILE_CALLS(Thread, 0, )
KSHMEM_TILE_CALLS(Warp, 0, _warp)
KSHMEM_TILE_CALLS(Warp, 128, _warpgroup)
KSHMEM_TILE_CALLS(Block, 0, _block)
}  // namespace nvshmemx
// clang-format on
#endif
#endif
