#include "list_copier.hpp"

#include <ranges>

#include "src/support/atomics.hpp"

namespace kshmem {
namespace {

// The engines pause between two copies for as long as 256 KiB take, so they keep the bus busy only with larger ones.
constexpr u64 kLeastLarge = 1 << 20;
// A copy weighs one, and one more for each further 64 KiB. A launch pays from this weight on.
constexpr u64 kLeastListed = 3;
constexpr u64 kMostListBytes = 2 << 20;  // so that its first copies are not long in being reported
// A list waits for its kernel about as long as the engines would take over it.
constexpr std::chrono::microseconds kLeastPatience{150}, kPatiencePerWeight{3};

u32 items_for(u64 bytes) { return static_cast<u32>((bytes + CopyList::kItemBytes - 1) / CopyList::kItemBytes); }
u64 weight_of(u64 bytes) { return (bytes + (64 << 10) - 1) >> 16; }

}  // namespace

ListCopier::ListCopier(std::unique_ptr<GpuCopier> engines, Reaches reaches, Pin pin)
    : engines_(std::move(engines)),
      reaches_(std::move(reaches)),
      pin_(std::move(pin)),
      pinned_(pin_({pages_.data(), pages_.size()})) {}

// A kernel that is late still writes to its list. One that could not be launched never does.
ListCopier::~ListCopier() {
  const Clock::time_point deadline = Clock::now() + std::chrono::seconds(5);
  for (Backoff backoff; !(kernel_has_ended(kInward) && kernel_has_ended(kOutward)) && Clock::now() < deadline;)
    backoff.pause();
}

void ListCopier::add(Queue queue, Kind kind, void* to, const void* from, u64 bytes) {
  if (kind == Kind::small && (bytes >= kLeastLarge || !reaches_(queue == kInward ? to : from))) kind = Kind::large;
  sides_[queue].waiting.push_back({kind, static_cast<char*>(to), static_cast<const char*>(from), bytes});
}

void ListCopier::mark(Queue queue, u64* pinned_word, u64 value) {
  if (queue == kHelper) return engines_->mark(queue, pinned_word, value);
  add(queue, Kind::mark, pinned_word, nullptr, value);
  advance(queue);
}

void ListCopier::poll() {
  advance(kInward);
  advance(kOutward);
  engines_->poll();
}

void ListCopier::give_to_engines(Queue queue, const Entry& entry) {
  Side& side = sides_[queue];
  side.unmarked = entry.kind != Kind::mark;
  if (entry.kind == Kind::mark) {
    engines_->mark(queue, side.last_mark = reinterpret_cast<u64*>(entry.to), side.last_value = entry.bytes);
  } else if (entry.kind == Kind::within) {
    engines_->copy(entry.to, entry.from, entry.bytes);
  } else if (queue == kInward) {
    engines_->write(entry.to, entry.from, entry.bytes);
  } else {
    engines_->read(entry.to, entry.from, entry.bytes);
  }
}

bool ListCopier::engines_are_idle(Queue queue) {
  Side& side = sides_[queue];
  if (side.unmarked)
    give_to_engines(queue, {Kind::mark, reinterpret_cast<char*>(&shared().marks[queue]), nullptr, ++side.own_marks});
  return side.last_mark == nullptr || observe(*side.last_mark) >= side.last_value;
}

bool ListCopier::kernel_has_ended(Queue queue) {
  Side& side = sides_[queue];
  if (!side.launched) return true;
  const auto has_ended = [&](CopyList::Block& block) { return observe(block.finished) >> 1 == side.launch.serial; };
  side.launched = !std::ranges::all_of(std::span(side.launch.list->blocks, side.launch.blocks()), has_ended);
  return !side.launched;
}

u64 ListCopier::weight_of_first(const Side& side, std::size_t count) {
  u64 weight = 0;
  for (const Entry& entry : side.waiting | std::views::take(count))
    weight += entry.kind == Kind::small ? weight_of(entry.bytes) : 0;
  return weight;
}

// A list's copies run side by side, and of two to the same bytes the later must win. Returns how many of the first
// `count` entries can share a list.
std::size_t ListCopier::without_overlap(const Side& side, std::size_t count) {
  const auto first = side.waiting.begin(), end = first + static_cast<std::ptrdiff_t>(count);
  u64 bytes = 0;
  for (auto entry = first; entry != end; ++entry) bytes += entry->kind != Kind::mark ? entry->bytes : 0;
  destinations_.reset(count, bytes);
  const auto overlaps = [&](const Entry& entry) {
    return entry.kind != Kind::mark && !destinations_.add(address_bits(entry.to), entry.bytes);
  };
  return static_cast<std::size_t>(std::find_if(first, end, overlaps) - first);
}

void ListCopier::launch(Queue queue, std::size_t count) {
  Side& side = sides_[queue];
  CopyList& list = shared().lists[queue];
  u32 items = 0;
  for (std::size_t i = 0; i < count; ++i) {
    const Entry& entry = side.waiting[i];
    for (u64 at = 0; entry.kind != Kind::mark && at < entry.bytes; at += CopyList::kItemBytes)
      list.items[items++] = {entry.to + at, entry.from + at, std::min<u64>(entry.bytes - at, CopyList::kItemBytes)};
  }
  side.listed = count;
  side.launch = {&list, side.launch.serial % (1U << 30) + 1, items};
  announce(list.offered, side.launch.serial);
  engines_->launch_list(queue, side.launch);
  side.launched = true;
  side.deadline = Clock::now() + kLeastPatience + weight_of_first(side, count) * kPatiencePerWeight;
}

// Returns whether the list has been carried out, or handed to the engines.
bool ListCopier::finish_list(Queue queue) {
  Side& side = sides_[queue];
  CopyList& list = *side.launch.list;
  const u32 serial = side.launch.serial, blocks = side.launch.blocks();
  if (!kernel_has_ended(queue)) {
    if (Clock::now() < side.deadline) return false;
    std::atomic_ref(list.offered).store(0, std::memory_order_relaxed);
    std::atomic_thread_fence(std::memory_order_seq_cst);  // pairs with the fence in the kernel
    for (CopyList::Block& block : std::span(list.blocks, blocks)) {
      if (observe(block.started) == serial && observe(block.finished) >> 1 != serial) return false;
    }
  }
  const auto has_copied = [&](CopyList::Block& block) { return observe(block.finished) == 2 * serial + 1; };
  const auto copied = std::ranges::count_if(std::span(list.blocks, blocks), has_copied);
  // If no block has, the engines get whole copies and not their items.
  for (u32 block = 0; block < blocks && copied != 0; ++block) {
    for (u32 i = block; i < side.launch.items && !has_copied(list.blocks[block]); i += blocks)
      give_to_engines(queue, {Kind::small, list.items[i].to, list.items[i].from, list.items[i].bytes});
  }
  for (; side.listed != 0; --side.listed, side.waiting.pop_front()) {
    const Entry& entry = side.waiting.front();
    if (entry.kind == Kind::mark && copied == blocks) {
      announce(*reinterpret_cast<u64*>(entry.to), entry.bytes);
    } else if (entry.kind == Kind::mark || copied == 0) {
      give_to_engines(queue, entry);
    }
  }
  return true;
}

void ListCopier::advance(Queue queue) {
  Side& side = sides_[queue];
  if (side.listed != 0 && !finish_list(queue)) return;
  while (!side.waiting.empty()) {
    std::size_t count = 0;
    for (u64 items = 0, bytes = 0; count < side.waiting.size(); ++count) {
      const Entry& entry = side.waiting[count];
      if (entry.kind == Kind::mark) continue;
      items += items_for(entry.bytes);
      bytes += entry.bytes;
      if (entry.kind != Kind::small || items > CopyList::kMostItems || bytes > kMostListBytes) break;
    }
    if (weight_of_first(side, count) >= kLeastListed && kernel_has_ended(queue)) {
      if (!engines_are_idle(queue)) return;
      const std::size_t apart = queue == kInward ? without_overlap(side, count) : count;
      if (weight_of_first(side, apart) >= kLeastListed) return launch(queue, apart);
    }
    // Some at a time, since the kernel may be free again before all are done.
    for (count = std::clamp<std::size_t>(count, 1, 64); count != 0; --count, side.waiting.pop_front())
      give_to_engines(queue, side.waiting.front());
  }
}

}  // namespace kshmem
