#include "ring_reader.hpp"

namespace kshmem {
namespace {

constexpr int kMessagesPerTurn = 4096;

bool is_inline(Request request) { return request == Request::put_inline || request == Request::get_inline; }

void publish(u32& cursor, u32& published, u32 value) {
  if (std::exchange(published, value) != value) std::atomic_ref(cursor).store(value, std::memory_order_release);
}

}  // namespace

RingReader::RingReader(int n_pes, Pinned& pinned, const Spaces& spaces, Initiator& initiator,
                       CompletionTracker& tracker)
    : n_pes_(n_pes), pinned_(pinned), spaces_(spaces), initiator_(initiator), tracker_(tracker) {}

Local RingReader::symmetric_buffer(const Cell& cell) const {
  if (!spaces_.holds(cell.a(), cell.b())) throw Error("a kernel has overwritten the proxy's ring");
  return {spaces_[space_of(cell.a())].base + offset_of(cell.a()), spaces_.on_gpu(cell.a())};
}

bool RingReader::transfer(const Cell& cell, Local local, bool put) {
  while (issued_ < cell.b()) {
    const Address remote = cell.address() + issued_;
    const u64 left = cell.b() - issued_;
    const u64 taken = put ? initiator_.put(cell.pe(), remote, local + issued_, left)
                          : initiator_.get(cell.pe(), remote, left, {local + issued_, nullptr});
    if (taken == 0) return false;
    issued_ += taken;
  }
  issued_ = 0;
  if (cell.command().request() == Request::put_symmetric) readings_.push_back({read_, initiator_.sources()});
  return true;
}

// Returns false if the rest of it has to wait.
bool RingReader::issue(const Cell& cell) {
  const Request request = cell.command().request();
  if (cell.pe() >= n_pes_ || request > Request::fence || (is_inline(request) && cell.b() > kMaxInline)) {
    throw Error("a kernel has overwritten the proxy's ring");
  }
  Cell& place = cell_at(read_);
  if (request == Request::amo) {
    const Local result{reinterpret_cast<char*>(&place.word[2]), false};
    return initiator_.amo(cell.pe(), cell.command(), cell.address(), cell.a(), cell.b(), {result, nullptr},
                          sizeof(u64));
  }
  if (request == Request::fence) {
    initiator_.fence();
    return true;
  }
  const Local local = is_inline(request) ? Local{reinterpret_cast<char*>(&place + 1), false} : symmetric_buffer(cell);
  return transfer(cell, local, request == Request::put_inline || request == Request::put_symmetric);
}

// Old data must not look like a message on the next lap.
void RingReader::clear(u32 position, u32 cells) const { std::memset(&cell_at(position), 0, cells * sizeof(Cell)); }

bool RingReader::advance() {
  const u32 read_before = read_, reclaimed_before = reclaimed();
  for (; !held_.empty() && (observe(cell_at(held_.front().position).word[0]) & Cell::kMark) == 0; held_.pop_front()) {
    clear(held_.front().position, held_.front().cells);
  }
  // After a whole lap comes the first held message again.
  const u32 oldest = reclaimed();
  for (int turn = 0; turn < kMessagesPerTurn && read_ - oldest < kRingCells; ++turn) {
    Cell& place = cell_at(read_);
    if (turn > 8) prefetch_to_write(&cell_at(read_ + 64));
    const Cell cell{{observe(place.word[0]), observe(place.word[1]), observe(place.word[2]), observe(place.word[3])}};
    if (!cell.marked(Cell::kMark)) break;
    const Command command = cell.command();
    if (command.request() == Request::amo && !command.fetches() && cell.pe() < n_pes_) {
      if (!initiator_.amo(cell.pe(), command, cell.address(), cell.a(), 0, {}, 0)) break;
      place = {};
      tracker_.stamp(++read_);
      continue;
    }
    if (!issue(cell)) break;
    const u32 cells = is_inline(command.request()) ? cells_for(static_cast<u32>(cell.b())) : 1;
    if (command.fetches() || command.request() == Request::get_inline) {
      held_.push_back({read_, cells});
    } else {
      clear(read_, cells);
    }
    read_ += cells;
    tracker_.stamp(read_);
  }
  return read_ != read_before || reclaimed() != reclaimed_before;
}

// Each change costs the polling device thread a fence, so the cursors that nobody is likely to wait for move in steps.
// The release pairs with the fence in serve().
void RingReader::publish_cursors() {
  bool sent = false;
  for (; !readings_.empty() && initiator_.are_free(readings_.front().sources); readings_.pop_front()) sent = true;
  const u32 completed = tracker_.completed_position();
  if (!sent && completed == published_.completed && reclaimed() - published_.reclaimed < kRingCells / 16) return;
  publish(pinned_.cursors.reclaimed, published_.reclaimed, reclaimed());
  publish(pinned_.cursors.sent, published_.sent, readings_.empty() ? read_ : readings_.front().position);
  publish(pinned_.cursors.completed, published_.completed, completed);
}

}  // namespace kshmem
