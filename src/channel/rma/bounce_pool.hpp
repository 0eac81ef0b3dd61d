// Registered buffers for the NIC, for data that is not in registered memory or does not stay there long enough.
#pragma once

#include <algorithm>
#include <array>
#include <span>
#include <vector>

#include "device/abi/types.hpp"
#include "src/support/pages.hpp"

namespace kshmem::rma {

class BouncePool {
 public:
  static constexpr u32 kSizes = 3;
  static constexpr std::array<u64, kSizes> kBytes{128, 4 << 10, 64 << 10}, kCounts{2048, 128, 16};
  // How many of each size one PE has.
  using Share = std::array<u16, kSizes>;

  BouncePool() : memory_(kBytes[0] * kCounts[0] + kBytes[1] * kCounts[1] + kBytes[2] * kCounts[2]) {
    char* next = memory_.data();
    for (u32 size = 0; size < kSizes; ++size) {
      for (u64 i = 0; i < kCounts[size]; ++i, next += kBytes[size]) free_[size].push_back(next);
    }
  }

  std::span<char> memory() const { return {memory_.data(), memory_.size()}; }
  // The smallest buffers, from which a fetched word may be copied to the GPU.
  std::span<char> memory_to_pin() const { return memory().first(kBytes[0] * kCounts[0]); }

  // Null unless more are free than the PE has already, so that none can hold them all.
  char* take(u64 bytes, Share& share) {
    const u32 size = size_for(bytes);
    if (free_[size].size() <= share[size]) return nullptr;
    ++share[size];
    char* buffer = free_[size].back();
    free_[size].pop_back();
    return buffer;
  }
  void give_back(char* buffer, u64 bytes, Share& share) {
    --share[size_for(bytes)];
    free_[size_for(bytes)].push_back(buffer);
  }

 private:
  static u32 size_for(u64 bytes) { return static_cast<u32>(std::ranges::lower_bound(kBytes, bytes) - kBytes.begin()); }

  Pages memory_;
  std::array<std::vector<char*>, kSizes> free_;
};

}  // namespace kshmem::rma
