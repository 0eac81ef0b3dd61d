#include "gdrcopy.hpp"

#include <dlfcn.h>

#include <atomic>
#include <utility>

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

}  // namespace

GdrCopier::GdrCopier(GpuCopier& others) : others_(others) {
  void* library = dlopen("libgdrapi.so.2", RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) throw Error("libgdrapi.so.2 is not installed");
  find(library, "gdr_open", calls_.open);
  find(library, "gdr_close", calls_.close);
  find(library, "gdr_pin_buffer", calls_.pin_buffer);
  find(library, "gdr_unpin_buffer", calls_.unpin_buffer);
  find(library, "gdr_map", calls_.map);
  find(library, "gdr_unmap", calls_.unmap);
  find(library, "gdr_copy_to_mapping", calls_.copy_to_mapping);
  find(library, "gdr_copy_from_mapping", calls_.copy_from_mapping);
  session_ = calls_.open();
  if (session_ == nullptr) throw Error("gdr_open failed; is the gdrdrv module loaded?");
}

GdrCopier::~GdrCopier() {
  for (const auto& [chunk, mapping] : mappings_) {
    calls_.unmap(session_, mapping.handle, mapping.start, mapping.bytes);
    calls_.unpin_buffer(session_, mapping.handle);
  }
  calls_.close(session_);
}

// Chunks are aligned to far more than a GPU page, so the mapping begins where the chunk does.
void GdrCopier::map(char* chunk, u64 bytes) {
  Handle handle{};
  check_gdr(calls_.pin_buffer(session_, address_bits(chunk), bytes, 0, 0, &handle), "gdr_pin_buffer");
  void* start = nullptr;
  const int status = calls_.map(session_, handle, &start, bytes);
  if (status != 0) calls_.unpin_buffer(session_, handle);
  check_gdr(status, "gdr_map");
  mappings_[chunk] = {bytes, handle, static_cast<char*>(start)};
}

bool GdrCopier::others_are_idle() const {
  return !unmarked_ &&
         (mark_word_ == nullptr || std::atomic_ref(*mark_word_).load(std::memory_order_acquire) >= mark_value_);
}

// Stores cross the bus with no answer. A load cannot pass them.
void GdrCopier::drain() {
  if (const Mapping* mapping = std::exchange(undrained_, nullptr)) {
    u32 word = 0;
    check_gdr(calls_.copy_from_mapping(mapping->handle, &word, mapping->start, sizeof(word)), "gdr_copy_from_mapping");
  }
}

void GdrCopier::write(void* gpu, const void* pinned, u64 bytes) {
  auto found = mappings_.upper_bound(static_cast<const char*>(gpu));
  if (bytes <= kLargestWrite && found != mappings_.begin() && others_are_idle()) {
    const auto& [chunk, mapping] = *--found;
    const auto offset = static_cast<u64>(static_cast<const char*>(gpu) - chunk);
    if (fits(offset, bytes, mapping.bytes)) {
      undrained_ = &mapping;
      return check_gdr(calls_.copy_to_mapping(mapping.handle, mapping.start + offset, pinned, bytes),
                       "gdr_copy_to_mapping");
    }
  }
  drain();
  unmarked_ = true;
  others_.write(gpu, pinned, bytes);
}

void GdrCopier::copy(void* gpu, const void* other_gpu, u64 bytes) {
  drain();
  unmarked_ = true;
  others_.copy(gpu, other_gpu, bytes);
}

void GdrCopier::mark(Queue queue, u64* pinned_word, u64 value) {
  if (queue != kInward) return others_.mark(queue, pinned_word, value);
  drain();
  if (others_are_idle()) return std::atomic_ref(*pinned_word).store(value, std::memory_order_release);
  others_.mark(queue, pinned_word, value);
  unmarked_ = false;
  mark_word_ = pinned_word;
  mark_value_ = value;
}

}  // namespace kshmem
