// The triggered path of ordinary calls: one that matches an armed lane rings its bell. Any other is left to the proxy,
// and wished for if it comes again.
#pragma once

#include "../shared/operation.hpp"
#include "lane.hpp"
#include "proxy.hpp"

namespace kshmem {
namespace device {
namespace triggered {

KSHMEM_DEVICE Vector load_tags(const u8* tags) { return platform::load_acquire(reinterpret_cast<const Vector*>(tags)); }
KSHMEM_DEVICE u8 tag_at(Vector all, u32 index) {
  return static_cast<u8>((index < 8 ? all.low : all.high) >> (index % 8 * 8));
}

// Waits for the rounds that any thread has rung so far: on the lanes with this word tag, or with 0 on all.
KSHMEM_DEVICE void await_rounds(u8 word_tag) {
  const Vector all = load_tags(word_tag != 0 ? lanes::board().word_tags : lanes::board().tags);
  KSHMEM_NO_UNROLL
  for (u32 index = 0; index < kLearntLanes; ++index) {
    if (word_tag != 0 ? tag_at(all, index) != word_tag : tag_at(all, index) == 0) continue;
    const Lane& lane = lanes::board().lanes[index];
    const u64 round = platform::load_relaxed(&lane.arrivals) & ~Lane::kClosed;
    const u32 flags = platform::load_relaxed(&lane.flags);
    wait(lanes::needs_host(flags), [=] { return lanes::is_done(index, flags, round); });
  }
}

KSHMEM_APART void quiet() { await_rounds(0); }

KSHMEM_DEVICE void wish_for(Cue cue) {
  const u64 hash = cue.hash();
  // Two places, so that two calls which share one and take turns are still seen again.
  u32* seen = lanes::board().sightings;
  const auto mark = static_cast<u32>(hash >> 32);
  const u32 first = platform::atomic_swap(&seen[hash % kSightings], mark);
  if (platform::atomic_swap(&seen[hash / kSightings % kSightings], mark) != mark && first != mark) return;
  Pinned* pinned = platform::state().pinned;
  auto* halves = reinterpret_cast<Vector*>(&pinned->wishes[mark % kWishes]);
  platform::store_relaxed(halves, Vector{cue.a, cue.b});
  platform::store_relaxed(halves + 1, Vector{cue.c, hash});
}

// The lane, or kLearntLanes. Its cue was read after `round`, and the host changes both or neither.
KSHMEM_DEVICE u32 find(Cue cue, u64& round) {
  const Vector all = load_tags(lanes::board().tags);
  const u8 tag = Cue::tag(cue.hash());
  u32 index = 0;
  KSHMEM_NO_UNROLL
  for (; index < kLearntLanes; ++index) {
    if (tag_at(all, index) != tag) continue;
    const Lane& lane = lanes::board().lanes[index];
    round = platform::load_acquire(&lane.arrivals);
    if (((platform::load_relaxed(&lane.cue.a) ^ cue.a) | (platform::load_relaxed(&lane.cue.b) ^ cue.b) |
         (platform::load_relaxed(&lane.cue.c) ^ cue.c)) == 0)
      break;
  }
  return index;
}

// A round must not overtake what a fence has put before it in the ring, nor an earlier call on its word.
KSHMEM_DEVICE void follow_ring(bool has_word) {
  Board& board = lanes::board();
  const u32 fences = platform::load_relaxed(&board.fences);
  if (!has_word && fences == platform::load_relaxed(&board.fences_kept)) return;
  proxy::quiet();
  platform::store_relaxed(&board.fences_kept, fences);
}

// Returns whether it has rung. Calls on one word keep their order, as on the other paths. Else a lane that is busy is
// not waited for, since the proxy takes many calls at once.
KSHMEM_APART bool ring(Cue cue, u64 operand, Completion completion) {
  const bool has_word = cue.word_tag() != 0;
  if (has_word) await_rounds(cue.word_tag());
  u64 round = 0;
  const u32 index = find(cue, round);
  if (index == kLearntLanes) {
    wish_for(cue);
    return false;
  }
  Lane& lane = lanes::board().lanes[index];
  const u32 flags = platform::load_relaxed(&lane.flags);
  if ((round & Lane::kClosed) != 0 || !lanes::is_done(index, flags, round)) return false;
  if (platform::atomic_compare_swap(&lane.arrivals, round, round + 1) != round) return false;
  lanes::count(kTriggered, cue.bytes());
  platform::store_relaxed((flags & Lane::kOnGpu) != 0 ? &lane.operand : &lanes::bells(index).operand, operand);
  follow_ring(has_word);
  const u64 doorbell = platform::load_relaxed(&lane.doorbell);
  platform::fence_system();  // the data and the operand come before the engine reads them
  lanes::ring(index, flags, doorbell, round + 1);
  if (completion == Completion::blocking)
    wait(lanes::needs_host(flags), [=] { return lanes::is_done(index, flags, round + 1); });
  return true;
}

// The runtime's own words are left out.
KSHMEM_DEVICE bool offer(Command command, int pe, u64 far, u64 near, u64 bytes, u64 signal, u64 operand,
                         Completion completion) {
  return far >= sizeof(Control) && Cue::can_hold(pe, far, near, bytes, signal) &&
         ring(Cue::make(command, pe, far, near, bytes, signal), operand, completion);
}

// These return whether the call has been dealt with. A bad one matches no lane, and fails on its way to the proxy.
// A word is waited for, since a fetch that follows it looks for no lane.
KSHMEM_DEVICE bool word(Command command, const void* word, u64 operand, int pe) {
  return platform::state().triggered && !command.fetches() &&
         offer(command, pe, offset_in(kGpuHeap, word), 0, command.size(), 0, operand, Completion::blocking);
}

// The caller synchronizes the group before. The signal's word is null if there is none.
template <class Group>
KSHMEM_DEVICE bool transfer(Direction direction, const void* to, const void* from, u64 bytes, Signal signal, int pe,
                            Completion completion) {
  if (is_near(pe) || !platform::state().triggered) return false;
  const bool put = direction == Direction::put;
  const Command command{Command::of(put ? Request::put_symmetric : Request::get_symmetric).bits |
                        Command::word(signal.op, 0).bits};
  return Group::any(Group::rank() == 0 &&
                    offer(command, pe, offset_in(kGpuHeap, put ? to : from), offset_in(kGpuHeap, put ? from : to),
                          bytes, signal.word != nullptr ? offset_in(kGpuHeap, signal.word) : 0, signal.value,
                          completion));
}

}  // namespace triggered
}  // namespace device
}  // namespace kshmem
