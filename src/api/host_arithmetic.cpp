#include "host_arithmetic.hpp"

#include "include/kshmem/types.h"

namespace kshmem {

template <>
struct Format<Number::long_double> : Plain<long double> {};
template <>
struct Format<Number::complex_float> : Plain<kshmem_complexf> {};
template <>
struct Format<Number::complex_double> : Plain<kshmem_complexd> {};

namespace {

template <class Op>
HostArithmetic erased(Op /*op*/) {
  return {[](Vector left, Vector right) { return Op{}(left, right); },
          [](PeerArray from, PeerArray to, u64 bytes) { combine(Thread{}, Op{}, from, to, bytes); }, Op::reduction()};
}

template <Number N>
HostArithmetic sum_or_product(Operator op) {
  return op == Operator::sum ? erased(Arithmetic<N, Operator::sum>{}) : erased(Arithmetic<N, Operator::prod>{});
}

}  // namespace

HostArithmetic HostArithmetic::of(Reduction reduction) {
  switch (reduction.number) {
    case Number::complex_float: return sum_or_product<Number::complex_float>(reduction.op);
    case Number::complex_double: return sum_or_product<Number::complex_double>(reduction.op);
    case Number::long_double:
      if (reduction.op == Operator::min) return erased(Arithmetic<Number::long_double, Operator::min>{});
      if (reduction.op == Operator::max) return erased(Arithmetic<Number::long_double, Operator::max>{});
      return sum_or_product<Number::long_double>(reduction.op);
    default: return visit(reduction, [](auto op) { return erased(op); });
  }
}

}  // namespace kshmem
