#include "ring_reader.hpp"

#include <cstring>
#include <utility>

#include "src/support/atomics.hpp"
#include "src/support/error.hpp"

namespace kshmem {
namespace {

// A turn is short, so that its first batches leave while later messages are read. Any message but a word counts as
// many.
constexpr int kWordsPerTurn = 2048, kWordsPerMessage = 4;
// Kernels compare cursors that wrap, so none may fall this far behind another.
constexpr u32 kMostIncomplete = 1U << 30;

bool is_inline(Request request) { return request == Request::put_inline || request == Request::get_inline; }

// A word of the GPU heap that waits for nothing before it, and whose thread waits only for what it fetches.
bool may_join_run(const Cell& cell) {
  constexpr u32 kWaits = Command::kAcquire | Command::kOrdered | Command::kAwaited;
  return cell.command().request() == Request::amo && (cell.command().bits & kWaits) == 0 &&
         space_of(cell.address()) == kGpuHeap;
}

// Its first word without the bits of the operands. It is never 0.
u64 head_of(const Cell& cell) { return cell.word[0] & ~u64{~Command::kHostBits}; }

// Old data must not look like a message on the next lap.
void clear(Cell& first, u32 cells) {
  first = {};
  if (cells != 1) std::memset(&first, 0, cells * sizeof(Cell));
}

[[noreturn]] void refuse() { throw Error("a kernel has overwritten the proxy's ring"); }

}  // namespace

inline Op RingReader::op_of(const Cell& cell) const {
  Op op{cell.command(), cell.pe(), cell.address()};
  const Request request = op.request();
  if (op.pe >= n_pes_ || request > Request::flush) refuse();
  if (request == Request::amo) {
    op.operand = cell.a();
    op.expected = cell.b();
    op.bytes = op.command.size();
  } else if (is_inline(request)) {
    if (cell.b() > kMaxInline) refuse();
    op.transient = request == Request::put_inline;
    op.command = Command::of(op.transient ? Request::put : Request::get, op.command.bits & Command::kAwaited);
    op.local = {reinterpret_cast<char*>(&cell_at(read_) + 1), false};
    op.bytes = cell.b();
  } else if (request == Request::put || request == Request::get) {
    if (!spaces_.holds(cell.a(), cell.b())) refuse();
    op.local = {spaces_[space_of(cell.a())].base + offset_of(cell.a()), spaces_.on_gpu(cell.a())};
    op.bytes = cell.b();
  }
  return op;
}

// The releases pair with the acquire in await_answer().
void RingReader::Answer::completed() {
  CompletionCounter::release(std::exchange(generation, nullptr));
  for (std::size_t i = 0; i < positions.size(); ++i) {
    if (i + 16 < positions.size()) prefetch_to_write(&reader.cell_at(positions[i + 16]));
    Cell& cell = reader.cell_at(positions[i]);
    announce(cell.word[2], results[i] & 0xffffffff);
    announce(cell.word[3], results[i] >> 32);
  }
  if (!positions.empty() && reached(positions.back(), reader.answered_)) reader.answered_ = positions.back() + 1;
  reader.has_answers_ = true;
  reader.idle_answers_.push_back(this);
}

// Calls `submit` once the operation names its counters, and returns what that does.
template <class Submit>
bool RingReader::with_answer(Op& op, std::span<const u32> positions, Submit submit) {
  op.remote_done = &tracker_.current();
  if (!op.command.awaited()) return submit();
  if (idle_answers_.empty()) idle_answers_.push_back(&answers_.emplace_back(*this));
  Answer& answer = *idle_answers_.back();
  idle_answers_.pop_back();
  answer.positions.assign(positions.begin(), positions.end());
  answer.results.assign(positions.size(), 0);
  const bool until_remote = op.request() == Request::flush || (op.request() == Request::amo && !op.command.fetches());
  (until_remote ? op.remote_done : op.local_done) = CompletionCounter::add(&answer);
  if (op.command.fetches()) op.local = {reinterpret_cast<char*>(answer.results.data()), false};
  const bool taken = submit();
  if (!taken) answer.positions.clear();
  if (taken && until_remote) answer.generation = CompletionCounter::add(&tracker_.current());
  CompletionCounter::release(&answer);
  return taken;
}

bool RingReader::submit_message(OpSink& sink, const Cell& cell) {
  Op op = op_of(cell);
  const u32 cells = is_inline(cell.command().request()) ? cells_for(static_cast<u32>(op.bytes)) : 1;
  if (op.request() == Request::fence) {
    sink.fence();
  } else if (!with_answer(op, {&read_, 1}, [&] { return sink.submit(op); })) {
    return false;
  }
  if (op.command.awaited()) {
    kept_.emplace_back(read_, cells);
  } else {
    clear(cell_at(read_), cells);
  }
  read_ += cells;
  return true;
}

// These two return false if some have to wait.
bool RingReader::submit_words(OpSink& sink, Gathered& words) {
  const Cell head{{words.head}};
  const WordRun run{head.command(), reinterpret_cast<const char*>(words.numbers), words.count};
  if (words.submitted == 0 && run.count >= WordRun::kLeast) {
    Op op{run.command, head.pe(), make_address(kGpuHeap, 0), {}, run.count * sizeof(u64)};
    if (with_answer(op, {words.positions, run.count}, [&] { return sink.submit_run(op, run); }))
      words.submitted = run.count;
  }
  for (; words.submitted < run.count; ++words.submitted) {
    const WordRun::Word word = run[words.submitted];
    Op op{run.command, head.pe(), word.address, {}, run.command.size(), word.operand, word.expected};
    if (!with_answer(op, {&words.positions[words.submitted], 1}, [&] { return sink.submit(op); })) return false;
  }
  words.count = words.submitted = 0;
  return true;
}

bool RingReader::submit_all_words(OpSink& sink) {
  for (; !in_use_.empty() && submit_words(sink, *in_use_.back()); in_use_.pop_back()) in_use_.back()->head = 0;
  return in_use_.empty();
}

// Null if those that are in its place have to wait.
RingReader::Gathered* RingReader::begin_words(OpSink& sink, const Cell& cell) {
  if (cell.pe() >= n_pes_) refuse();
  std::unique_ptr<Gathered>& words = gathered_[static_cast<u32>(cell.pe()) % gathered_.size()];
  if (!words) words = std::make_unique_for_overwrite<Gathered>();
  if (!submit_words(sink, *words)) return nullptr;
  if (words->head == 0) in_use_.push_back(words.get());
  words->head = head_of(cell);
  return words.get();
}

// Words keep their order for each PE, and none passes another message. The loop keeps its state in registers, since it
// sets the rate of small operations.
void RingReader::read_messages(OpSink& sink) {
  Cell* const cells = ring_.cells;
  // After a whole lap comes the first kept message again.
  const u32 end = reclaimed() + kRingCells;
  u32 position = read_;
  for (int turn = 0; turn < kWordsPerTurn && !reached(position, end); ++turn) {
    Cell& place = cells[position % kRingCells];
    if (turn > 8) prefetch_to_write(&cells[(position + 64) % kRingCells]);
    const Cell cell{{observe(place.word[0]), observe(place.word[1]), observe(place.word[2]), observe(place.word[3])}};
    if (!cell.marked(Cell::kMark)) break;
    if (!may_join_run(cell)) {
      read_ = position;
      if (!submit_all_words(sink) || !submit_message(sink, cell)) return;
      for (; turn > 0 && !reached(position + 2, read_); position += 2) prefetch_to_write(&cell_at(position + 66));
      position = read_;
      turn += kWordsPerMessage - 1;
      continue;
    }
    Gathered* words = gathered_[static_cast<u32>(cell.pe()) % gathered_.size()].get();
    if (words == nullptr || words->head != head_of(cell) || words->count == WordRun::kMost) [[unlikely]] {
      words = begin_words(sink, cell);
      if (words == nullptr) break;
    }
    const u32 index = words->count++;
    u64* numbers = words->numbers + std::size_t{index} * WordRun::numbers_for(cell.command());
    numbers[0] = cell.address();
    numbers[1] = cell.a();
    numbers[2] = cell.b();
    if (cell.command().fetches()) {
      kept_.emplace_back(words->positions[index] = position, 1);
    } else {
      place = {};
    }
    ++position;
  }
  read_ = position;
}

// A thread clears its message's first mark when it has read the answer.
void RingReader::reclaim() {
  for (bool more = false; !kept_.empty(); kept_.pop_front(), more = true) {
    const Kept first = kept_.front();
    if (more) prefetch_to_write(&cell_at(first.position + 32));
    if ((observe(cell_at(first.position).word[0]) & Cell::kMark) != 0) return;
    clear(cell_at(first.position), first.cells);
  }
}

bool RingReader::advance(OpSink& sink) {
  const u32 read_before = read_, reclaimed_before = reclaimed(), submitted_before = submitted_;
  reclaim();
  if (submit_all_words(sink) && read_ - tracker_.completed_position() < kMostIncomplete) read_messages(sink);
  if (submit_all_words(sink) && submitted_ != read_) tracker_.cut(submitted_ = read_);
  return read_ != read_before || reclaimed() != reclaimed_before || submitted_ != submitted_before;
}

// Each change costs the polling device thread a fence, so the cursor that nobody is likely to wait for moves in steps.
// The releases pair with the fence in copy_cursors().
void RingReader::publish_cursors() {
  const u32 completed = tracker_.completed_position();
  if (!std::exchange(has_answers_, false) && completed == published_.completed &&
      reclaimed() - published_.reclaimed < kRingCells / 16)
    return;
  if (!reached(answered_, reclaimed())) answered_ = reclaimed();
  const auto publish = [](u32& cursor, u32& published, u32 value) {
    if (std::exchange(published, value) != value) announce(cursor, value);
  };
  publish(ring_.cursors.reclaimed, published_.reclaimed, reclaimed());
  publish(ring_.cursors.answered, published_.answered, answered_);
  publish(ring_.cursors.completed, published_.completed, completed);
}

}  // namespace kshmem
