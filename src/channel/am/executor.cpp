#include "executor.hpp"

#include <algorithm>

#include "device/word.hpp"
#include "src/diagnostics/messages.hpp"

namespace kshmem::am {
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
                   Inbox& inbox)
    : my_pe_(my_pe), spaces_(spaces), aggregator_(aggregator), copier_(copier), inbox_(inbox), sources_(n_pes) {}

void Executor::check(const Batch& requests) const {
  for (u32 at = sizeof(wire::Header); at < requests.bytes;) {
    const wire::Decoded record = wire::decode_record({requests.data + at, requests.bytes - at});
    // Another core has written them, and records tend to be alike in length.
    __builtin_prefetch(requests.data + std::min(at + 6 * record.length, requests.bytes));
    at += record.length;
    const bool lease = record.kind == wire::Kind::lease;
    if (lease && (record.bytes != sizeof(rma::Registry::PackedKey) || !lease_)) {
      wire::refuse("a record that is no request");
    }
    // The host's calls have been checked, so this comes from a kernel.
    if (space_of(record.address) == kGlobals && !spaces_[kGlobals].shared_with(requests.pe))
      throw Error(describe(Fault::other_program, 0, static_cast<u64>(requests.pe)));
    const bool writes =
        record.kind == wire::Kind::put || (record.kind == wire::Kind::amo && record.command.op() != Atomic::load);
    if (writes && space_of(record.address) == kGlobals && !spaces_.writable(record.address, record.bytes))
      throw Error(describe_constant(text("the destination of a request from PE ", requests.pe)));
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

// Returns the place for the values that a word or a run fetches.
u64* Executor::expect_values(Source& source, const wire::Decoded& record, u64 inbox_ticket) {
  if (!source.fetches) source.fetches = std::make_unique<std::deque<Fetch>>();
  const bool is_run = record.kind == wire::Kind::run;
  const u32 bytes = is_run ? record.words * u32{sizeof(u64)} : record.bytes;
  return source.fetches->emplace_back(Fetch{record.token, bytes, std::vector<u64>(record.words), inbox_ticket})
      .values.data();
}

// Calls `use` with a function that gives each of a record's words, at its place in this process.
template <class Use>
auto Executor::with_words(int pe, const wire::Decoded& record, Use use) const {
  const u64 space = address_bits(resolve(pe, record.address)) - offset_of(record.address);
  if (record.kind != wire::Kind::run)
    return use([&](u32 /*index*/) {
      return WordRun::Word{space + offset_of(record.address), record.operand, record.expected};
    });
  return use([space, run = record.run()](u32 index) {
    WordRun::Word word = run[index];
    word.address += space;
    return word;
  });
}

// Signals share a round of the inbox, unless their data is in it too. The caller holds its lock.
void Executor::push(int pe, Source& source, const wire::Decoded& record) {
  Command command = record.command;
  const bool signal = command.ordered();
  if (signal || record.fenced) {
    command.bits &= ~Command::kOrdered;
    if (!inbox_.done(record.fenced ? source.inbox_ticket : source.inbox_data)) command.bits |= Command::kOrdered;
  }
  if (record.fenced) {
    const u64 writes = inbox_.bulk_writes.load(std::memory_order_acquire);
    source.unacquired |= std::exchange(source.bulk_writes, writes) != writes;
  }
  const bool acquires = (signal || record.fenced) && (source.unacquired || !inbox_.done(source.inbox_acquire));
  if (acquires) command.bits |= Command::kAcquire;
  source.inbox_ticket = with_words(pe, record, [&](auto words) { return inbox_.push(command, record.words, words); });
  if (acquires && source.unacquired) source.inbox_acquire = source.inbox_ticket;
  if (acquires && copier_.written(source.write_ticket)) source.unacquired = false;
  if (!signal) source.inbox_data = source.inbox_ticket;
  if (command.fetches()) inbox_.keep_results(expect_values(source, record, source.inbox_ticket), record.words);
}

bool Executor::push_delayed(int pe, Source& source) {
  bool moved = false;
  for (; !source.delayed.empty(); source.delayed.pop_front(), moved = true) {
    const Delayed& first = source.delayed.front();
    if (!copier_.written(first.write_ticket)) break;
    const std::lock_guard lock(inbox_);
    if (inbox_.room() == 0) break;
    push(pe, source, first.record);
    const auto batch = std::ranges::find(source.finishing, first.sequence, &Finishing::sequence);
    if (batch != source.finishing.end()) batch->inbox_ticket = source.inbox_ticket;
  }
  return moved;
}

// These two return false if the record has to wait.
bool Executor::push_or_delay(int pe, Source& source, const wire::Decoded& record) {
  const bool signal = record.command.ordered();
  if (!source.delayed.empty() || (signal && !copier_.written(source.write_ticket))) {
    if (source.delayed.size() == kMostDelayed || record.kind == wire::Kind::run) return false;
    source.delayed.push_back({record, signal ? source.write_ticket : 0, source.next_sequence});
    return true;
  }
  const std::lock_guard lock(inbox_);
  if (inbox_.room() < record.words) return false;
  push(pe, source, record);
  return true;
}

bool Executor::execute(int pe, Source& source, const wire::Decoded& record) {
  const bool on_gpu = spaces_.on_gpu(record.address), for_inbox = on_gpu && wire::is_amo(record.kind);
  const bool signal = record.command.ordered();
  if (record.fenced || (signal && !for_inbox)) {
    if (!copier_.written(source.write_ticket) || !source.delayed.empty()) return false;
    source.inbox_before_fence = source.inbox_ticket;
  }
  // The inbox keeps the order among its own entries, so only the others wait for it here.
  if (for_inbox) return push_or_delay(pe, source, record);
  if (!inbox_.done(source.inbox_before_fence)) return false;
  if (signal || record.fenced) std::atomic_thread_fence(std::memory_order_release);  // pairs with a waiter's acquire

  char* target = resolve(pe, record.address);
  if (record.kind == wire::Kind::amo) {
    const u64 old = apply<true>(record.command.op(), record.bytes, target, record.operand, record.expected);
    if (record.command.fetches()) source.replies.push_back({record.token, record.bytes, {}, old});
  } else if (record.kind == wire::Kind::run) {
    u64* values = record.command.fetches() ? expect_values(source, record, 0) : nullptr;
    with_words(pe, record, [&](auto words) {
      for (u32 i = 0; i < record.words; ++i) {
        const auto [place, operand, expected] = words(i);
        const u64 old =
            apply<true>(record.command.op(), record.bytes, reinterpret_cast<void*>(place), operand, expected);
        if (values != nullptr) values[i] = old;
      }
    });
  } else if (record.kind == wire::Kind::get) {
    source.replies.push_back({record.token, record.bytes, {target, on_gpu}, 0});
  } else if (record.kind == wire::Kind::lease) {
    auto* key = const_cast<rma::Registry::PackedKey*>(
        &lease_(pe, static_cast<u32>(record.operand), record.address, record.expected));
    source.replies.push_back({record.token, record.bytes, {reinterpret_cast<char*>(key), false}, 0});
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
    if (is_bulk_ && source.unacquired) inbox_.bulk_writes.fetch_add(1, std::memory_order_release);
    aggregator_.acknowledge(pe, first.sequence);
  }
  return moved;
}

bool Executor::send_replies(int pe, Source& source) {
  bool moved = false;
  for (; source.is_fetching() && inbox_.done(source.fetches->front().inbox_ticket); moved = true) {
    Fetch& fetch = source.fetches->front();
    Batch* batch =
        aggregator_.open(pe, wire::MessageClass::responses, sizeof(wire::Record) + wire::padded(fetch.bytes));
    if (batch == nullptr) return moved;
    batch->append(wire::Record{wire::Kind::reply, 0, fetch.bytes, fetch.token});
    aggregator_.append_data(*batch, {reinterpret_cast<char*>(fetch.values.data()), false}, fetch.bytes);
    source.fetches->pop_front();
  }
  for (; !source.replies.empty(); moved = true) {
    Reply& reply = source.replies.front();
    u32 piece = reply.bytes - reply.sent;
    Batch* batch = aggregator_.open_for_data(pe, wire::MessageClass::responses, piece);
    if (batch == nullptr) break;
    batch->append(wire::Record{wire::Kind::reply, 0, piece, u64{reply.sent} << 32 | reply.token});
    const Local from = reply.from.data != nullptr ? reply.from : Local{reinterpret_cast<char*>(&reply.value), false};
    aggregator_.append_data(*batch, from + reply.sent, piece);
    reply.sent += piece;
    if (reply.sent == reply.bytes) source.replies.pop_front();
  }
  return moved;
}

bool Executor::advance() {
  bool moved = false, polled = false;
  std::erase_if(active_, [&](int pe) {
    Source& source = sources_[pe];
    moved |= push_delayed(pe, source);
    moved |= run(pe, source);
    // Whoever has entries in the inbox looks after it.
    if (!inbox_.done(source.inbox_ticket) && !std::exchange(polled, true)) moved |= inbox_.poll();
    moved |= retire(pe, source);
    moved |= send_replies(pe, source);
    source.active =
        !source.waiting.empty() || !source.finishing.empty() || !source.replies.empty() || source.is_fetching();
    return !source.active;
  });
  // So that a full inbox does not always favour the same sender.
  if (active_.size() > 1) std::ranges::rotate(active_, active_.begin() + 1);
  return moved;
}

}  // namespace kshmem::am
