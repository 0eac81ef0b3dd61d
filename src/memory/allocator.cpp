#include "allocator.hpp"

#include "src/support/pages.hpp"

namespace kshmem {

Allocator::Allocator(u64 start, u64 unit) : unit_(unit), end_(round_up(start, unit)) {}

void Allocator::extend_to(u64 end) {
  add_gap(end_, end - end_);
  end_ = end;
}

// Joins it with its neighbours.
void Allocator::add_gap(u64 offset, u64 bytes) {
  if (bytes == 0) return;
  if (const auto next = gaps_.find(offset + bytes); next != gaps_.end()) {
    bytes += next->second;
    remove_gap(next->first, next->second);
  }
  if (auto before = gaps_.lower_bound(offset); before != gaps_.begin()) {
    const auto [start, size] = *--before;
    if (start + size == offset) {
      remove_gap(start, size);
      offset = start;
      bytes += size;
    }
  }
  gaps_.emplace(offset, bytes);
  by_size_.emplace(bytes, offset);
}

void Allocator::remove_gap(u64 offset, u64 bytes) {
  gaps_.erase(offset);
  by_size_.erase({bytes, offset});
}

void Allocator::carve(u64 gap, u64 gap_bytes, u64 offset, u64 bytes) {
  remove_gap(gap, gap_bytes);
  add_gap(gap, offset - gap);
  add_gap(offset + bytes, gap + gap_bytes - offset - bytes);
}

std::optional<u64> Allocator::allocate(u64 bytes, u64 alignment) {
  if (bytes > end_) return std::nullopt;
  bytes = round_up(bytes, unit_);
  for (auto candidate = by_size_.lower_bound({bytes, 0}); candidate != by_size_.end(); ++candidate) {
    const auto [size, gap] = *candidate;
    const u64 offset = round_up(gap, alignment);
    if (offset + bytes > gap + size) continue;
    carve(gap, size, offset, bytes);
    blocks_.emplace(offset, bytes);
    return offset;
  }
  return std::nullopt;
}

void Allocator::release(u64 offset) {
  add_gap(offset, blocks_.at(offset));
  blocks_.erase(offset);
}

bool Allocator::resize(u64 offset, u64 bytes) {
  if (bytes > end_) return false;
  bytes = round_up(bytes, unit_);
  u64& size = blocks_.at(offset);
  if (bytes <= size) {
    add_gap(offset + bytes, size - bytes);
  } else {
    const auto next = gaps_.find(offset + size);
    if (next == gaps_.end() || next->second < bytes - size) return false;
    carve(next->first, next->second, next->first, bytes - size);
  }
  size = bytes;
  return true;
}

std::optional<u64> Allocator::size_of(u64 offset) const {
  const auto block = blocks_.find(offset);
  return block == blocks_.end() ? std::nullopt : std::optional(block->second);
}

bool Allocator::overlaps_gap(u64 offset, u64 bytes) const {
  auto gap = gaps_.lower_bound(offset + bytes);
  if (gap == gaps_.begin()) return false;
  --gap;
  return gap->first + gap->second > offset;
}

u64 Allocator::free_bytes() const {
  u64 total = 0;
  for (const auto& [offset, bytes] : gaps_) total += bytes;
  return total;
}

u64 Allocator::shortfall(u64 bytes, u64 alignment) const {
  const auto last = gaps_.rbegin();
  const u64 start = last != gaps_.rend() && last->first + last->second == end_ ? last->first : end_;
  return round_up(start, alignment) + round_up(bytes, unit_) - end_;
}

}  // namespace kshmem
