#include "registry.hpp"

#include "src/support/error.hpp"

namespace kshmem {

const Registry::Chunk& Registry::add(Transport& transport, u64 offset, const DeviceMemory& memory) {
  Chunk chunk{offset, memory.bytes, memory.start, transport.expose(memory), {}};
  const std::string& key = chunk.region->key;
  if (key.size() > chunk.key.bytes.size()) throw Error("its key has ", key.size(), " bytes, which is too long");
  chunk.key.length = static_cast<u32>(key.copy(chunk.key.bytes.data(), key.size()));
  return chunks_.emplace(offset, std::move(chunk)).first->second;
}

void Registry::clear() {
  far_.clear();
  chunks_.clear();
}

const Registry::Chunk* Registry::at(u64 offset) const {
  auto found = chunks_.upper_bound(offset);
  if (found == chunks_.begin()) return nullptr;
  const Chunk& chunk = (--found)->second;
  return offset - chunk.offset < chunk.bytes ? &chunk : nullptr;
}

const Registry::Chunk* Registry::holding(const char* pointer) const {
  if (chunks_.empty()) return nullptr;
  const Chunk& first = chunks_.begin()->second;
  return at(address_bits(pointer) - address_bits(first.start) + first.offset);
}

const Registry::PackedKey& Registry::key_at(u64 offset) const {
  static constexpr PackedKey kNone;
  const Chunk* chunk = at(offset);
  return chunk != nullptr ? chunk->key : kNone;
}

}  // namespace kshmem
