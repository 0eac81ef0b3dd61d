#include "registry.hpp"

#include "src/channel/am/wire.hpp"
#include "src/support/error.hpp"

namespace kshmem::rma {

std::string_view Registry::PackedKey::view() const {
  if (length > bytes.size()) wire::refuse("a key of a wrong length");
  return {bytes.data(), length};
}

const Registry::Chunk& Registry::add(Transport& transport, Address address, const DeviceMemory& memory) {
  Chunk chunk{address, memory.bytes, memory.start, transport.register_memory(memory), {}};
  const std::string& key = chunk.region->key;
  if (key.size() > chunk.key.bytes.size()) throw Error("its key has ", key.size(), " bytes, which is too long");
  chunk.key.length = static_cast<u32>(key.copy(chunk.key.bytes.data(), key.size()));
  return chunks_.emplace(address, std::move(chunk)).first->second;
}

void Registry::clear() {
  remote_.clear();
  chunks_.clear();
}

const Registry::Chunk* Registry::at(Address address) const {
  auto found = chunks_.upper_bound(address);
  if (found == chunks_.begin()) return nullptr;
  const Chunk& chunk = (--found)->second;
  return address - chunk.address < chunk.bytes ? &chunk : nullptr;
}

const Registry::Chunk* Registry::holding(const char* gpu_pointer) const {
  const Chunk* first = at(make_address(kGpuHeap, 0));
  if (first == nullptr) return nullptr;
  const u64 offset = address_bits(gpu_pointer) - address_bits(first->start);
  return offset >> kOffsetBits == 0 ? at(make_address(kGpuHeap, offset)) : nullptr;
}

const Registry::PackedKey& Registry::key_at(Address address) const {
  static constexpr PackedKey kNone;
  const Chunk* chunk = at(address);
  return chunk != nullptr ? chunk->key : kNone;
}

}  // namespace kshmem::rma
