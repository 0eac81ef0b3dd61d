// The format of a batch: a header, then records. Every field has a fixed width and is little-endian, and every record
// begins at a multiple of 8.
#pragma once

#include <bit>
#include <cstring>
#include <span>

#include "src/channel/op.hpp"

namespace kshmem::wire {

constexpr u32 kMaxPayload = 256 << 10;
constexpr u32 kBatchBytes = kMaxPayload + 4096;

// Requests are carried out in order and acknowledged. Responses are neither, so nothing ever holds them up.
enum class MessageClass : u32 { requests, responses };

struct Header {
  u32 source;
  MessageClass message_class;
  u32 sequence;      // within its class, from 1
  u32 acknowledged;  // the source has completed the receiver's batches up to this one
};

enum class Kind : u16 {
  amo,     // then the operand, and the comparand if it fetches; `bytes` is the token of the reply
  put,     // then `bytes` of data
  get,     // then the token of the reply
  reply,   // then `bytes` of data; `address` is the token, below the offset of this piece of the reply
  landed,  // the network has written `bytes` at `address`, and the GPU must be made to see that
  lease,   // as a get, but of the key to a range that it opens or closes; after the token come the lease's number and
           // length
  run,     // then the token of the reply, and a WordRun of `bytes` words
};

constexpr bool is_amo(Kind kind) { return kind == Kind::amo || kind == Kind::run; }

// In a record's command. Unlike a signal, it also keeps every later record behind the earlier ones.
constexpr u16 kFenced = 1U << 14;
constexpr u16 kCommandBits = kFenced - 1;

struct Record {
  Kind kind;
  u16 command;  // of a put or get, only kOrdered and kFenced count
  u32 bytes;
  Address address;
};

static_assert(std::endian::native == std::endian::little && sizeof(void*) == 8,
              "kshmem needs a little-endian 64-bit CPU");
static_assert(sizeof(Header) == 16 && sizeof(Record) == 16 && std::has_unique_object_representations_v<Header> &&
              std::has_unique_object_representations_v<Record>);

constexpr u32 padded(u32 bytes) { return (bytes + 7) / 8 * 8; }

struct Decoded {
  Kind kind;
  Command command;
  bool fenced;
  Address address;  // of a run, the highest
  u32 bytes;        // that it touches
  u32 token;
  u64 operand, expected;
  const char* data;
  u32 length;  // of the whole record
  u32 words = 1;

  WordRun run() const { return {command, data, words}; }
};

// These throw if the bytes are not well formed. Whether an address exists is for the caller to check.
Header decode_header(std::span<const char> batch, int n_pes);
Decoded decode_record(std::span<const char> rest);
[[noreturn]] void refuse(const char* what);

// The record of a reply, which is followed by its data.
struct Reply {
  Record record;

  static Reply at(const char* bytes) {
    Reply reply{};
    std::memcpy(&reply, bytes, sizeof(reply));
    return reply;
  }
  u32 token() const { return static_cast<u32>(record.address); }
  u64 offset() const { return record.address >> 32; }
  u32 length() const { return sizeof(Record) + padded(record.bytes); }
};

}  // namespace kshmem::wire
