// The allocator, against a map of what is in use.
#include "src/memory/allocator.hpp"

#include <criterion/criterion.h>

#include <ctime>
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
    } else if (random() % 4 == 0) {
      const u64 offset = kStart + random() % end / kUnit * kUnit, whole = (bytes + kUnit - 1) / kUnit * kUnit;
      block = used.lower_bound(offset + whole);
      const bool is_free = offset + whole <= end &&
                           (block == used.begin() || std::prev(block)->first + std::prev(block)->second <= offset);
      cr_assert(allocator.allocate_at(offset, whole) == is_free, "step %d", step);
      if (!is_free) continue;
      block = used.emplace(offset, whole).first;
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
  cr_assert(allocator.largest_block(1, 0) == 4096);
}

// A request is refused only if no place at all would hold it.
Test(allocator, an_aligned_request_finds_any_gap_that_fits, .timeout = 30) {
  constexpr u64 kUnit = 256, kUnits = 200;
  std::mt19937_64 random(2);
  Allocator allocator(0, kUnit);
  allocator.extend_to(kUnits * kUnit);
  std::string used(kUnits, ' ');
  int refused = 0;
  for (int step = 0; step < 20000; ++step) {
    const u64 units = 1 + random() % 9, alignment = u64{1} << random() % 7, place = random() % kUnits;
    if (const auto size = allocator.size_of(place * kUnit)) {
      allocator.release(place * kUnit);
      used.replace(place, *size / kUnit, *size / kUnit, ' ');
    }
    cr_assert(allocator.overlaps_gap(place * kUnit, kUnit) == (used[place] == ' '), "step %d", step);
    u64 largest = 0;
    for (u64 at = 0; at < kUnits; at += alignment) largest = std::max<u64>(largest, (used + 'x').find('x', at) - at);
    cr_assert(allocator.largest_block(alignment * kUnit, 0) == largest * kUnit, "step %d", step);
    const auto offset = allocator.allocate(units * kUnit, alignment * kUnit);
    cr_assert(offset.has_value() == (largest >= units), "step %d", step);
    if (offset) used.replace(*offset / kUnit, units, units, 'x');
    refused += offset ? 0 : 1;
  }
  cr_expect(refused > 100 && refused < 19900);
}

// Each block leaves a gap that is large enough for the next request, and is wrongly aligned for it.
Test(allocator, a_call_costs_little_more_among_many_blocks_than_among_few, .timeout = 120) {
  const auto cost_among = [](u64 blocks) {
    Allocator allocator(0, 256);
    allocator.extend_to(u64{1} << 40);
    for (u64 i = 0; i < blocks; ++i) allocator.allocate(300, u64{2048} << i % 3);
    std::clock_t least = std::numeric_limits<std::clock_t>::max();
    for (int round = 0; round < 5; ++round) {
      const std::clock_t start = std::clock();
      for (int i = 0; i < 500; ++i) {
        const u64 offset = allocator.allocate(700, 1 << 14).value_or(0);
        cr_assert(allocator.resize(offset, 100) && allocator.largest_block(4096, 0) != 0);
        allocator.release(offset);
      }
      least = std::min(least, std::clock() - start);
    }
    return least + 1;
  };
  cr_expect(cost_among(50000) < 10 * cost_among(500));
}
