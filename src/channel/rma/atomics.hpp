// Every RDMA NIC that has atomics has fetch-and-add and compare-and-swap on 8 bytes. Any other atomic is a loop over
// the latter, on the aligned 8 bytes that hold its word.
#pragma once

#include <cstring>

#include "device/word.hpp"
#include "src/channel/op.hpp"
#include "transports/transport.hpp"

namespace kshmem::rma {

inline bool is_native(const Op& amo) {
  return amo.command.size() == 8 && (amo.command.op() == Atomic::add || amo.command.op() == Atomic::compare_swap);
}

// What the atomic makes of these 8 bytes.
inline u64 outcome(const Op& amo, u64 before) {
  const u32 size = amo.command.size(), offset = amo.remote % 8;
  union {
    u64 of8;
    u32 of4;
  } word{};
  std::memcpy(&word, reinterpret_cast<char*>(&before) + offset, size);
  apply<false>(amo.command.op(), size, &word, amo.operand, amo.expected);
  std::memcpy(reinterpret_cast<char*>(&before) + offset, &word, size);
  return before;
}

// Fills in the first try, which takes the bytes to be 0.
inline Transport::Transfer::Kind begin_atomic(const Op& amo, Transport::AtomicWords& words) {
  using Kind = Transport::Transfer::Kind;
  words = is_native(amo) ? Transport::AtomicWords{amo.operand, amo.expected, 0}
                         : Transport::AtomicWords{outcome(amo, 0), 0, 0};
  return is_native(amo) && amo.command.op() == Atomic::add ? Kind::fetch_add : Kind::compare_swap;
}

// Returns whether it must be posted again, and then has filled that in.
inline bool retry_atomic(const Op& amo, Transport::AtomicWords& words) {
  if (is_native(amo) || words.old == words.expected) return false;
  words.expected = words.old;
  words.operand = outcome(amo, words.old);
  return words.operand != words.old;
}

}  // namespace kshmem::rma
