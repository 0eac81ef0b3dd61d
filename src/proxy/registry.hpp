// The GPU heap's chunks as the transport knows them: this PE's registrations, and the keys that it has asked others
// for.
#pragma once

#include <array>
#include <map>

#include "device/shared/types.hpp"
#include "transports/transport.hpp"

namespace kshmem {

class Registry {
 public:
  // A key as it travels. Its length is 0 if the chunk could not be registered.
  struct PackedKey {
    u32 length = 0;
    std::array<char, 1020> bytes{};
  };

  // Every PE has chunks of the same offsets and sizes.
  struct Chunk {
    u64 offset, bytes;
    char* start;
    std::unique_ptr<Transport::NearRegion> region;
    PackedKey key;
  };

  struct FarChunk {
    bool asked = false;
    u32 outstanding = 0;
    std::unique_ptr<PackedKey> answer;
    std::unique_ptr<Transport::Region> region;
  };

  // Throws if it cannot be registered. Transfers that touch it are then staged.
  const Chunk& add(Transport& transport, u64 offset, const DeviceMemory& memory);
  void clear();

  // Null where nothing is registered.
  const Chunk* at(u64 offset) const;
  const Chunk* holding(const char* pointer) const;
  FarChunk& of(int pe, const Chunk& chunk) { return far_[{pe, chunk.offset}]; }
  const PackedKey& key_at(u64 offset) const;

 private:
  std::map<u64, Chunk> chunks_;
  std::map<std::pair<int, u64>, FarChunk> far_;
};

}  // namespace kshmem
