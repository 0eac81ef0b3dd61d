#include "allocator.hpp"

#include <algorithm>
#include <bit>

#include "src/support/pages.hpp"

namespace kshmem {

Allocator::Allocator(u64 start, u64 unit) : unit_(unit), top_(round_up(start, unit)), end_(top_) {}

void Allocator::skip_to(u64 end) {
  list_gap(top_, end_ - top_);
  top_ = end_ = end;
}

void Allocator::append(u64 offset, u64 bytes) {
  skip_to(offset + bytes);
  blocks_.emplace(offset, bytes);
}

std::size_t Allocator::class_of(u64 alignment) const {
  return static_cast<std::size_t>(std::countr_zero(std::max(alignment, unit_)));
}

template <class Visit>
void Allocator::for_each_fit(u64 offset, u64 bytes, Visit visit) {
  for (std::size_t index = class_of(unit_); index < fits_.size(); ++index) {
    const u64 padding = -offset & ((u64{1} << index) - 1);
    if (padding >= bytes) return;
    visit(fits_[index], std::pair{bytes - padding, offset});
  }
}

void Allocator::list_gap(u64 offset, u64 bytes) {
  if (bytes == 0) return;
  gaps_.emplace(offset, bytes);
  for_each_fit(offset, bytes, [](Fits& fits, Fits::value_type fit) { fits.insert(fit); });
}

// Returns its size.
u64 Allocator::unlist_gap(u64 offset) {
  const u64 bytes = gaps_.extract(offset).mapped();
  for_each_fit(offset, bytes, [](Fits& fits, Fits::value_type fit) { fits.erase(fit); });
  return bytes;
}

// Joins it with its neighbours.
void Allocator::give_back(u64 offset, u64 bytes) {
  if (bytes == 0) return;
  u64 end = offset + bytes;
  if (gaps_.contains(end)) end += unlist_gap(end);
  if (auto before = gaps_.lower_bound(offset); before != gaps_.begin()) {
    const auto [start, size] = *--before;
    if (start + size == offset) offset -= unlist_gap(start);
  }
  if (end != top_) return list_gap(offset, end - offset);
  top_ = offset;
}

std::optional<u64> Allocator::allocate(u64 bytes, u64 alignment) {
  if (bytes > end_) return std::nullopt;
  bytes = round_up(bytes, unit_);
  const Fits& fits = fits_[class_of(alignment)];
  const auto best = fits.lower_bound({bytes, 0});
  const u64 start = best != fits.end() ? best->second : top_, offset = round_up(start, alignment);
  if (best != fits.end()) {
    list_gap(offset + bytes, start + unlist_gap(start) - offset - bytes);
  } else {
    if (offset + bytes > end_) return std::nullopt;
    top_ = offset + bytes;
  }
  list_gap(start, offset - start);
  blocks_.emplace(offset, bytes);
  return offset;
}

bool Allocator::allocate_at(u64 offset, u64 bytes) {
  if (!fits(offset, bytes, end_)) return false;
  u64 start = top_;
  if (offset >= top_) {
    top_ = offset + bytes;
  } else {
    const auto after = gaps_.upper_bound(offset);
    if (after == gaps_.begin()) return false;
    start = std::prev(after)->first;
    if (start + std::prev(after)->second < offset + bytes) return false;
    list_gap(offset + bytes, start + unlist_gap(start) - offset - bytes);
  }
  list_gap(start, offset - start);
  blocks_.emplace(offset, bytes);
  return true;
}

void Allocator::release(u64 offset) {
  give_back(offset, blocks_.at(offset));
  blocks_.erase(offset);
}

bool Allocator::resize(u64 offset, u64 bytes) {
  if (bytes > end_) return false;
  bytes = round_up(bytes, unit_);
  u64& size = blocks_.at(offset);
  const u64 after = offset + size;
  if (bytes <= size) {
    give_back(offset + bytes, size - bytes);
  } else if (after == top_) {
    if (offset + bytes > end_) return false;
    top_ = offset + bytes;
  } else {
    const auto next = gaps_.find(after);
    if (next == gaps_.end() || next->second < bytes - size) return false;
    list_gap(offset + bytes, unlist_gap(after) - (bytes - size));
  }
  size = bytes;
  return true;
}

std::optional<u64> Allocator::size_of(u64 offset) const {
  const auto block = blocks_.find(offset);
  return block == blocks_.end() ? std::nullopt : std::optional(block->second);
}

bool Allocator::overlaps_gap(u64 offset, u64 bytes) const {
  if (std::max(offset, top_) < std::min(offset + bytes, end_)) return true;
  auto gap = gaps_.lower_bound(offset + bytes);
  if (gap == gaps_.begin()) return false;
  --gap;
  return gap->first + gap->second > offset;
}

u64 Allocator::largest_block(u64 alignment, u64 growth) const {
  const Fits& fits = fits_[class_of(alignment)];
  const u64 end = end_ + growth;
  return std::max(fits.empty() ? 0 : fits.rbegin()->first, end - std::min(end, round_up(top_, alignment)));
}

u64 Allocator::shortfall(u64 bytes, u64 alignment) const {
  return round_up(top_, alignment) + round_up(bytes, unit_) - end_;
}

}  // namespace kshmem
