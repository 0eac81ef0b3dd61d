// IEEE binary16 conversions, rounding to nearest even, for compilers that may have no such type.
#pragma once

#include "../abi/types.hpp"

namespace kshmem {
namespace platform {

KSHMEM_DEVICE float from_half(u16 bits) {
  const u32 sign = (bits & 0x8000U) << 16, exponent = bits >> 10 & 31, fraction = bits & 1023U;
  if (exponent == 0) return from_bits<float>(sign | to_bits(static_cast<float>(fraction) / 16777216.0F));
  return from_bits<float>(sign | (exponent == 31 ? 255 : exponent + 112) << 23 | fraction << 13);
}

KSHMEM_DEVICE u16 to_half(float value) {
  const u32 bits = static_cast<u32>(to_bits(value)), magnitude = bits & 0x7fffffffU;
  const u32 sign = bits >> 16 & 0x8000U;
  if (magnitude > 0x7f800000U) return 0x7fff;
  if (magnitude >= 0x47800000U) return static_cast<u16>(sign | 0x7c00);
  if (magnitude < 0x38800000U) {
    // The last place of 0.5 is that of a subnormal half, so the addition does the rounding.
    return static_cast<u16>(sign | (to_bits(from_bits<float>(magnitude) + 0.5F) - 0x3f000000U));
  }
  return static_cast<u16>(sign | (magnitude - (112U << 23) + 0xfff + (magnitude >> 13 & 1)) >> 13);
}

}  // namespace platform
}  // namespace kshmem
