// The symmetric blocks whose atomics a NIC carries out. Those are atomic with no CPU's or GPU's, so every PE must then
// use the NIC, on its own copy too.
#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <shared_mutex>
#include <vector>

#include "device/abi/types.hpp"

namespace kshmem::rma {

class HintedBlocks {
 public:
  bool empty() const { return empty_.load(std::memory_order_relaxed); }  // the allocation's barrier orders it
  bool contains(Address address) const { return !empty() && find(address); }

  void add(Address block, u64 bytes) {
    const std::lock_guard lock(mutex_);
    ends_[block] = block + bytes;
    empty_ = false;
  }
  // Returns whether it was one.
  bool remove(Address block) {
    const std::lock_guard lock(mutex_);
    const bool found = ends_.erase(block) != 0;
    empty_ = ends_.empty();
    return found;
  }

  // The offset and the length of the least range of a space that holds all of its blocks.
  std::pair<u64, u64> extent(u32 space) const {
    const std::shared_lock lock(mutex_);
    const auto first = ends_.lower_bound(make_address(space, 0)), end = ends_.lower_bound(make_address(space + 1, 0));
    if (first == end) return {};
    return {offset_of(first->first), std::prev(end)->second - first->first};
  }

  // The offset and the length of each.
  std::vector<std::pair<u64, u64>> blocks(u32 space) const {
    const std::shared_lock lock(mutex_);
    std::vector<std::pair<u64, u64>> all;
    for (const auto& [block, end] : ends_) {
      if (space_of(block) == space) all.emplace_back(offset_of(block), end - block);
    }
    return all;
  }

 private:
  bool find(Address address) const {
    const std::shared_lock lock(mutex_);
    const auto after = ends_.upper_bound(address);
    return after != ends_.begin() && address < std::prev(after)->second;
  }

  mutable std::shared_mutex mutex_;
  std::map<Address, Address> ends_;
  std::atomic<bool> empty_ = true;
};

}  // namespace kshmem::rma
