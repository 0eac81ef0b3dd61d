#include "shuffler.hpp"

#include <cstring>

namespace kshmem {
namespace {

// Beyond these, operations leave before their time, or wait for room.
constexpr std::size_t kMostWaiting = 64;
constexpr u64 kMostBytesKept = 32 << 20;
constexpr Clock::duration kLongestDelay = std::chrono::milliseconds(4), kMostSaved = 5 * kLongestDelay;

// The runtime sets up and tries out its trigger slots in several steps, and counts on their order.
bool is_runtimes_own(const Op& op) {
  return op.remote - make_address(kGpuHeap, offsetof(Control, triggers)) < sizeof(Control::triggers) ||
         op.remote - make_address(kGpuHeap, offsetof(Control, trial)) < sizeof(Control::trial);
}

bool clash(const Op& one, const Op& other) {
  if (is_runtimes_own(one) && is_runtimes_own(other)) return true;
  if (one.command.bits == other.command.bits && one.command.op() == Atomic::add && !one.command.fetches()) return false;
  return one.overlaps(other) && (one.writes() || other.writes());
}

}  // namespace

// Delays are paid for out of the time that passes, so a program that waits for each operation gets short ones.
Clock::time_point Shuffler::draw_time() {
  const Clock::time_point now = Clock::now(), free_until = std::max(now, latest_);
  paid_until_ = std::max(paid_until_, now - price_ * kMostSaved);
  const Clock::duration room = free_until - now + std::max(now - paid_until_, Clock::duration{}) / price_;
  const double draw = std::max(0.0, std::uniform_real_distribution(-0.5, 1.0)(random_));
  const Clock::time_point time =
      now + std::chrono::duration_cast<Clock::duration>(std::min(room, kLongestDelay) * draw * draw);
  paid_until_ += price_ * std::max(time - free_until, Clock::duration{});
  latest_ = std::max(latest_, time);
  return time;
}

// A put whose caller waits for its source gets a copy of that, and so lets the caller go on before it leaves.
bool Shuffler::submit(Op& op) {
  if (waiting_.size() > kMostWaiting || bytes_kept_ > kMostBytesKept) return false;
  auto held = std::make_unique<Held>();
  held->op = op;
  held->op.epoch = epoch_;
  op.hold();
  if (op.request() == Request::put && (op.transient || op.local_done != nullptr)) {
    held->source.resize(op.bytes);
    bytes_kept_ += op.bytes;
    held->fetch_at = op.local.on_gpu ? draw_time() : Clock::time_point{};
    if (op.local.on_gpu) {
      to_fetch_.push_back(held.get());
    } else {
      std::memcpy(held->source.data(), op.local.data, held->fetched = op.bytes);
      CompletionCounter::release(op.local_done);
    }
  }

  // Of two with the same time, the one that came first leaves first.
  Clock::time_point time = std::max(draw_time(), held->fetch_at);
  for (const auto& [its_time, earlier] : waiting_) {
    if (earlier->op.pe != op.pe) continue;
    const bool clashes = clash(earlier->op, op);
    held->op.follows |= clashes;
    if (clashes || earlier->op.epoch != epoch_ || op.command.ordered() || op.request() == Request::flush)
      time = std::max(time, its_time);
  }
  waiting_.emplace(time, std::move(held));
  release();
  return true;
}

// The read is late too, for programs that change a source too soon.
bool Shuffler::fetch_sources() {
  if (to_fetch_.empty() || !to_fetch_.front()->fetching.done()) return false;
  Held& first = *to_fetch_.front();
  std::memcpy(first.source.data() + first.fetched, bounce_.data(), in_bounce_);
  first.fetched += std::exchange(in_bounce_, 0);
  if (first.has_source()) {
    CompletionCounter::release(first.op.local_done);
    to_fetch_.pop_front();
    return true;
  }
  if (Clock::now() < first.fetch_at) return false;
  in_bounce_ = std::min<u64>(bounce_.size(), first.source.size() - first.fetched);
  copier_.read(bounce_.data(), first.op.local.data + first.fetched, in_bounce_, &first.fetching);
  return true;
}

bool Shuffler::release() {
  bool moved = false;
  while (!waiting_.empty() && (waiting_.size() > kMostWaiting || waiting_.begin()->first <= Clock::now())) {
    Held& held = *waiting_.begin()->second;
    if (!held.has_source()) break;
    if (std::exchange(released_epoch_, held.op.epoch) != held.op.epoch) inner_.fence();
    Op op = held.op;
    const bool copied = !held.source.empty();
    if (copied) {
      op.local = {held.source.data(), false};
      op.local_done = &held.sending;
    }
    if (!inner_.submit(op)) break;
    if (!copied) CompletionCounter::release(held.op.local_done);
    CompletionCounter::release(held.op.remote_done);
    under_way_.push_back(std::move(waiting_.extract(waiting_.begin()).mapped()));
    moved = true;
  }
  return moved;
}

bool Shuffler::advance() {
  std::erase_if(under_way_, [&](const std::unique_ptr<Held>& held) {
    if (held->sending.done()) bytes_kept_ -= held->source.size();
    return held->sending.done();
  });
  const bool fetched = fetch_sources();
  return release() || fetched;
}

}  // namespace kshmem
