// The operators of reductions, on sixteen bytes of elements at a time.
#pragma once

#include "../abi/operation.hpp"
#include "../platform/select.hpp"

namespace kshmem {

// How a number is stored, and the type that computes with it. Small integers compute in 32 bits.
template <class S, class V = S>
struct Plain {
  using Stored = S;
  KSHMEM_DEVICE static V widen(S stored) { return stored; }
  KSHMEM_DEVICE static S narrow(V value) { return static_cast<S>(value); }
};

template <Number>
struct Format;
template <>
struct Format<Number::i8> : Plain<signed char> {};
template <>
struct Format<Number::i16> : Plain<short> {};
template <>
struct Format<Number::i32> : Plain<int> {};
template <>
struct Format<Number::i64> : Plain<long long> {};
template <>
struct Format<Number::u8> : Plain<u8, u32> {};
template <>
struct Format<Number::u16> : Plain<u16, u32> {};
template <>
struct Format<Number::u32> : Plain<u32> {};
template <>
struct Format<Number::u64> : Plain<u64> {};
template <>
struct Format<Number::f32> : Plain<float> {};
template <>
struct Format<Number::f64> : Plain<double> {};

template <>
struct Format<Number::f16> {
  using Stored = u16;
  KSHMEM_DEVICE static float widen(u16 stored) { return platform::from_half(stored); }
  KSHMEM_DEVICE static u16 narrow(float value) { return platform::to_half(value); }
};

template <>
struct Format<Number::bf16> {
  using Stored = u16;
  KSHMEM_DEVICE static float widen(u16 stored) { return from_bits<float>(u32{stored} << 16); }
  KSHMEM_DEVICE static u16 narrow(float value) {
    const u32 bits = static_cast<u32>(to_bits(value));
    if ((bits & 0x7fffffffU) > 0x7f800000U) return 0x7fff;
    return static_cast<u16>((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
  }
};

template <Operator>
struct Operate;
#define KSHMEM_OPERATOR(name, result)     \
  template <>                             \
  struct Operate<Operator::name> {        \
    template <class T>                    \
    KSHMEM_DEVICE static T on(T a, T b) { \
      return result;                      \
    }                                     \
  };
KSHMEM_OPERATOR(sum, a + b)
KSHMEM_OPERATOR(prod, (a * b))
KSHMEM_OPERATOR(min, b < a ? b : a)
KSHMEM_OPERATOR(max, b > a ? b : a)
KSHMEM_OPERATOR(bit_and, (a & b))
KSHMEM_OPERATOR(bit_or, a | b)
KSHMEM_OPERATOR(bit_xor, a ^ b)
#undef KSHMEM_OPERATOR

// Only min and max care about the sign, and the bitwise operators not even about the width.
KSHMEM_SHARED constexpr Number simplest(Number number, Operator op) {
  if (op >= Operator::bit_and) return Number::u64;
  if (op >= Operator::min || number > Number::i64) return number;
  return static_cast<Number>(static_cast<u8>(number) + static_cast<u8>(Number::u8));
}

template <Number N, Operator Op>
struct Arithmetic {
  KSHMEM_SHARED static Reduction reduction() { return {N, Op}; }

  KSHMEM_DEVICE Vector operator()(Vector left, Vector right) const {
    using F = Format<N>;
    constexpr u32 kCount = sizeof(Vector) / sizeof(typename F::Stored);
    typename F::Stored a[kCount], b[kCount];
    __builtin_memcpy(static_cast<void*>(a), &left, sizeof(a));
    __builtin_memcpy(static_cast<void*>(b), &right, sizeof(b));
    KSHMEM_UNROLL
    for (u32 i = 0; i < kCount; ++i) a[i] = F::narrow(Operate<Op>::on(F::widen(a[i]), F::widen(b[i])));
    __builtin_memcpy(&left, static_cast<void*>(a), sizeof(a));
    return left;
  }
};

template <Number N, Operator Op>
using ArithmeticFor = Arithmetic<simplest(N, Op), Op>;

// For the collectives that only move data. A small broadcast is this reduction, with zeros from all but the root.
using Bitwise = Arithmetic<Number::u64, Operator::bit_or>;

// From a reduction's code to its arithmetic, for the numbers that GPUs have.
template <Operator Op, class Visitor>
KSHMEM_DEVICE auto visit_number(Number number, Visitor visitor) {
  switch (number) {
    case Number::i8: return visitor(ArithmeticFor<Number::i8, Op>{});
    case Number::i16: return visitor(ArithmeticFor<Number::i16, Op>{});
    case Number::i32: return visitor(ArithmeticFor<Number::i32, Op>{});
    case Number::i64: return visitor(ArithmeticFor<Number::i64, Op>{});
    case Number::u8: return visitor(ArithmeticFor<Number::u8, Op>{});
    case Number::u16: return visitor(ArithmeticFor<Number::u16, Op>{});
    case Number::u32: return visitor(ArithmeticFor<Number::u32, Op>{});
    case Number::u64: return visitor(ArithmeticFor<Number::u64, Op>{});
    case Number::f16: return visitor(ArithmeticFor<Number::f16, Op>{});
    case Number::bf16: return visitor(ArithmeticFor<Number::bf16, Op>{});
    case Number::f32: return visitor(ArithmeticFor<Number::f32, Op>{});
    default: return visitor(ArithmeticFor<Number::f64, Op>{});
  }
}

template <class Visitor>
KSHMEM_DEVICE auto visit(Reduction reduction, Visitor visitor) {
  switch (reduction.op) {
    case Operator::sum: return visit_number<Operator::sum>(reduction.number, visitor);
    case Operator::prod: return visit_number<Operator::prod>(reduction.number, visitor);
    case Operator::min: return visit_number<Operator::min>(reduction.number, visitor);
    case Operator::max: return visit_number<Operator::max>(reduction.number, visitor);
    case Operator::bit_and: return visitor(Arithmetic<Number::u64, Operator::bit_and>{});
    case Operator::bit_or: return visitor(Bitwise{});
    default: return visitor(Arithmetic<Number::u64, Operator::bit_xor>{});
  }
}

}  // namespace kshmem
