#include "wire.hpp"

#include <algorithm>

#include "src/support/error.hpp"

namespace kshmem::wire {
namespace {

template <class T>
T field(std::span<const char> bytes, std::size_t offset) {
  if (bytes.size() < offset + sizeof(T)) refuse("it ends within a record");
  T value;
  std::memcpy(&value, bytes.data() + offset, sizeof(T));
  return value;
}

void check_word(Command command, Address address) {
  const u32 size = command.size();
  const bool plain = command.op() == Atomic::load || command.op() == Atomic::store;
  if ((command.bits & 15) != 0 || command.op() > Atomic::float_add) refuse("an unknown atomic operation");
  if (size != 4 && size != 8 && !(plain && (size == 1 || size == 2))) refuse("a word of a wrong size");
  if (address % size != 0) refuse("a misaligned word");
}

void decode_run(Decoded& record, std::span<const char> rest) {
  record.words = record.bytes;
  record.bytes = record.command.size();
  record.token = static_cast<u32>(field<u64>(rest, sizeof(Record)));
  record.data = rest.data() + sizeof(Record) + 8;
  if (record.words == 0 || record.words > WordRun::kMost) refuse("a run of a wrong length");
  const WordRun run = record.run();
  record.length += 8 + run.bytes();
  if (rest.size() < record.length) refuse("it ends within a record's data");
  Address highest = 0, bits = 0;
  for (u32 i = 0; i < run.count; ++i) {
    highest = std::max(highest, run[i].address);
    bits |= run[i].address;
  }
  check_word(run.command, bits);
  if (space_of(bits) != kGpuHeap || run.command.ordered()) refuse("a run of words that cannot be in one");
  record.address = highest;
}

}  // namespace

void refuse(const char* what) { throw Error("a malformed batch arrived: ", what); }

Header decode_header(std::span<const char> batch, int n_pes) {
  const auto header = field<Header>(batch, 0);
  if (header.source >= static_cast<u32>(n_pes)) refuse("its sender is not a PE of this job");
  if (header.message_class != MessageClass::requests && header.message_class != MessageClass::responses)
    refuse("an unknown kind of batch");
  return header;
}

Decoded decode_record(std::span<const char> rest) {
  const auto record = field<Record>(rest, 0);
  Decoded result{record.kind,
                 {record.command & u32{kCommandBits}},
                 (record.command & kFenced) != 0,
                 record.address,
                 record.bytes,
                 0,
                 0,
                 0,
                 nullptr,
                 sizeof(Record)};
  if (record.kind == Kind::amo) {
    check_word(result.command, record.address);
    result.bytes = result.command.size();
    result.token = record.bytes;
    result.operand = field<u64>(rest, sizeof(Record));
    if (result.command.fetches()) result.expected = field<u64>(rest, sizeof(Record) + 8);
    result.length += result.command.fetches() ? 16 : 8;
    return result;
  }
  if (record.kind == Kind::run) decode_run(result, rest);
  if (record.kind == Kind::run || record.kind == Kind::landed) return result;
  if (record.bytes == 0 || record.bytes > kMaxPayload) refuse("a transfer of a wrong length");
  if (record.kind == Kind::lease) {
    result.operand = field<u64>(rest, sizeof(Record) + 8);
    result.expected = field<u64>(rest, sizeof(Record) + 16);
    result.length += 16;
  }
  if (record.kind == Kind::get || record.kind == Kind::lease) {
    result.token = static_cast<u32>(field<u64>(rest, sizeof(Record)));
    result.length += 8;
    return result;
  }
  if (record.kind != Kind::put) refuse("a record that is no request");
  result.data = rest.data() + sizeof(Record);
  result.length += padded(record.bytes);
  if (rest.size() < result.length) refuse("it ends within a record's data");
  return result;
}

}  // namespace kshmem::wire
