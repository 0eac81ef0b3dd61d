#include "shuffler.hpp"

namespace kshmem {
namespace {

// Beyond these, operations leave before their time, or wait for room.
constexpr std::size_t kMostWaiting = 64;
constexpr u64 kMostBytesKept = 32 << 20;
constexpr Clock::duration kLongestDelay = std::chrono::milliseconds(4), kMostSaved = 5 * kLongestDelay;

bool is_put(const Operation& operation) { return operation.command.request() == Request::put_symmetric; }

bool writes(const Operation& operation) {
  return is_put(operation) || (operation.command.request() == Request::amo && operation.command.op() != Atomic::load);
}

// The runtime sets up and tries out its slots in several steps, and counts on their order. Collectives use fences.
bool is_runtimes_own(const Operation& operation) {
  const u64 offset = operation.remote - make_address(kGpuHeap, 0);
  return offset < sizeof(Control) && offset - offsetof(Control, areas) >= sizeof(Control::areas);
}

bool clash(const Operation& one, const Operation& other) {
  if (is_runtimes_own(one) && is_runtimes_own(other)) return true;
  if (one.command.bits == other.command.bits && one.command.op() == Atomic::add && !one.command.fetches()) return false;
  return one.remote < other.remote + other.bytes && other.remote < one.remote + one.bytes &&
         (writes(one) || writes(other));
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

// Each caller comes again until it is served. The read is late too, for programs that change a source too soon.
bool Shuffler::read_source(const Operation& put) {
  if (!reading_) reading_ = {put, draw_time()};
  const Operation& first = reading_->operation;
  if (reading_->ticket == 0 && Clock::now() >= reading_->start)
    reading_->ticket = copier_.read(bounce_.data(), first.local.data, first.bytes);
  if (reading_->ticket == 0 || !copier_.was_read(reading_->ticket)) return false;
  if (first.local.data != put.local.data || first.remote != put.remote || first.pe != put.pe ||
      first.bytes != put.bytes)
    return false;
  reading_.reset();
  return true;
}

u64 Shuffler::hold(const Operation& operation) {
  if (waiting_.size() > kMostWaiting || bytes_kept_ > kMostBytesKept) return 0;
  Operation taken = operation;
  std::vector<char> data;
  if (is_put(taken) && (taken.local.on_gpu || taken.completion == Completion::blocking)) {
    taken.bytes = std::min<u64>(taken.bytes, sizeof(Pinned::bounce));
    if (taken.local.on_gpu && !read_source(taken)) return 0;
    const char* source = taken.local.on_gpu ? bounce_.data() : taken.local.data;
    data.assign(source, source + taken.bytes);
    taken.local = {data.data(), false};
    bytes_kept_ += taken.bytes;
  }
  auto held = std::make_unique<Held>(Held{taken, std::move(data), epoch_, tracker_.open(), taken.outstanding});
  held->operation.outstanding = &held->replies;
  if (held->caller_count != nullptr) ++*held->caller_count;

  // Of two with the same time, the one that came first leaves first.
  Clock::time_point time = draw_time();
  for (const auto& [its_time, earlier] : waiting_) {
    if (earlier->operation.pe != taken.pe) continue;
    const bool clashes = clash(earlier->operation, taken);
    held->follows = held->follows || clashes;
    if (clashes || earlier->epoch != epoch_ || taken.command.ordered()) time = std::max(time, its_time);
  }
  waiting_.emplace(time, std::move(held));
  release();
  return taken.bytes;
}

bool Shuffler::release() {
  bool moved = false;
  while (!waiting_.empty() && (waiting_.size() > kMostWaiting || waiting_.begin()->first <= Clock::now())) {
    Held& held = *waiting_.begin()->second;
    if (std::exchange(released_epoch_, held.epoch) != held.epoch) initiator_.order();
    if (std::exchange(held.follows, false)) initiator_.order();
    while (held.issued < held.operation.bytes) {
      const u64 taken = initiator_.issue(held.operation, held.issued);
      if (taken == 0) return moved;
      held.issued += taken;
    }
    held.batch = aggregator_.latest(held.operation.pe);
    under_way_.push_back(std::move(waiting_.extract(waiting_.begin()).mapped()));
    moved = true;
  }
  return moved;
}

bool Shuffler::advance() {
  bool moved = release();
  for (; !under_way_.empty(); under_way_.pop_front(), moved = true) {
    const Held& held = *under_way_.front();
    if (held.replies != 0 || !aggregator_.completed(held.operation.pe, held.batch)) break;
    if (held.caller_count != nullptr) --*held.caller_count;
    bytes_kept_ -= held.data.size();
    tracker_.close(held.tracker_id);
  }
  return moved;
}

}  // namespace kshmem
