// The direct path's copy: 16-byte stores with several loads in flight, for any alignment of either side.
#pragma once

#include "../abi/operation.hpp"
#include "../group.hpp"

namespace kshmem {
namespace device {

template <class T>
KSHMEM_DEVICE T load_one(const char* from) {
  T value;
  __builtin_memcpy(&value, __builtin_assume_aligned(from, sizeof(T)), sizeof(T));
  return value;
}

template <class T>
KSHMEM_DEVICE void copy_one(char* to, const char* from) {
  const T value = load_one<T>(from);
  __builtin_memcpy(__builtin_assume_aligned(to, sizeof(T)), &value, sizeof(T));
}

template <class Group, class T>
KSHMEM_DEVICE void copy_as(char* to, const char* from, u32 bytes) {
  KSHMEM_NO_UNROLL
  for (u32 at = Group::rank() * sizeof(T); at < bytes; at += Group::size() * sizeof(T)) copy_one<T>(to + at, from + at);
}

// For a few bytes, and for slow paths that must stay lean.
template <class Group>
KSHMEM_DEVICE void copy_plainly(char* to, const char* from, u32 bytes) {
  const u64 alignment = address_bits(to) | address_bits(from) | bytes;
  if (alignment % 16 == 0) return copy_as<Group, Vector>(to, from, bytes);
  if (alignment % 8 == 0) return copy_as<Group, u64>(to, from, bytes);
  if (alignment % 4 == 0) return copy_as<Group, u32>(to, from, bytes);
  copy_as<Group, u8>(to, from, bytes);
}

// Runs that are each one T, of which every thread has several in flight.
template <class Group, class T>
KSHMEM_DEVICE void copy_elements(char* to, const char* from, Strides strides) {
  constexpr u32 kDepth = 4;
  const u64 load_step = strides.source * Group::size(), store_step = strides.dest * Group::size();
  to += strides.dest * Group::rank();
  from += strides.source * Group::rank();
  KSHMEM_NO_UNROLL
  for (auto left = static_cast<long long>(strides.blocks - Group::rank()); left > 0; left -= kDepth * Group::size()) {
    T values[kDepth] = {};
    KSHMEM_UNROLL
    for (u32 i = 0; i < kDepth; ++i, from += load_step) {
      if (i * Group::size() < left) copy_one<T>(reinterpret_cast<char*>(&values[i]), from);
    }
    KSHMEM_UNROLL
    for (u32 i = 0; i < kDepth; ++i, to += store_step) {
      if (i * Group::size() < left) copy_one<T>(to, reinterpret_cast<const char*>(&values[i]));
    }
  }
}

// Short runs, one to a thread.
template <class Group>
KSHMEM_DEVICE void copy_runs(char* to, const char* from, Strides strides) {
  const u64 alignment = address_bits(to) | address_bits(from) | strides.dest | strides.source;
  if (strides.bytes == 8 && alignment % 8 == 0) return copy_elements<Group, u64>(to, from, strides);
  if (strides.bytes == 4 && alignment % 4 == 0) return copy_elements<Group, u32>(to, from, strides);
  KSHMEM_NO_UNROLL
  for (u64 i = Group::rank(); i < strides.blocks; i += Group::size())
    copy_plainly<Thread>(to + i * strides.dest, from + i * strides.source, static_cast<u32>(strides.bytes));
}

struct AlignedSource {
  using Loaded = Vector;
  const Vector* from;
  KSHMEM_DEVICE Loaded load(u64 index) const { return from[index]; }
  KSHMEM_DEVICE static Vector finish(Loaded loaded) { return loaded; }
};

// Reads the five aligned words that cover a vector, and shifts it out of them.
struct ShiftedSource {
  struct Loaded {
    u32 word[5];
  };
  const AliasedWord* from;
  u32 shift;

  KSHMEM_DEVICE Loaded load(u64 index) const {
    const AliasedWord* at = from + 4 * index;
    return {{at[0], at[1], at[2], at[3], at[4]}};
  }
  KSHMEM_DEVICE u64 word(const Loaded& loaded, int i) const {
    return static_cast<u32>((u64{loaded.word[i + 1]} << 32 | loaded.word[i]) >> (shift & 31));
  }
  KSHMEM_DEVICE Vector finish(const Loaded& loaded) const {
    return {word(loaded, 0) | word(loaded, 1) << 32, word(loaded, 2) | word(loaded, 3) << 32};
  }
};

template <class Group, u32 Depth, class Source>
KSHMEM_DEVICE void copy_vectors(Vector* to, Source source, u64 count) {
  u64 turn = Group::rank();
  // A single thread is bound by its instructions, so its whole rounds make no tests.
  KSHMEM_NO_UNROLL
  for (; Group::kTile == 1 && turn < count / Depth; ++turn) {
    typename Source::Loaded loaded[Depth];
    KSHMEM_UNROLL
    for (u32 row = 0; row < Depth; ++row) loaded[row] = source.load(turn * Depth + row);
    KSHMEM_UNROLL
    for (u32 row = 0; row < Depth; ++row) to[turn * Depth + row] = source.finish(loaded[row]);
  }
  KSHMEM_NO_UNROLL
  for (;; turn += Group::size()) {
    const u64 first = first_in_tile<Group, Depth>(turn);
    if (first >= count) return;
    const u32 left = static_cast<u32>(smaller<u64>(count - first, Group::kTile * Depth));
    typename Source::Loaded loaded[Depth] = {};
    KSHMEM_UNROLL
    for (u32 row = 0; row < Depth; ++row) {
      if (row * Group::kTile < left) loaded[row] = source.load(first + row * Group::kTile);
    }
    KSHMEM_UNROLL
    for (u32 row = 0; row < Depth; ++row) {
      if (row * Group::kTile < left) to[first + row * Group::kTile] = source.finish(loaded[row]);
    }
  }
}

// At most two whole vectors for each thread.
template <class Group>
KSHMEM_DEVICE bool is_brief(const char* to, const char* from, u64 bytes) {
  return (address_bits(to) | address_bits(from) | bytes) % 16 == 0 && bytes <= 32 * Group::size();
}

template <class Group>
KSHMEM_DEVICE void copy_briefly(char* to, const char* from, u32 bytes) {
  const u32 first = 16 * Group::rank(), second = first + 16 * Group::size();
  if (first >= bytes) return;
  const Vector one = *reinterpret_cast<const Vector*>(from + first);
  if (second < bytes) *reinterpret_cast<Vector*>(to + second) = *reinterpret_cast<const Vector*>(from + second);
  *reinterpret_cast<Vector*>(to + first) = one;
}

template <class Group, u32 Depth = Group::kDepth>
KSHMEM_DEVICE void copy(char* to, const char* from, u64 bytes) {
  if (is_brief<Group>(to, from, bytes)) return copy_briefly<Group>(to, from, static_cast<u32>(bytes));
  if (bytes < 64) return copy_plainly<Group>(to, from, static_cast<u32>(bytes));
  const bool aligned = (address_bits(to) ^ address_bits(from)) % 16 == 0;
  // Shifted loads reach up to 3 bytes before their vector and 4 after it, so the edges are made at least that wide.
  const u32 before = aligned ? 0 : 3, after = aligned ? 0 : 4;
  const u32 head = before + static_cast<u32>(-(address_bits(to) + before) % 16);
  const u64 count = (bytes - head - after) / 16;
  const u32 edges = static_cast<u32>(bytes - 16 * count);
  KSHMEM_NO_UNROLL
  for (u32 i = Group::rank(); i < edges; i += Group::size()) {
    const u64 at = i < head ? i : i + 16 * count;
    to[at] = from[at];
  }
  auto* body = reinterpret_cast<Vector*>(to + head);
  from += head;
  if (aligned) return copy_vectors<Group, Depth>(body, AlignedSource{reinterpret_cast<const Vector*>(from)}, count);
  const u32 skew = address_bits(from) % 4;
  const ShiftedSource source{reinterpret_cast<const AliasedWord*>(from - skew), 8 * skew};
  copy_vectors<Group, Depth * 3 / 4>(body, source, count);
}

}  // namespace device
}  // namespace kshmem
