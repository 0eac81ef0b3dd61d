#include "send_queue.hpp"

namespace kshmem {
namespace {

// For all PEs' backlogs. As with buffers, one PE gets no more than is left.
constexpr u64 kBacklogBytes = 8 << 20;

}  // namespace

// The one loop that issues a transfer. It stops after a piece that the CPU has spent long on, so that it can leave
// while the next is copied, and so that other PEs get their turn.
SendQueue::Step SendQueue::issue_transfer(Op& op) {
  const bool put = op.request() == Request::put;
  for (Step step = Step::blocked; op.bytes != 0; step = Step::partly) {
    const u64 before = op.bytes;
    const std::optional<bool> by_rma = rma_.in_use() ? rma_.issue(op) : std::nullopt;
    if (!(by_rma ? *by_rma : put ? initiator_.put(op) : initiator_.get(op))) return step;
    if (put && !by_rma && !op.local.on_gpu && op.bytes != 0 && before - op.bytes >= wire::kMaxPayload)
      return Step::partly;
  }
  return Step::wholly;
}

// Replies carry no order, so it waits for them in front of the PE's later operations.
SendQueue::Step SendQueue::issue_flush(const Op& op) {
  if (initiator_.awaits_reply_from(op.pe) || transfers_.count(op.pe) != 0) return Step::blocked;
  aggregator_.count_until_acknowledged(op.pe, op.remote_done);
  if (has_bulk_for(op.pe)) bulk_->forward(op);
  return Step::wholly;
}

inline SendQueue::Step SendQueue::issue(Op& op) {
  const Request request = op.request();
  if (request == Request::flush) [[unlikely]]
    return issue_flush(op);
  if (request == Request::lease) [[unlikely]]
    return initiator_.ask_for_lease(op) ? Step::wholly : Step::blocked;
  if (bulk_ != nullptr && bulk_->takes(op) && aggregator_.remote(op.pe)) [[unlikely]] {
    // The two channels keep no order between them, so it first waits for what it must follow on this one.
    const bool clear = BulkForwarder::is_bulk(op) ? aggregator_.completed(op.pe, initiator_.last_batch_before(op))
                                                  : aggregator_.unacknowledged(op.pe) == 0;
    if (!clear || transfers_.must_precede(op) || !bulk_->has_room_for(op.pe)) return Step::blocked;
    bulk_->forward(op);
    return Step::wholly;
  }
  if (request != Request::amo) return issue_transfer(op);
  if (rma_.concerns_atomics()) [[unlikely]] {
    if (const std::optional<bool> by_rma = rma_.issue(op)) return *by_rma ? Step::wholly : Step::blocked;
  }
  return initiator_.amo(op) ? Step::wholly : Step::blocked;
}

SendQueue::Step SendQueue::issue_run(const Op& op, const WordRun& run) {
  const bool ready = !rma_.concerns_atomics() || rma_.make_way_for_run(op, run.count);
  return ready && initiator_.run(op, run) ? Step::wholly : Step::blocked;
}

// What was kept before a run may have gone to the bulk channel since.
SendQueue::Step SendQueue::issue_kept(Waiting& kept) {
  if (kept.words == 0) return issue(kept.op);
  if (has_bulk_for(kept.op.pe)) return Step::blocked;
  return issue_run(kept.op, {kept.op.command, kept.source.data(), kept.words});
}

bool SendQueue::has_room_for(int pe) { return backlogs_[pe].bytes + bytes_ < kBacklogBytes; }

void SendQueue::keep(const Op& op, const WordRun& run) {
  Backlog& backlog = backlogs_[op.pe];
  waits_[op.pe] = true;
  Waiting& kept = backlog.ops.emplace_back(Waiting{op, {run.numbers, run.numbers + run.bytes()}, run.count});
  if (op.transient) {
    kept.source.assign(op.local.data, op.local.data + op.bytes);
    kept.op.local.data = kept.source.data();
  }
  backlog.bytes += sizeof(Waiting) + kept.source.size();
  bytes_ += sizeof(Waiting) + kept.source.size();
  op.hold();
}

bool SendQueue::submit(Op& op) {
  op.epoch = epoch_;
  if (waits_[op.pe]) [[unlikely]] {
    if (!has_room_for(op.pe)) return false;
  } else if (issue(op) == Step::wholly) {
    return true;
  }
  keep(op);
  return true;
}

bool SendQueue::submit_run(Op& op, const WordRun& run) {
  op.epoch = epoch_;
  // One by one, words can pass bulk data, or go by the NIC.
  if (has_bulk_for(op.pe) || rma_.wants_words_of(op)) return false;
  if (waits_[op.pe] && !has_room_for(op.pe)) return false;
  if (waits_[op.pe] || issue_run(op, run) != Step::wholly) keep(op, run);
  return true;
}

void SendQueue::post(Op op) {
  op.hold();
  if (!submit(op)) keep(op);
  op.release();
}

bool SendQueue::advance() {
  bool moved = false;
  for (auto entry = backlogs_.begin(); entry != backlogs_.end();) {
    auto& [pe, backlog] = *entry;
    for (; !backlog.ops.empty(); backlog.ops.pop_front()) {
      Waiting& first = backlog.ops.front();
      const Step step = issue_kept(first);
      moved |= step != Step::blocked;
      if (step != Step::wholly) break;
      backlog.bytes -= sizeof(Waiting) + first.source.size();
      bytes_ -= sizeof(Waiting) + first.source.size();
      first.op.release();
    }
    waits_[pe] = !backlog.ops.empty();
    entry = backlog.ops.empty() ? backlogs_.erase(entry) : std::next(entry);
  }
  return moved;
}

}  // namespace kshmem
