// The integer sum of doubles against the CPU's.
#include "device/soft_double.hpp"

#include <criterion/criterion.h>

#include <bit>
#include <cmath>
#include <random>
#include <vector>

namespace {

using kshmem::u64;

bool agrees(u64 a, u64 b) {
  const double sum = std::bit_cast<double>(a) + std::bit_cast<double>(b);
  const u64 ours = kshmem::add_double_bits(a, b);
  return std::isnan(sum) ? std::isnan(std::bit_cast<double>(ours)) : ours == std::bit_cast<u64>(sum);
}

}  // namespace

Test(soft_double, gives_the_bits_of_the_hardware_for_zeros_ties_subnormals_and_infinities, .timeout = 60) {
  constexpr u64 kFractions[] = {0, 1, 2, u64{1} << 51, (u64{1} << 51) + 1, (u64{1} << 52) - 2, (u64{1} << 52) - 1};
  std::vector<u64> values;
  for (const u64 exponent : {0, 1, 2, 53, 54, 55, 969, 970, 971, 1022, 1023, 1024, 1992, 1993, 2045, 2046, 2047}) {
    for (const u64 fraction : kFractions)
      values.insert(values.end(), {exponent << 52 | fraction, (exponent + 2048) << 52 | fraction});
  }
  for (const u64 a : values) {
    for (const u64 b : values) {
      if (!agrees(a, b)) cr_assert_fail("%llx + %llx", a, b);
    }
  }
}

Test(soft_double, does_so_for_random_numbers_of_like_size_too, .timeout = 60) {
  std::mt19937_64 random(5);
  for (int i = 0; i < 1000000; ++i) {
    const u64 a = random(), near = a + (random() % 130 << 52) - (u64{65} << 52);
    const u64 b = (i % 3 == 0 ? a : near) ^ random() >> (12 + random() % 52) ^ random() << 63;
    if (!agrees(a, b)) cr_assert_fail("%llx + %llx", a, b);
  }
}
