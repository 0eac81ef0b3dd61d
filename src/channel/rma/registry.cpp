#include "registry.hpp"

#include "src/channel/am/wire.hpp"
#include "src/support/error.hpp"

namespace kshmem::rma {

std::pair<std::shared_ptr<const Transport::LocalRegion>, u32> Regions::on(Transport& endpoint) {
  u32 place = 0;
  while (place < by_domain_.size() && by_domain_[place].first != endpoint.facts().domain) ++place;
  if (place == by_domain_.size()) {
    const std::string& key =
        by_domain_.emplace_back(endpoint.facts().domain, endpoint.register_memory(memory_)).second->key;
    const auto length = static_cast<u32>(key.size());
    keys_.append(reinterpret_cast<const char*>(&length), sizeof(length)).append(key);
  }
  return {by_domain_[place].second, place};
}

std::string_view Regions::key_in(const char* keys, u32 place) {
  for (u32 length = 0;; keys += sizeof(length) + length) {
    std::memcpy(&length, keys, sizeof(length));
    if (place-- == 0) return {keys + sizeof(length), length};
  }
}

std::string_view Registry::PackedKey::view() const {
  if (length > bytes.size()) wire::refuse("a key of a wrong length");
  return {bytes.data(), length};
}

const Transport::Region* Registry::Range::rkey(Transport& endpoint, u32 rail, int pe) {
  std::unique_ptr<Transport::Region>& rkey = rails[rail].rkeys[pe];
  if (!rkey) rkey = endpoint.unpack_rkey(pe, Regions::key_in((*keys)[pe], rails[rail].key_place));
  return rkey.get();
}

void Registry::add(std::span<Transport* const> rails, Regions& regions) {
  Range range{regions.memory(), std::vector<Range::OnRail>(rails.size()), 0, nullptr};
  for (std::size_t i = 0; i < rails.size(); ++i)
    std::tie(range.rails[i].region, range.rails[i].key_place) = regions.on(*rails[i]);
  ranges_.emplace(regions.memory().start, std::move(range));
}

void Registry::make_symmetric(const char* start, Address address, std::shared_ptr<const AddressBook> keys) {
  Range& range = ranges_.at(start);
  range.address = address;
  range.keys = std::move(keys);
  chunks_[address] = &range;
}

void Registry::clear() {
  chunks_.clear();
  ranges_.clear();
}

Registry::Range* Registry::at(Address address) const {
  auto found = chunks_.upper_bound(address);
  if (found == chunks_.begin()) return nullptr;
  Range* chunk = (--found)->second;
  return address - chunk->address < chunk->memory.bytes ? chunk : nullptr;
}

const Registry::Range* Registry::holding(const char* pointer) const {
  auto found = ranges_.upper_bound(pointer);
  if (found == ranges_.begin()) return nullptr;
  const Range& range = (--found)->second;
  return address_bits(pointer) - address_bits(range.memory.start) < range.memory.bytes ? &range : nullptr;
}

}  // namespace kshmem::rma
