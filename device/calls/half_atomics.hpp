// Atomics on a half-precision number. No path has those, so each is a compare-and-swap of the word around it.
#pragma once

#include "../abi/fault.hpp"
#include "../platform/halves.h"
#include "atomics.hpp"

namespace kshmem {
namespace calls {

// Replaces the number's bits by `change(bits)`, and returns the old number.
template <class Agent, class Change>
KSHMEM_DEVICE shmemx_half change_half(const Agent& agent, const shmemx_half* dest, int pe, Change change) {
  const u64 address = address_bits(dest);
  if (address % 2 != 0) agent.fail(Fault::misaligned, address, 2);
  auto* word = reinterpret_cast<u32*>(address - address % 4);
  const auto shift = static_cast<u32>(8 * (address % 4));
  KSHMEM_NO_UNROLL
  for (u32 seen = fetch_update<Atomic::load>(agent, word, 0U, pe);;) {
    const auto old = static_cast<u16>(seen >> shift);
    const u32 expected = seen, wanted = (seen & ~(0xffffU << shift)) | u32{change(old)} << shift;
    if (wanted != expected) seen = compare_swap(agent, word, expected, wanted, pe);
    if (seen == expected) return from_bits<shmemx_half>(old);
  }
}

template <class Agent>
KSHMEM_DEVICE shmemx_half fetch_half(const Agent& agent, const shmemx_half* source, int pe) {
  return change_half(agent, source, pe, [](u16 old) { return old; });
}

template <class Agent>
KSHMEM_DEVICE shmemx_half swap_half(const Agent& agent, shmemx_half* dest, shmemx_half value, int pe) {
  return change_half(agent, dest, pe, [=](u16 /*old*/) { return static_cast<u16>(to_bits(value)); });
}

// A float has over twice the digits, so rounding twice gives the correctly rounded sum.
template <class Agent>
KSHMEM_DEVICE shmemx_half fetch_add_half(const Agent& agent, shmemx_half* dest, shmemx_half value, int pe) {
  const float added = platform::from_half(static_cast<u16>(to_bits(value)));
  return change_half(agent, dest, pe, [=](u16 old) { return platform::to_half(platform::from_half(old) + added); });
}

template <class Agent>
KSHMEM_DEVICE void set_half(const Agent& agent, shmemx_half* dest, shmemx_half value, int pe) {
  swap_half(agent, dest, value, pe);
}

template <class Agent>
KSHMEM_DEVICE void add_half(const Agent& agent, shmemx_half* dest, shmemx_half value, int pe) {
  fetch_add_half(agent, dest, value, pe);
}

}  // namespace calls
}  // namespace kshmem
