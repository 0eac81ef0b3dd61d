// The 32-byte cell in which one operation crosses between GPU and host, in the ring and in the inbox.
#pragma once

#include "types.hpp"

namespace kshmem {

// In the default context, a transfer from this size up takes the bulk channel, so that smaller ones pass it.
constexpr u64 kBulkBytes = 48 << 10;

enum class Request : u8 {
  amo,         // on one word, with operand `a` and comparand `b`. A `p`, a `g` and a signal are such operations too.
  put_inline,  // `b` bytes follow the cell
  get_inline,  // `b` bytes come back in the cells that follow
  put,         // `b` bytes from this PE's symmetric address `a`
  get,         // `b` bytes to this PE's symmetric address `a`
  fence,
  flush,  // completes once all earlier operations on that PE have
  lease,  // only from the host: see Channel::lease
};

// What to do, packed so that a kernel holds it in one register.
struct Command {
  static constexpr u32 kAcquire = 1U << 3;      // in the inbox: it announces data that the host has copied in
  static constexpr u32 kFetch = 1U << 12;       // the caller waits for the old value
  static constexpr u32 kOrdered = 1U << 13;     // everything before it must be complete first,
  static constexpr u32 kPassesBulk = 1U << 16;  // but for bulk transfers: it is the signal of a smaller one
  static constexpr u32 kAwaited = 1U << 17;     // the caller waits: for a put to be done with its source, else for all
  // On a blocking put and on its signal: the gda path waits for the signal, and so for both.
  static constexpr u32 kAwaitedAtSignal = 1U << 18;
  static constexpr u32 kHostBits = 0x33fff;
  static constexpr u32 kChannelShift = 20;
  u32 bits;

  KSHMEM_SHARED static Command of(Request request, u32 flags = 0) { return {static_cast<u32>(request) | flags}; }
  KSHMEM_SHARED static Command amo(Atomic op, u32 size, u32 flags = 0) {
    return {static_cast<u32>(op) << 4 | size << 8 | flags};
  }
  KSHMEM_SHARED static Command put_scalar(u32 size) { return amo(Atomic::store, size); }
  KSHMEM_SHARED static Command get_scalar(u32 size) { return amo(Atomic::load, size, kFetch); }
  // The signal of a put of `bytes`.
  KSHMEM_SHARED static Command signal(Atomic op, u64 bytes) {
    return amo(op, 8, bytes < kBulkBytes ? kOrdered | kPassesBulk : kOrdered);
  }
  KSHMEM_SHARED Command on(u32 channel) const { return {bits | channel << kChannelShift}; }

  KSHMEM_SHARED Request request() const { return static_cast<Request>(bits & 7); }
  KSHMEM_SHARED Atomic op() const { return static_cast<Atomic>(bits >> 4 & 15); }
  KSHMEM_SHARED u32 size() const { return bits >> 8 & 15; }
  KSHMEM_SHARED bool fetches() const { return (bits & kFetch) != 0; }
  KSHMEM_SHARED bool ordered() const { return (bits & kOrdered) != 0; }
  KSHMEM_SHARED bool awaited() const { return (bits & (kFetch | kAwaited)) != 0; }
  KSHMEM_SHARED u32 channel() const { return bits >> kChannelShift; }
};

// No bus promises to deliver more than 8 bytes at once, so the top bit of every word is a mark, and a cell counts as
// written once all four marks are as expected. The bits of `a` and `b` that the marks displace travel in word 0.
// The host answers an awaited message in words 2 and 3, with half of the result in each, and so clears their marks.
struct alignas(32) Cell {
  static constexpr u64 kMark = u64{1} << 63;
  u64 word[4];

  KSHMEM_SHARED static Cell make(u64 mark, Command command, int pe, u64 address, u64 a, u64 b) {
    const u64 head = command.bits | (a >> 63) << 14 | (b >> 63) << 15 | static_cast<u64>(static_cast<u32>(pe)) << 32;
    return {{mark | head, mark | address, mark | (a & ~kMark), mark | (b & ~kMark)}};
  }
  KSHMEM_SHARED bool marked(u64 mark) const {
    return (((word[0] ^ mark) | (word[1] ^ mark) | (word[2] ^ mark) | (word[3] ^ mark)) & kMark) == 0;
  }
  KSHMEM_SHARED Command command() const { return {static_cast<u32>(word[0]) & Command::kHostBits}; }
  KSHMEM_SHARED int pe() const { return static_cast<int>((word[0] & ~kMark) >> 32); }
  KSHMEM_SHARED u64 address() const { return word[1] & ~kMark; }
  KSHMEM_SHARED u64 a() const { return (word[2] & ~kMark) | (word[0] >> 14) << 63; }
  KSHMEM_SHARED u64 b() const { return (word[3] & ~kMark) | (word[0] >> 15) << 63; }
};

}  // namespace kshmem
