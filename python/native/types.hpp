// The types of arrays' elements, and the atomics on them.
#pragma once

#include <nanobind/ndarray.h>

#include <array>

#include "call.hpp"

namespace kshmem::python {

// In the order of kTypes.
enum class Type {
  boolean,
  int8,
  int16,
  int32,
  int64,
  uint8,
  uint16,
  uint32,
  uint64,
  float16,
  bfloat16,
  float32,
  float64,
  complex64,
  complex128,
  float8_e4m3fn,
  float8_e5m2
};

struct TypeFacts {
  using Code = nb::dlpack::dtype_code;

  const char* name;
  Code code;
  uint8_t bytes;

  nb::dlpack::dtype dlpack() const { return {static_cast<uint8_t>(code), static_cast<uint8_t>(8 * bytes), 1}; }
};

constexpr std::array<TypeFacts, 17> kTypes{{{"bool", TypeFacts::Code::Bool, 1},
                                            {"int8", TypeFacts::Code::Int, 1},
                                            {"int16", TypeFacts::Code::Int, 2},
                                            {"int32", TypeFacts::Code::Int, 4},
                                            {"int64", TypeFacts::Code::Int, 8},
                                            {"uint8", TypeFacts::Code::UInt, 1},
                                            {"uint16", TypeFacts::Code::UInt, 2},
                                            {"uint32", TypeFacts::Code::UInt, 4},
                                            {"uint64", TypeFacts::Code::UInt, 8},
                                            {"float16", TypeFacts::Code::Float, 2},
                                            {"bfloat16", TypeFacts::Code::Bfloat, 2},
                                            {"float32", TypeFacts::Code::Float, 4},
                                            {"float64", TypeFacts::Code::Float, 8},
                                            {"complex64", TypeFacts::Code::Complex, 8},
                                            {"complex128", TypeFacts::Code::Complex, 16},
                                            {"float8_e4m3fn", TypeFacts::Code::Float8_E4M3FN, 1},
                                            {"float8_e5m2", TypeFacts::Code::Float8_E5M2, 1}}};

constexpr std::array kAtomicOps{"set", "add", "and", "or", "xor"};

inline const TypeFacts& facts(Type type) { return kTypes.at(static_cast<size_t>(type)); }

// A Python number as an element of an array.
template <class T>
T element_from(const Call& call, nb::handle number, Type type) {
  T value{};
  if constexpr (std::is_integral_v<T>) {
    if (PyIndex_Check(number.ptr()) == 0)
      call.fail(PyExc_TypeError, "the value must be an integer, not ", nb::repr(number).c_str());
  }
  if (nb::try_cast(number, value)) return value;
  call.fail(std::is_integral_v<T> ? PyExc_OverflowError : PyExc_TypeError, "the value ", nb::repr(number).c_str(),
            " does not fit ", facts(type).name);
}

}  // namespace kshmem::python
