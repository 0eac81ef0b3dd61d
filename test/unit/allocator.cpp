// The allocator, against a map of what is in use.
#include "src/memory/allocator.hpp"

#include <criterion/criterion.h>

#include <random>

using kshmem::Allocator;
using kshmem::u64;

Test(allocator, blocks_never_overlap_and_freeing_all_leaves_one_gap, .timeout = 30) {
  constexpr u64 kStart = 1024, kUnit = 256;
  std::mt19937_64 random(1);
  Allocator allocator(kStart, kUnit);
  std::map<u64, u64> used;
  u64 end = kStart;
  for (int step = 0; step < 20000; ++step) {
    const u64 bytes = 1 + random() % (1U << (random() % 16)), alignment = u64{1} << (random() % 14);
    auto block = used.lower_bound(random() % end);
    if (block != used.end() && random() % 2 == 0) {
      allocator.release(block->first);
      used.erase(block);
      continue;
    }
    if (block != used.end() && random() % 4 == 0) {
      if (allocator.resize(block->first, bytes)) block->second = bytes;
    } else {
      auto offset = allocator.allocate(bytes, alignment);
      if (!offset) {
        allocator.extend_to(end += allocator.shortfall(bytes, alignment));
        offset = allocator.allocate(bytes, alignment);
      }
      cr_assert(offset && *offset >= kStart && *offset % alignment == 0, "step %d", step);
      cr_assert(!used.contains(offset.value_or(0)));
      block = used.emplace(offset.value_or(0), bytes).first;
    }
    const auto after = std::next(block);
    cr_assert(block->first + block->second <= (after == used.end() ? end : after->first), "step %d", step);
    if (block != used.begin()) cr_assert(std::prev(block)->first + std::prev(block)->second <= block->first);
  }
  for (const auto& [offset, bytes] : used) allocator.release(offset);
  cr_assert(allocator.allocate(end - kStart, 1) == kStart);
}

Test(allocator, a_size_that_would_overflow_is_refused, .timeout = 30) {
  Allocator allocator(0, 256);
  allocator.extend_to(4096);
  cr_assert(!allocator.allocate(~u64{0}, 1));
  cr_assert(allocator.free_bytes() == 4096);
}
