// The formats in which an mlx5 NIC takes work requests and reports their completion. Its numbers are big-endian.
#pragma once

#include "../platform/byte_order.hpp"
#include "types.hpp"

namespace kshmem {
namespace wqe {

KSHMEM_SHARED u32 swapped(u32 bits) { return platform::reverse_bytes(bits); }
KSHMEM_SHARED u64 swapped(u64 bits) {
  return u64{swapped(static_cast<u32>(bits))} << 32 | swapped(static_cast<u32>(bits >> 32));
}

constexpr u32 kWrite = 0x08, kRead = 0x10, kCompareSwap = 0x11, kFetchAdd = 0x12;

// A request is up to four segments: control, the remote address, and then data, or an atomic's operands and data.
struct alignas(64) Request {
  Vector segments[4];

  // Behind the length of an inline write.
  KSHMEM_SHARED char* inline_bytes() { return reinterpret_cast<char*>(&segments[2]) + 4; }
};

// The first half of a control segment, which is also what the doorbell is given.
KSHMEM_SHARED u64 header(u32 index, u32 opcode, u32 queue_pair, u32 segments) {
  return swapped((index & 0xffff) << 8 | opcode) | u64{swapped(queue_pair << 8 | segments)} << 32;
}
// It asks for a completion. With `fenced` it starts only once earlier reads and atomics are complete.
KSHMEM_SHARED Vector control(u64 header, bool fenced) { return {header, u64{fenced ? 0x88U : 0x08U} << 24}; }
KSHMEM_SHARED Vector remote(u64 address, u32 key) { return {swapped(address), swapped(key)}; }
KSHMEM_SHARED Vector data(u64 address, u32 key, u32 bytes) {
  return {swapped(bytes) | u64{swapped(key)} << 32, swapped(address)};
}
KSHMEM_SHARED Vector inline_data(u32 bytes, u64 first_bytes) {
  return {swapped(1U << 31 | bytes) | first_bytes << 32, first_bytes >> 32};
}
KSHMEM_SHARED u32 segments_of_inline(u32 bytes) { return 2 + (4 + bytes + 15) / 16; }
KSHMEM_SHARED Vector operands(u64 swap_or_add, u64 expected) { return {swapped(swap_or_add), swapped(expected)}; }
// What the doorbell record holds once so many requests are written.
KSHMEM_SHARED u32 record(u32 requests) { return swapped(requests & 0xffff); }

// The NIC writes `status` last.
struct alignas(64) Entry {
  static constexpr u64 kUnused = u64{0xf1} << 56;  // no opcode, and the NIC owns it
  static constexpr u32 kFlushed = 0x05;            // the syndrome of each request behind one that has failed
  u64 unread[6];
  u64 cause, status;

  // The owner bit flips on each lap of the queue.
  KSHMEM_SHARED static bool succeeded(u64 status, u32 lap) { return (status >> 56 & 0xf1) == (lap & 1); }
  KSHMEM_SHARED bool failed() const { return status >> 60 != 0 && status >> 60 != kUnused >> 60; }
  KSHMEM_SHARED u32 vendor_syndrome() const { return cause >> 48 & 255; }
  KSHMEM_SHARED u32 syndrome() const { return static_cast<u32>(cause >> 56); }
  KSHMEM_SHARED u32 opcode() const { return status & 255; }
};

}  // namespace wqe
}  // namespace kshmem
