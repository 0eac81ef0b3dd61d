#include "bulk_forwarder.hpp"

#include <algorithm>
#include <utility>

namespace kshmem {
namespace {

bool is_small_put(const Op& op) { return op.request() == Request::put && !BulkForwarder::is_bulk(op); }

}  // namespace

// The standard does not order two operations on the same bytes without a fence, but the direct path does, and results
// should not depend on the path.
bool BulkForwarder::must_follow(const Op& op) {
  const Peer& peer = peers_[op.pe];
  if (peer.ops.front().op.epoch != op.epoch) return true;
  if (op.command.ordered() && ((op.command.bits & Command::kPassesBulk) == 0 || peer.small_puts != 0)) return true;
  return op.remote < peer.end && op.remote + op.length() > peer.first &&
         std::ranges::any_of(peer.ops, [&](const Forwarded& one) { return one.op.writes() && one.op.overlaps(op); });
}

void BulkForwarder::forward(const Op& op) {
  Peer& peer = peers_[op.pe];
  if (peer.ops.empty()) peer.first = peer.end = op.remote;
  Forwarded& made = peer.ops.emplace_back(*this, op);
  made.place = std::prev(peer.ops.end());
  made.op.follows |= std::exchange(peer.epoch, op.epoch) != op.epoch;  // which is how a fence gets there
  if (op.transient) {
    made.source.assign(op.local.data, op.local.data + op.bytes);
    made.op.local.data = made.source.data();
  }
  peer.first = std::min(peer.first, op.remote);
  peer.end = std::max(peer.end, op.remote + op.length());
  peer.small_puts += is_small_put(op) ? 1 : 0;
  ++count_;
  op.hold();
  {
    const std::lock_guard lock(lock_);
    new_.push_back(&made);
    has_new_ = true;
  }
  wake_();
}

bool BulkForwarder::deliver_new(const std::function<void(const Op&)>& post) {
  {
    const std::lock_guard lock(lock_);
    delivered_.swap(new_);
    has_new_ = false;
  }
  for (Forwarded* one : delivered_) {
    Op op = one->op;
    op.local_done = &one->local;
    op.remote_done = &one->remote;
    post(op);
  }
  delivered_.clear();
  return true;
}

void BulkForwarder::Stage::completed() {
  BulkForwarder& forwarder = owner.forwarder;
  const std::lock_guard lock(forwarder.lock_);
  forwarder.finished_.push_back(this);
  forwarder.has_finished_ = true;
}

bool BulkForwarder::collect() {
  if (!has_finished_) return false;
  {
    const std::lock_guard lock(lock_);
    collected_.swap(finished_);
    has_finished_ = false;
  }
  for (const Stage* stage : collected_) {
    Forwarded& one = stage->owner;
    if (stage == &one.local) CompletionCounter::release(one.op.local_done);
    if (--one.stages_left != 0) continue;
    CompletionCounter::release(one.op.remote_done);
    Peer& peer = peers_[one.op.pe];
    peer.small_puts -= is_small_put(one.op) ? 1 : 0;
    --count_;
    peer.ops.erase(one.place);
  }
  collected_.clear();
  return true;
}

}  // namespace kshmem
