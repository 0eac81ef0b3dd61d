#include "gdrcopy.hpp"

#include <dlfcn.h>

#include <map>
#include <mutex>
#include <utility>

#include "src/support/atomics.hpp"

namespace kshmem {
namespace {

// Beyond this, a copy engine is done sooner than the CPU.
constexpr u64 kLargestWrite = 32 << 10;

template <class Function>
void find(void* library, const char* name, Function*& function) {
  function = reinterpret_cast<Function*>(dlsym(library, name));
  if (function == nullptr) throw Error("libgdrapi lacks ", name);
}

void check_gdr(int status, const char* call) {
  if (status != 0) throw Error(call, " failed: ", std::generic_category().message(status));
}

// GDRCopy's interface, which has been the same since 2.0.
struct Handle {
  unsigned long value;
};
struct Calls {
  void* (*open)();
  int (*close)(void* session);
  int (*pin_buffer)(void* session, unsigned long address, size_t bytes, uint64_t token, uint32_t space, Handle* handle);
  int (*unpin_buffer)(void* session, Handle handle);
  int (*map)(void* session, Handle handle, void** mapping, size_t bytes);
  int (*unmap)(void* session, Handle handle, void* mapping, size_t bytes);
  int (*copy_to_mapping)(Handle handle, void* mapped, const void* host, size_t bytes);
  int (*copy_from_mapping)(Handle handle, void* host, const void* mapped, size_t bytes);
};

}  // namespace

struct GdrCopier::Mapping {
  const char* chunk;
  u64 bytes;
  Handle handle;
  char* start;
};

class GdrCopier::Mappings {
 public:
  Mappings() {
    void* library = dlopen("libgdrapi.so.2", RTLD_NOW | RTLD_LOCAL);
    if (library == nullptr) throw Error("libgdrapi.so.2 is not installed");
    find(library, "gdr_open", calls.open);
    find(library, "gdr_close", calls.close);
    find(library, "gdr_pin_buffer", calls.pin_buffer);
    find(library, "gdr_unpin_buffer", calls.unpin_buffer);
    find(library, "gdr_map", calls.map);
    find(library, "gdr_unmap", calls.unmap);
    find(library, "gdr_copy_to_mapping", calls.copy_to_mapping);
    find(library, "gdr_copy_from_mapping", calls.copy_from_mapping);
    session_ = calls.open();
    if (session_ == nullptr) throw Error("gdr_open failed; is the gdrdrv module loaded?");
  }
  Mappings(const Mappings&) = delete;
  Mappings& operator=(const Mappings&) = delete;
  ~Mappings() {
    for (const auto& [chunk, mapping] : by_chunk_) {
      calls.unmap(session_, mapping.handle, mapping.start, mapping.bytes);
      calls.unpin_buffer(session_, mapping.handle);
    }
    calls.close(session_);
  }

  // Chunks are aligned to far more than a GPU page, so the mapping begins where the chunk does.
  void add(const char* chunk, u64 bytes) {
    Handle handle{};
    check_gdr(calls.pin_buffer(session_, address_bits(chunk), bytes, 0, 0, &handle), "gdr_pin_buffer");
    void* start = nullptr;
    const int status = calls.map(session_, handle, &start, bytes);
    if (status != 0) calls.unpin_buffer(session_, handle);
    check_gdr(status, "gdr_map");
    const std::lock_guard lock(lock_);
    by_chunk_[chunk] = {chunk, bytes, handle, static_cast<char*>(start)};
  }

  // Null if no mapping holds all of these bytes.
  const Mapping* holding(const char* gpu, u64 bytes) {
    const std::lock_guard lock(lock_);
    const auto after = by_chunk_.upper_bound(gpu);
    const Mapping* found = after != by_chunk_.begin() ? &std::prev(after)->second : nullptr;
    return found != nullptr && fits(static_cast<u64>(gpu - found->chunk), bytes, found->bytes) ? found : nullptr;
  }

  Calls calls{};

 private:
  void* session_ = nullptr;
  SpinLock lock_;
  std::map<const char*, Mapping> by_chunk_;
};

GdrCopier::GdrCopier(std::unique_ptr<GpuCopier> others) : GdrCopier(std::move(others), std::make_shared<Mappings>()) {}

void GdrCopier::map(char* chunk, u64 bytes) { mappings_->add(chunk, bytes); }

bool GdrCopier::others_are_idle() const {
  return !unmarked_ &&
         (mark_word_ == nullptr || std::atomic_ref(*mark_word_).load(std::memory_order_acquire) >= mark_value_);
}

// Stores cross the bus with no answer. A load cannot pass them.
void GdrCopier::drain() {
  if (const Mapping* mapping = std::exchange(undrained_, nullptr)) {
    u32 word = 0;
    check_gdr(mappings_->calls.copy_from_mapping(mapping->handle, &word, mapping->start, sizeof(word)),
              "gdr_copy_from_mapping");
  }
}

void GdrCopier::write(void* gpu, const void* pinned, u64 bytes) {
  const char* to = static_cast<const char*>(gpu);
  if (const Mapping* mapping = bytes <= kLargestWrite && others_are_idle() ? mappings_->holding(to, bytes) : nullptr) {
    undrained_ = mapping;
    return check_gdr(
        mappings_->calls.copy_to_mapping(mapping->handle, mapping->start + (to - mapping->chunk), pinned, bytes),
        "gdr_copy_to_mapping");
  }
  drain();
  unmarked_ = true;
  others_->write(gpu, pinned, bytes);
}

void GdrCopier::write_to_heap(void* gpu, const void* pinned, u64 bytes) {
  drain();
  unmarked_ = true;
  others_->write_to_heap(gpu, pinned, bytes);
}

void GdrCopier::copy(void* gpu, const void* other_gpu, u64 bytes) {
  drain();
  unmarked_ = true;
  others_->copy(gpu, other_gpu, bytes);
}

void GdrCopier::mark(Queue queue, u64* pinned_word, u64 value) {
  if (queue != kInward) return others_->mark(queue, pinned_word, value);
  drain();
  if (others_are_idle()) return std::atomic_ref(*pinned_word).store(value, std::memory_order_release);
  others_->mark(queue, pinned_word, value);
  unmarked_ = false;
  mark_word_ = pinned_word;
  mark_value_ = value;
}

}  // namespace kshmem
