// From PyTorch's dtypes and reduction operators to the library's typed calls.
#pragma once

#include <torch/csrc/distributed/c10d/Types.hpp>

#include "calls.hpp"

namespace kshmem::pytorch {

struct Reduction {
  using Call = void (*)(Calls&, nvshmem_team_t, void* dest, const void* source, size_t count);
  Call all, scatter;
  size_t element;  // its size
};

template <class T, auto OnHost, auto OnStream>
void reduce_as(Calls& calls, nvshmem_team_t team, void* dest, const void* source, size_t count) {
  calls.either(OnHost, OnStream, team, static_cast<T*>(dest), static_cast<const T*>(source), count);
}

// clang-format off
#define KSHMEM_TYPED(T, name) reduce_as<T, nvshmem_##name, nvshmemx_##name##_on_stream>
#define KSHMEM_CASE(OP, T, name) \
  case c10d::ReduceOp::OP: return {KSHMEM_TYPED(T, name##_reduce), KSHMEM_TYPED(T, name##_reducescatter), sizeof(T)};
#define KSHMEM_ORDERED(T, name) \
  KSHMEM_CASE(SUM, T, name##_sum) KSHMEM_CASE(PRODUCT, T, name##_prod) \
  KSHMEM_CASE(MIN, T, name##_min) KSHMEM_CASE(MAX, T, name##_max)
#define KSHMEM_REAL(dtype, T, name) \
  if (type == c10::dtype) switch (op) { KSHMEM_ORDERED(T, name) default: break; }
#define KSHMEM_INTEGER(dtype, T, name) \
  if (type == c10::dtype) switch (op) { \
    KSHMEM_ORDERED(T, name) \
    KSHMEM_CASE(BAND, T, name##_and) KSHMEM_CASE(BOR, T, name##_or) KSHMEM_CASE(BXOR, T, name##_xor) default: break; \
  }

// An average is a sum here, which the caller divides.
inline Reduction reduction_for(const char* call, c10::ScalarType type, c10d::ReduceOp::RedOpType op) {
  using c10d::ReduceOp;
  if (op == ReduceOp::AVG && c10::isFloatingType(type)) op = ReduceOp::SUM;
  if (type == c10::kBool && op != ReduceOp::AVG) {
    type = c10::kByte;
    if (op == ReduceOp::SUM) op = ReduceOp::MAX;
  }
  KSHMEM_REAL(kFloat, float, float)
  KSHMEM_REAL(kBFloat16, shmemx_bfloat16, bfloat16)
  KSHMEM_REAL(kHalf, shmemx_half, half)
  KSHMEM_REAL(kDouble, double, double)
  KSHMEM_INTEGER(kByte, uint8_t, uint8)
  KSHMEM_INTEGER(kChar, int8_t, int8)
  KSHMEM_INTEGER(kShort, int16_t, int16)
  KSHMEM_INTEGER(kInt, int32_t, int32)
  KSHMEM_INTEGER(kLong, int64_t, int64)
  C10_THROW_ERROR(TypeError, c10::str(call, ": kshmem has no such reduction of ", type, " tensors. It has SUM, PRODUCT, ",
                                      "MIN and MAX, with AVG for floating point and BAND, BOR and BXOR for integers"));
}
// clang-format on

#undef KSHMEM_INTEGER
#undef KSHMEM_REAL
#undef KSHMEM_ORDERED
#undef KSHMEM_CASE
#undef KSHMEM_TYPED

}  // namespace kshmem::pytorch
