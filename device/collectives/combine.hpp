// The inner loops of reductions and scans, over arrays that the caller can address. Members are always taken in order.
#pragma once

#include "../abi/team.hpp"
#include "../thread.hpp"

namespace kshmem {

// Up to a vector's worth of bytes at any alignment. The rest of the vector is zero.
KSHMEM_DEVICE Vector load_part(const char* from, u32 bytes) {
  Vector value{0, 0};
  if ((address_bits(from) | bytes) % 4 == 0) {
    const auto* words = reinterpret_cast<const AliasedWord*>(from);
    KSHMEM_UNROLL
    for (u32 i = 0; i < 4; ++i) {
      if (4 * i < bytes) (i < 2 ? value.low : value.high) |= u64{words[i]} << (32 * (i % 2));
    }
    return value;
  }
  KSHMEM_NO_UNROLL
  for (u32 i = bytes; i-- > 0;) value = {value.low << 8 | static_cast<u8>(from[i]), value.high << 8 | value.low >> 56};
  return value;
}

KSHMEM_DEVICE u32 word_of(Vector value, u32 i) {
  return static_cast<u32>((i < 2 ? value.low : value.high) >> (32 * (i % 2)));
}

KSHMEM_DEVICE void store_part(char* to, Vector value, u32 bytes) {
  if ((address_bits(to) | bytes) % 4 == 0) {
    KSHMEM_UNROLL
    for (u32 i = 0; i < 4; ++i) {
      if (4 * i < bytes) reinterpret_cast<AliasedWord*>(to)[i] = word_of(value, i);
    }
    return;
  }
  KSHMEM_NO_UNROLL
  for (u32 i = 0; i < bytes; ++i) {
    to[i] = static_cast<char>(value.low);
    value = {value.low >> 8 | value.high << 56, value.high >> 8};
  }
}

KSHMEM_DEVICE u32 part_bytes(u64 left) { return static_cast<u32>(smaller<u64>(left, sizeof(Vector))); }

#ifdef KSHMEM_LEAN
constexpr u32 kCombineDepth = 3;  // a fourth would take the kernel past 96 registers
#else
constexpr u32 kCombineDepth = 4;
#endif

// Each peer has a link of its own, so a thread loads one vector from several members at once. Tiles begin their stores
// at different members.
template <class Group, class Op>
KSHMEM_DEVICE void combine_across_members(Op op, PeerArray from, PeerArray to, u64 count) {
  constexpr int kAtOnce = 2 * kCombineDepth - 1;
  const auto first_dest = static_cast<int>(Group::rank() / Group::kTile % static_cast<u32>(to.count));
  KSHMEM_NO_UNROLL
  for (u64 index = Group::rank(); index < count; index += Group::size()) {
    const char* source = from.first + index * sizeof(Vector);
    Vector total = *reinterpret_cast<const Vector*>(source);
    KSHMEM_NO_UNROLL
    for (int left = from.count - 1; left > 0; left -= kAtOnce) {
      Vector next[kAtOnce] = {};
      KSHMEM_UNROLL
      for (int i = 0; i < kAtOnce; ++i) {
        if (i < left) next[i] = *reinterpret_cast<const Vector*>(source += from.pitch);
      }
      KSHMEM_UNROLL
      for (int i = 0; i < kAtOnce; ++i) {
        if (i < left) total = op(total, next[i]);
      }
    }
    KSHMEM_NO_UNROLL
    for (int turn = first_dest; turn < first_dest + to.count; ++turn)
      reinterpret_cast<Vector*>(to.at(turn < to.count ? turn : turn - to.count))[index] = total;
  }
}

// For a few members, of which a thread loads several vectors each.
template <class Group, class Op>
KSHMEM_DEVICE void combine_vectors(Op op, PeerArray from, PeerArray to, u64 count) {
  constexpr u32 kDepth = kCombineDepth;
  KSHMEM_NO_UNROLL
  for (u64 turn = Group::rank();; turn += Group::size()) {
    const u64 first = first_in_tile<Group, kDepth>(turn);
    if (first >= count) return;
    const u32 left = static_cast<u32>(smaller<u64>(count - first, Group::kTile * kDepth));
    Vector total[kDepth] = {}, next[kDepth] = {};
    const Vector* source = reinterpret_cast<const Vector*>(from.first) + first;
    KSHMEM_UNROLL
    for (u32 row = 0; row < kDepth; ++row) {
      if (row * Group::kTile < left) total[row] = source[row * Group::kTile];
    }
    KSHMEM_NO_UNROLL
    for (int member = 1; member < from.count; ++member) {
      source = reinterpret_cast<const Vector*>(from.at(member)) + first;
      KSHMEM_UNROLL
      for (u32 row = 0; row < kDepth; ++row) {
        if (row * Group::kTile < left) next[row] = source[row * Group::kTile];
      }
      KSHMEM_UNROLL
      for (u32 row = 0; row < kDepth; ++row) total[row] = op(total[row], next[row]);
    }
    KSHMEM_NO_UNROLL
    for (int member = 0; member < to.count; ++member) {
      Vector* dest = reinterpret_cast<Vector*>(to.at(member)) + first;
      KSHMEM_UNROLL
      for (u32 row = 0; row < kDepth; ++row) {
        if (row * Group::kTile < left) dest[row * Group::kTile] = total[row];
      }
    }
  }
}

// Reduces the arrays `from` into each of the arrays `to`, which may be the same ones.
template <class Group, class Op>
KSHMEM_DEVICE void combine(Group /*group*/, Op op, PeerArray from, PeerArray to, u64 bytes) {
  const u64 count = (address_bits(from.first) | address_bits(to.first)) % 16 == 0 ? bytes / 16 : 0;
  if (Group::kTile > 1 && from.count > 3) {
    combine_across_members<Group>(op, from, to, count);
  } else {
    combine_vectors<Group>(op, from, to, count);
  }
  KSHMEM_NO_UNROLL
  for (u64 at = 16 * (count + Group::rank()); at < bytes; at += u64{16} * Group::size()) {
    const u32 part = part_bytes(bytes - at);
    Vector total{0, 0};
    KSHMEM_NO_UNROLL
    for (int member = 0; member < from.count; ++member) {
      const Vector next = load_part(from.at(member) + at, part);
      total = member == 0 ? next : op(total, next);
    }
    KSHMEM_NO_UNROLL
    for (int member = 0; member < to.count; ++member) store_part(to.at(member) + at, total, part);
  }
}

// Writes running sums of the arrays `from` into the arrays `to`, which may be the same ones.
template <class Group, class Op>
KSHMEM_DEVICE void accumulate(Op op, PeerArray from, PeerArray to, u64 bytes, bool inclusive) {
  KSHMEM_NO_UNROLL
  for (u64 at = u64{16} * Group::rank(); at < bytes; at += u64{16} * Group::size()) {
    const u32 part = part_bytes(bytes - at);
    Vector before{0, 0};
    KSHMEM_NO_UNROLL
    for (int member = 0; member < from.count; ++member) {
      const Vector after = op(before, load_part(from.at(member) + at, part));
      store_part(to.at(member) + at, inclusive ? after : before, part);
      before = after;
    }
  }
}

}  // namespace kshmem
