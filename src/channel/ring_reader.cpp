#include "ring_reader.hpp"

#include <cstring>
#include <utility>

#include "src/support/atomics.hpp"
#include "src/support/error.hpp"

namespace kshmem {
namespace {

constexpr int kMessagesPerTurn = 4096;
// Kernels compare cursors that wrap, so none may fall this far behind another.
constexpr u32 kMostIncomplete = 1U << 30;

bool is_inline(Request request) { return request == Request::put_inline || request == Request::get_inline; }

[[noreturn]] void refuse() { throw Error("a kernel has overwritten the proxy's ring"); }

}  // namespace

inline Op RingReader::op_of(const Cell& cell) const {
  Op op{cell.command(), cell.pe(), cell.address()};
  const Request request = op.request();
  if (op.pe >= n_pes_ || request > Request::flush) refuse();
  op.remote_done = &tracker_.current();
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
void RingReader::Awaited::completed() {
  CompletionCounter::release(generation);
  Cell& cell = reader.cell_at(position);
  if (reader.awaited_.size() > 16) prefetch_to_write(&reader.cell_at(position + 32));
  announce(cell.word[2], result & 0xffffffff);
  announce(cell.word[3], result >> 32);
  if (reached(position, reader.answered_)) reader.answered_ = position + 1;
  reader.has_answers_ = true;
}

bool RingReader::submit_awaited(OpSink& sink, Op& op, u32 cells) {
  Awaited& awaited = awaited_.emplace_back(*this, read_, cells);
  const bool until_remote = op.request() == Request::flush || (op.request() == Request::amo && !op.command.fetches());
  CompletionCounter* generation = op.remote_done;
  (until_remote ? op.remote_done : op.local_done) = CompletionCounter::add(&awaited);
  if (op.command.fetches()) op.local = {reinterpret_cast<char*>(&awaited.result), false};
  if (!sink.submit(op)) {
    awaited_.pop_back();
    return false;
  }
  if (until_remote) awaited.generation = CompletionCounter::add(generation);
  CompletionCounter::release(&awaited);
  return true;
}

// Old data must not look like a message on the next lap.
void RingReader::clear(u32 position, u32 cells) const { std::memset(&cell_at(position), 0, cells * sizeof(Cell)); }

bool RingReader::advance(OpSink& sink) {
  const u32 read_before = read_, reclaimed_before = reclaimed();
  for (; !awaited_.empty() && awaited_.front().done(); awaited_.pop_front()) {
    const Awaited& first = awaited_.front();
    if (awaited_.size() > 16) prefetch_to_write(&cell_at(first.position + 32));
    if ((observe(cell_at(first.position).word[0]) & Cell::kMark) != 0) break;
    clear(first.position, first.cells);
  }
  // After a whole lap comes the first awaited message again.
  const u32 oldest = reclaimed();
  const int most = read_ - tracker_.completed_position() < kMostIncomplete ? kMessagesPerTurn : 0;
  for (int turn = 0; turn < most && read_ - oldest < kRingCells; ++turn) {
    Cell& place = cell_at(read_);
    if (turn > 8) prefetch_to_write(&cell_at(read_ + 64));
    const Cell cell{{observe(place.word[0]), observe(place.word[1]), observe(place.word[2]), observe(place.word[3])}};
    if (!cell.marked(Cell::kMark)) break;
    Op op = op_of(cell);
    const u32 cells = is_inline(cell.command().request()) ? cells_for(static_cast<u32>(op.bytes)) : 1;
    if (op.command.awaited()) {
      if (!submit_awaited(sink, op, cells)) break;
    } else {
      if (op.request() == Request::fence) {
        sink.fence();
      } else if (!sink.submit(op)) {
        break;
      }
      place = {};
      if (cells != 1) clear(read_, cells);
    }
    read_ += cells;
  }
  if (read_ != read_before) tracker_.cut(read_);
  return read_ != read_before || reclaimed() != reclaimed_before;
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
