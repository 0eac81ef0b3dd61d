#include "executor.hpp"

#include <algorithm>

#include "device/word.hpp"

namespace kshmem {
namespace {

// A put of one word is stored whole, since somebody may be waiting on it.
wire::Decoded as_word_if_one(wire::Decoded record) {
  if (record.kind != wire::Kind::put || !is_word(record.address, record.bytes)) return record;
  record.kind = wire::Kind::word;
  record.command = Command::word(Atomic::store, record.bytes, record.command.bits & Command::kOrdered);
  std::memcpy(&record.operand, record.data, record.bytes);
  return record;
}

}  // namespace

Executor::Executor(int my_pe, int n_pes, const Spaces& spaces, Carrier& carrier, Copier& copier, Inbox& inbox)
    : my_pe_(my_pe), spaces_(spaces), carrier_(carrier), copier_(copier), inbox_(inbox), sources_(n_pes) {}

void Executor::accept(Batch* requests) {
  Source& source = sources_[requests->pe];
  const auto later = std::ranges::find_if(
      source.waiting, [&](const Batch* other) { return !reached(requests->header.sequence, other->header.sequence); });
  if (!reached(requests->header.sequence, source.next_sequence))
    throw Error("PE ", requests->pe, " sent a batch twice");
  source.waiting.insert(later, requests);
  if (!std::exchange(source.active, true)) active_.push_back(requests->pe);
}

char* Executor::resolve(int pe, const wire::Decoded& record) const {
  if (record.kind == wire::Kind::reply || !spaces_.holds(record.address, record.bytes)) {
    throw Error("a request from PE ", pe, " lies outside symmetric memory (space ", space_of(record.address),
                ", offset ", offset_of(record.address), ", ", record.bytes,
                " bytes); did all PEs make the same allocations?");
  }
  return spaces_[space_of(record.address)].of(carrier_.remote(pe) ? my_pe_ : pe) + offset_of(record.address);
}

// Returns false if the record has to wait.
bool Executor::execute(int pe, Source& source, const wire::Decoded& record) {
  char* target = resolve(pe, record);
  const bool on_gpu = space_of(record.address) == kGpuHeap;
  if (record.command.ordered()) {
    if (!copier_.written(source.write_ticket)) return false;
    source.inbox_before_fence = source.inbox_ticket;
  }
  // The inbox keeps the order among its own entries, so only the others wait for it here.
  if (on_gpu && record.kind == wire::Kind::word) {
    if (inbox_.full()) return false;
    source.inbox_ticket = inbox_.push(record.command, target, record.operand, record.expected);
    if (record.command.fetches()) fetches_.push_back({source.inbox_ticket, pe, record.token});
    return true;
  }
  if (!inbox_.done(source.inbox_before_fence)) return false;
  if (record.command.ordered()) std::atomic_thread_fence(std::memory_order_release);  // pairs with a waiter's acquire

  if (record.kind == wire::Kind::word) {
    const u64 old = apply<true>(record.command.op(), record.bytes, target, record.operand, record.expected);
    if (record.command.fetches()) replies_.push_back({pe, record.token, sizeof(old), {}, old});
  } else if (record.kind == wire::Kind::get) {
    replies_.push_back({pe, record.token, record.bytes, {target, on_gpu}, 0});
  } else if (on_gpu) {
    source.write_ticket = copier_.write(target, record.data, record.bytes);
  } else {
    std::memcpy(target, record.data, record.bytes);
  }
  return true;
}

bool Executor::run(int pe, Source& source) {
  bool moved = false;
  while (!source.waiting.empty() && source.waiting.front()->header.sequence == source.next_sequence) {
    Batch* batch = source.waiting.front();
    while (source.offset < batch->bytes) {
      const wire::Decoded record =
          as_word_if_one(wire::decode_record({batch->data + source.offset, batch->bytes - source.offset}));
      if (!execute(pe, source, record)) return moved;
      source.offset += record.length;
      moved = true;
    }
    source.finishing.push_back({batch, source.next_sequence++, source.inbox_ticket, source.write_ticket});
    source.waiting.pop_front();
    source.offset = sizeof(wire::Header);
  }
  return moved;
}

bool Executor::retire(int pe, Source& source) {
  for (Finishing& finishing : source.finishing) {
    if (!copier_.written(finishing.write_ticket)) break;
    if (finishing.batch != nullptr) carrier_.release(std::exchange(finishing.batch, nullptr));
  }
  bool moved = false;
  for (; !source.finishing.empty(); source.finishing.pop_front(), moved = true) {
    const Finishing& first = source.finishing.front();
    if (first.batch != nullptr || !inbox_.done(first.inbox_ticket)) break;
    carrier_.acknowledge(pe, first.sequence);
  }
  return moved;
}

bool Executor::send_replies() {
  bool moved = false;
  for (; !replies_.empty(); replies_.pop_front(), moved = true) {
    Reply& reply = replies_.front();
    Batch* batch = carrier_.open(reply.pe, wire::Lane::responses, sizeof(wire::Record) + wire::padded(reply.bytes));
    if (batch == nullptr) break;
    batch->append(wire::Record{wire::Kind::reply, 0, reply.bytes, reply.token});
    carrier_.append_data(*batch,
                         reply.from.data != nullptr ? reply.from : Local{reinterpret_cast<char*>(&reply.value), false},
                         reply.bytes);
  }
  return moved;
}

bool Executor::advance() {
  // First, because the next push may reuse the place of a result.
  for (; !fetches_.empty() && inbox_.done(fetches_.front().inbox_ticket); fetches_.pop_front()) {
    const Fetch& fetch = fetches_.front();
    replies_.push_back({fetch.pe, fetch.token, sizeof(u64), {}, inbox_.result(fetch.inbox_ticket)});
  }
  bool moved = false;
  std::erase_if(active_, [&](int pe) {
    Source& source = sources_[pe];
    moved |= run(pe, source);
    moved |= retire(pe, source);
    source.active = !source.waiting.empty() || !source.finishing.empty();
    return !source.active;
  });
  // So that a full inbox does not always favour the same sender.
  if (active_.size() > 1) std::ranges::rotate(active_, active_.begin() + 1);
  return send_replies() || moved;
}

}  // namespace kshmem
