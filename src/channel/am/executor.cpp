#include "executor.hpp"

#include <algorithm>

#include "device/word.hpp"
#include "src/diagnostics/messages.hpp"

namespace kshmem {
namespace {

constexpr std::size_t kMostDelayed = 1024;

// A put of one word is stored whole, since somebody may be waiting on it.
wire::Decoded as_word_if_one(wire::Decoded record) {
  if (record.kind != wire::Kind::put || !is_word(record.address, record.bytes)) return record;
  record.kind = wire::Kind::amo;
  record.command = Command::amo(Atomic::store, record.bytes, record.command.bits & Command::kOrdered);
  std::memcpy(&record.operand, record.data, record.bytes);
  return record;
}

}  // namespace

Executor::Executor(int my_pe, int n_pes, const Spaces& spaces, Aggregator& aggregator, CopyTracker& copier,
                   Inbox& inbox, const Registry& registry)
    : my_pe_(my_pe),
      spaces_(spaces),
      aggregator_(aggregator),
      copier_(copier),
      inbox_(inbox),
      registry_(registry),
      sources_(n_pes) {}

void Executor::check(const Batch& requests) const {
  const u64 gpu_heap = spaces_[kGpuHeap].size;  // a multiple of any word's size
  for (u32 at = sizeof(wire::Header); at < requests.bytes;) {
    if (wire::PlainWord word{}; at + sizeof(word) <= requests.bytes) {
      std::memcpy(&word, requests.data + at, sizeof(word));
      if (word.is_one() && word.record.address - make_address(kGpuHeap, 0) < gpu_heap) {
        at += sizeof(word);
        continue;
      }
    }
    const wire::Decoded record = wire::decode_record({requests.data + at, requests.bytes - at});
    at += record.length;
    const bool lease = record.kind == wire::Kind::lease, for_key = lease || record.kind == wire::Kind::key;
    if (record.kind == wire::Kind::reply || (for_key && record.bytes != sizeof(Registry::PackedKey)) ||
        (lease && hook_ == nullptr)) {
      wire::refuse("a record that is no request");
    }
    // The host's calls have been checked, so this comes from a kernel.
    if (space_of(record.address) == kGlobals && !spaces_[kGlobals].shared_with(requests.pe))
      throw Error(describe(Fault::other_program, 0, static_cast<u64>(requests.pe)));
    if (spaces_.holds(record.address, lease ? record.expected : record.bytes)) continue;
    throw Error("a request from PE ", requests.pe, " lies outside symmetric memory (space ", space_of(record.address),
                ", offset ", offset_of(record.address), ", ", record.bytes,
                " bytes); did all PEs make the same allocations?");
  }
}

void Executor::accept(Batch* requests) {
  check(*requests);
  Source& source = sources_[requests->pe];
  const u32 sequence = requests->header.sequence;
  const auto later = std::ranges::find_if(
      source.waiting, [&](const Batch* other) { return reached(other->header.sequence, sequence); });
  if (!reached(sequence, source.next_sequence) ||
      (later != source.waiting.end() && (*later)->header.sequence == sequence))
    throw Error("PE ", requests->pe, " sent a batch twice");
  source.waiting.insert(later, requests);
  if (!std::exchange(source.active, true)) active_.push_back(requests->pe);
}

char* Executor::resolve(int pe, Address address) const {
  return spaces_[space_of(address)].of(aggregator_.remote(pe) ? my_pe_ : pe) + offset_of(address);
}

// Signals share a round of the inbox, unless their data is in it too.
void Executor::push(int pe, Source& source, const wire::Decoded& record) {
  Command command = record.command;
  const bool signal = command.ordered();
  if (signal || record.fenced) {
    command.bits &= ~Command::kOrdered;
    if (!inbox_.done(record.fenced ? source.inbox_ticket : source.inbox_data)) command.bits |= Command::kOrdered;
  }
  const bool acquires = (signal || record.fenced) && (source.unacquired || !inbox_.done(source.inbox_acquire));
  if (acquires) command.bits |= Command::kAcquire;
  source.inbox_ticket = inbox_.push(command, resolve(pe, record.address), record.operand, record.expected);
  if (acquires && source.unacquired) source.inbox_acquire = source.inbox_ticket;
  if (acquires && copier_.written(source.write_ticket)) source.unacquired = false;
  if (!signal) source.inbox_data = source.inbox_ticket;
  if (command.fetches()) fetches_.push_back({source.inbox_ticket, pe, record.token});
}

// The short way for a run of words for the GPU heap that wait for nothing. The batch has been checked.
bool Executor::push_plain_words(int pe, Source& source, const Batch& batch) {
  if (!source.delayed.empty() || !spaces_[kGpuHeap].on_gpu) return false;
  const char *const start = batch.data + source.offset, *heap = nullptr;
  const char* const end = start + std::min<u64>(batch.bytes - source.offset, inbox_.room() * sizeof(wire::PlainWord));
  const char* at = start;
  u64 ticket = 0;
  for (wire::PlainWord word{}; at + sizeof(word) <= end; at += sizeof(word)) {
    std::memcpy(&word, at, sizeof(word));
    const wire::Record& record = word.record;
    if (record.kind != wire::Kind::amo || record.command >= Command::kFetch || space_of(record.address) != kGpuHeap)
      break;
    if (heap == nullptr) heap = resolve(pe, make_address(kGpuHeap, 0));
    ticket = inbox_.push({record.command}, heap + offset_of(record.address), word.operand, 0);
  }
  if (ticket != 0) source.inbox_ticket = source.inbox_data = ticket;
  source.offset += static_cast<u32>(at - start);
  return ticket != 0;
}

bool Executor::push_delayed(int pe, Source& source) {
  bool moved = false;
  for (; !source.delayed.empty(); source.delayed.pop_front(), moved = true) {
    const Delayed& first = source.delayed.front();
    if (!copier_.written(first.write_ticket) || inbox_.full()) break;
    push(pe, source, first.record);
    const auto batch = std::ranges::find(source.finishing, first.sequence, &Finishing::sequence);
    if (batch != source.finishing.end()) batch->inbox_ticket = source.inbox_ticket;
  }
  return moved;
}

// Returns false if the record has to wait.
bool Executor::execute(int pe, Source& source, const wire::Decoded& record) {
  const bool on_gpu = spaces_.on_gpu(record.address), for_inbox = on_gpu && record.kind == wire::Kind::amo;
  const bool signal = record.command.ordered();
  if (record.fenced || (signal && !for_inbox)) {
    if (!copier_.written(source.write_ticket) || !source.delayed.empty()) return false;
    source.inbox_before_fence = source.inbox_ticket;
  }
  // The inbox keeps the order among its own entries, so only the others wait for it here.
  if (for_inbox) {
    if (inbox_.full() || source.delayed.size() == kMostDelayed) return false;
    if (source.delayed.empty() && (!signal || copier_.written(source.write_ticket))) {
      push(pe, source, record);
    } else {
      source.delayed.push_back({record, signal ? source.write_ticket : 0, source.next_sequence});
    }
    return true;
  }
  if (!inbox_.done(source.inbox_before_fence)) return false;
  if (signal || record.fenced) std::atomic_thread_fence(std::memory_order_release);  // pairs with a waiter's acquire

  char* target = resolve(pe, record.address);
  if (record.kind == wire::Kind::amo) {
    const u64 old = apply<true>(record.command.op(), record.bytes, target, record.operand, record.expected);
    if (record.command.fetches()) replies_.push_back({pe, record.token, sizeof(old), {}, old});
  } else if (record.kind == wire::Kind::get) {
    replies_.push_back({pe, record.token, record.bytes, {target, on_gpu}, 0});
  } else if (record.kind == wire::Kind::key || record.kind == wire::Kind::lease) {
    auto* key = const_cast<Registry::PackedKey*>(
        record.kind == wire::Kind::key
            ? &registry_.key_at(record.address)
            : &hook_->lease(pe, static_cast<u32>(record.operand), record.address, record.expected));
    replies_.push_back({pe, record.token, record.bytes, {reinterpret_cast<char*>(key), false}, 0});
  } else if (record.kind == wire::Kind::landed) {
    if (on_gpu) copier_.admit_network_writes();
    source.unacquired |= on_gpu;
  } else if (on_gpu) {
    source.write_ticket = copier_.write(target, record.data, record.bytes);
    source.unacquired = true;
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
      moved |= push_plain_words(pe, source, *batch);
      if (source.offset == batch->bytes) break;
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
    if (finishing.batch != nullptr) aggregator_.release(std::exchange(finishing.batch, nullptr));
  }
  bool moved = false;
  for (; !source.finishing.empty(); source.finishing.pop_front(), moved = true) {
    const Finishing& first = source.finishing.front();
    if (first.batch != nullptr || !inbox_.done(first.inbox_ticket)) break;
    if (!source.delayed.empty() && source.delayed.front().sequence == first.sequence) break;
    aggregator_.acknowledge(pe, first.sequence);
  }
  return moved;
}

bool Executor::send_replies() {
  bool moved = false;
  for (; !replies_.empty(); replies_.pop_front(), moved = true) {
    Reply& reply = replies_.front();
    Batch* batch =
        aggregator_.open(reply.pe, wire::MessageClass::responses, sizeof(wire::Record) + wire::padded(reply.bytes));
    if (batch == nullptr) break;
    batch->append(wire::Record{wire::Kind::reply, 0, reply.bytes, reply.token});
    aggregator_.append_data(
        *batch, reply.from.data != nullptr ? reply.from : Local{reinterpret_cast<char*>(&reply.value), false},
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
    moved |= push_delayed(pe, source);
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
