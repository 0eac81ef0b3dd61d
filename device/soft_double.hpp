// The sum of two doubles by integer instructions. Any waiting kernel may have to carry out another PE's atomic add, and
// single-precision programs are built to refuse a kernel that holds a double-precision instruction.
#pragma once

#include "abi/types.hpp"
#include "platform/select.hpp"

namespace kshmem {

// Takes and returns bits. It rounds to the nearest, and to even on a tie, as the GPU's atomic does.
KSHMEM_DEVICE u64 add_double_bits(u64 a, u64 b) {
  constexpr u64 kSign = u64{1} << 63, kHidden = u64{1} << 52, kInfinity = u64{0x7ff} << 52;
  const u64 large = a << 1 < b << 1 ? b : a, small = a ^ b ^ large;
  if ((large & ~kSign) >= kInfinity) return (large ^ small) == kSign ? kInfinity | kHidden >> 1 : large;
  if ((large ^ small) == kSign) return 0;

  // Nine more bits below each significand are enough to round, if the last tells whether any was lost.
  const auto exponent_of = [](u64 bits) { return (bits & kInfinity) != 0 ? static_cast<u32>(bits << 1 >> 53) : 1; };
  const auto significand_of = [](u64 bits) { return (bits % kHidden + ((bits & kInfinity) != 0 ? kHidden : 0)) << 9; };
  u64 sum = significand_of(small);
  const bool subtracts = ((a ^ b) & kSign) != 0;
  KSHMEM_NO_UNROLL
  for (u32 left = smaller(exponent_of(large) - exponent_of(small), 63U); left != 0; --left) sum = sum >> 1 | (sum & 1);
  sum = significand_of(large) + (subtracts ? 0 - sum : sum);
  u32 exponent = exponent_of(large);
  KSHMEM_NO_UNROLL
  for (; sum >> 62 == 0 && exponent != 0; sum <<= 1) --exponent;
  // The significand's top bit carries into the exponent, as does its rounding.
  return (large & kSign) | smaller(kInfinity, (u64{exponent} << 52) + ((sum + 511 + (sum >> 10 & 1)) >> 10));
}

}  // namespace kshmem
