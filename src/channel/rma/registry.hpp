// Registered memory as one channel knows it: this PE's chunks and buffers, and the keys to other PEs' chunks.
#pragma once

#include <array>
#include <map>

#include "src/channel/op.hpp"
#include "transports/transport.hpp"

namespace kshmem::rma {

// One range's regions, of which there is one for each domain, however many endpoints share that.
class Regions {
 public:
  explicit Regions(const DeviceMemory& memory) : memory_(memory) {}

  const DeviceMemory& memory() const { return memory_; }
  // Registers it with the endpoint's domain, unless that has been done. Returns its place among the keys, too.
  std::pair<std::shared_ptr<const Transport::LocalRegion>, u32> on(Transport& endpoint);
  // For the other PEs, whose endpoints share domains in the same way.
  const std::string& keys() const { return keys_; }
  static std::string_view key_in(const char* keys, u32 place);

 private:
  DeviceMemory memory_;
  std::vector<std::pair<const void*, std::shared_ptr<const Transport::LocalRegion>>> by_domain_;
  std::string keys_;
};

class Registry {
 public:
  // A lease's key as it travels. Its length is 0 if there is none.
  struct PackedKey {
    u32 length = 0;
    std::array<char, 1020> bytes{};

    // Throws if it is malformed.
    std::string_view view() const;
  };

  struct Range {
    struct OnRail {
      std::shared_ptr<const Transport::LocalRegion> region;
      u32 key_place;
      std::map<int, std::unique_ptr<Transport::Region>> rkeys;  // by PE, unpacked on first use
    };
    DeviceMemory memory;
    std::vector<OnRail> rails;
    // These two only for a chunk of a symmetric space, which has the same offset and size on every PE.
    Address address = 0;
    std::shared_ptr<const AddressBook> keys;

    u64 room_after(const char* pointer) const { return static_cast<u64>(memory.start + memory.bytes - pointer); }
    const Transport::Region* rkey(Transport& endpoint, u32 rail, int pe);
  };

  // Throws if it cannot be registered.
  void add(std::span<Transport* const> rails, Regions& regions);
  // Once every PE has added it.
  void make_symmetric(const char* start, Address address, std::shared_ptr<const AddressBook> keys);
  void remove(const char* start) { ranges_.erase(start); }
  void clear();

  // Null where nothing is registered.
  Range* at(Address address) const;
  const Range* holding(const char* pointer) const;

 private:
  std::map<const char*, Range> ranges_;
  std::map<Address, Range*> chunks_;
};

}  // namespace kshmem::rma
