// The heaps' chunks as the transport knows them: this PE's registrations, and the keys that it has asked others
// for.
#pragma once

#include <array>
#include <map>

#include "src/channel/op.hpp"
#include "transports/transport.hpp"

namespace kshmem::rma {

class Registry {
 public:
  // A key as it travels. Its length is 0 if the chunk could not be registered.
  struct PackedKey {
    u32 length = 0;
    std::array<char, 1020> bytes{};

    // Throws if it is malformed.
    std::string_view view() const;
  };

  // Every PE has chunks of the same offsets and sizes.
  struct Chunk {
    Address address;
    u64 bytes;
    char* start;
    std::unique_ptr<Transport::LocalRegion> region;
    PackedKey key;
  };

  struct RemoteChunk {
    bool asked = false;
    CompletionCounter answered;
    std::unique_ptr<PackedKey> answer;
    std::unique_ptr<Transport::Region> region;
  };

  // Throws if it cannot be registered. Transfers that touch it are then staged.
  const Chunk& add(Transport& transport, Address address, const DeviceMemory& memory);
  void clear();

  // Null where nothing is registered.
  const Chunk* at(Address address) const;
  const Chunk* holding(const char* gpu_pointer) const;
  RemoteChunk& of(int pe, const Chunk& chunk) { return remote_[{pe, chunk.address}]; }
  const PackedKey& key_at(Address address) const;

 private:
  std::map<Address, Chunk> chunks_;
  std::map<std::pair<int, Address>, RemoteChunk> remote_;
};

}  // namespace kshmem::rma
