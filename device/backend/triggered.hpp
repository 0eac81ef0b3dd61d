// The triggered path of ordinary calls: one that matches an armed slot rings its doorbell. Any other is left to the
// proxy. When it comes again, the host is asked to arm it.
#pragma once

#include "../abi/operation.hpp"
#include "proxy.hpp"
#include "trigger_slot.hpp"

namespace kshmem {
namespace device {
namespace triggered {

KSHMEM_DEVICE Vector load_tags(const u8* tags) { return platform::load_acquire(reinterpret_cast<const Vector*>(tags)); }
KSHMEM_DEVICE u8 tag_at(Vector all, u32 index) {
  return static_cast<u8>((index < 8 ? all.low : all.high) >> (index % 8 * 8));
}

// A bit for each slot with this word tag, or with 0 for each that is in use.
KSHMEM_DEVICE u32 slots_with(u8 word_tag) {
  const Vector all = load_tags(word_tag != 0 ? slots::table().word_tags : slots::table().tags);
  u32 found = 0;
  KSHMEM_NO_UNROLL
  for (u32 index = 0; index < kLearntSlots; ++index)
    found |= (word_tag != 0 ? tag_at(all, index) == word_tag : tag_at(all, index) != 0) ? 1U << index : 0;
  return found;
}

// Waits for the rounds that any thread has fired so far on those.
KSHMEM_DEVICE void await_rounds(u8 word_tag) {
  KSHMEM_NO_UNROLL
  for (u32 left = slots_with(word_tag); left != 0; left &= left - 1) {
    const TriggerSlot& slot = slots::table().slots[platform::lowest_lane(left)];
    const u64 round = platform::load_relaxed(&slot.arrivals) & ~TriggerSlot::kClosed;
    const u32 flags = platform::load_relaxed(&slot.flags);
    wait(slots::needs_host(flags), [=] { return slots::is_done(platform::lowest_lane(left), flags, round); });
  }
}

KSHMEM_APART void quiet() { await_rounds(0); }
KSHMEM_SLOW void await_word(u64 word, int pe) { await_rounds(OpKey::tag_of_word(word, pe)); }

KSHMEM_DEVICE void request_arming(OpKey key) {
  const u64 hash = key.hash();
  // Two places, so that two calls which share one and take turns are still seen again.
  u32* seen = slots::table().seen;
  const auto mark = static_cast<u32>(hash >> 32);
  const u32 first = platform::atomic_swap(&seen[hash % kSeenCalls], mark);
  if (platform::atomic_swap(&seen[hash / kSeenCalls % kSeenCalls], mark) != mark && first != mark) return;
  Pinned* pinned = platform::state().pinned;
  auto* halves = reinterpret_cast<Vector*>(&pinned->arm_requests[mark % kArmRequests]);
  platform::store_relaxed(halves, Vector{key.a, key.b});
  platform::store_relaxed(halves + 1, Vector{key.c, hash});
}

// The slot, or kLearntSlots. Its key was read after `round`, and the host changes both or neither.
KSHMEM_DEVICE u32 find(OpKey key, u64& round) {
  const Vector all = load_tags(slots::table().tags);
  const u8 tag = OpKey::tag(key.hash());
  u32 index = 0;
  KSHMEM_NO_UNROLL
  for (; index < kLearntSlots; ++index) {
    if (tag_at(all, index) != tag) continue;
    const TriggerSlot& slot = slots::table().slots[index];
    round = platform::load_acquire(&slot.arrivals);
    if (((platform::load_relaxed(&slot.key.a) ^ key.a) | (platform::load_relaxed(&slot.key.b) ^ key.b) |
         (platform::load_relaxed(&slot.key.c) ^ key.c)) == 0)
      break;
  }
  return index;
}

// Begins the next round of the call's slot. Returns that round's number times kLearntSlots plus the slot, or else 0. A
// slot that is busy is not waited for, since the proxy takes many calls at once.
KSHMEM_SLOW u64 claim(OpKey key, u64 operand) {
  u64 round = 0;
  const u32 index = find(key, round);
  if (index == kLearntSlots) {
    request_arming(key);
    return 0;
  }
  TriggerSlot& slot = slots::table().slots[index];
  const u32 flags = platform::load_relaxed(&slot.flags);
  if ((round & TriggerSlot::kClosed) != 0 || !slots::is_done(index, flags, round)) return 0;
  if (platform::atomic_compare_swap(&slot.arrivals, round, round + 1) != round) return 0;
  count(kTriggered, key.bytes());
  platform::store_relaxed((flags & TriggerSlot::kOnGpu) != 0 ? &slot.operand : &slots::doorbells(index).operand,
                          operand);
  return (round + 1) * kLearntSlots + index;
}

// `how` has the channel, whether it is awaited, and with kOrdered that the call has a word.
KSHMEM_SLOW void fire(u64 claimed, Command how) {
  proxy::follow(how.channel(), how.ordered());
  const u32 index = claimed % kLearntSlots;
  const TriggerSlot& slot = slots::table().slots[index];
  const u32 flags = platform::load_relaxed(&slot.flags);
  const u64 doorbell = platform::load_relaxed(&slot.doorbell);
  platform::fence_system();  // the data and the operand come before the backend reads them
  slots::fire(index, flags, doorbell, claimed / kLearntSlots);
  if (!how.awaited()) return;
  wait(slots::needs_host(flags), [=] { return slots::is_done(claimed % kLearntSlots, flags, claimed / kLearntSlots); });
}

// Returns whether it has fired. Calls on one word keep their order, as on the other paths. Without -rdc the steps are
// separate calls, so that no key holds registers during a wait.
KSHMEM_APART_IF_RDC bool try_to_fire(OpKey key, u64 word, u64 operand, Command how) {
  if (word != 0) await_word(word, key.pe());
  const u64 claimed = claim(key, operand);
  if (claimed != 0) fire(claimed, how);
  return claimed != 0;
}

// The runtime's own words are left out.
KSHMEM_DEVICE bool offer(Command command, u32 channel, int pe, u64 remote, u64 local, u64 bytes, u64 signal,
                         u64 operand, Completion completion) {
  if (remote < sizeof(Control) || !OpKey::can_hold(pe, remote, local, bytes, signal)) return false;
  const u64 word = command.request() == Request::amo ? remote : signal;
  const u32 flags = (completion == Completion::blocking ? Command::kAwaited : 0) | (word != 0 ? Command::kOrdered : 0);
  return try_to_fire(OpKey::make(command, pe, remote, local, bytes, signal), word, operand, Command{flags}.on(channel));
}

// These return whether the call has been dealt with. A bad one matches no slot, and fails on its way to the proxy.
// A word is waited for, since a fetch that follows it looks for no slot.
KSHMEM_DEVICE bool amo(Command command, u32 channel, const void* word, u64 operand, int pe) {
  return platform::state().triggered && !command.fetches() &&
         offer(command, channel, pe, offset_in(kGpuHeap, word), 0, command.size(), 0, operand, Completion::blocking);
}

// The caller synchronizes the group before. The signal's word is null if there is none.
template <class Group>
KSHMEM_DEVICE bool transfer(u32 channel, Direction direction, const void* to, const void* from, u64 bytes,
                            Signal signal, int pe, Completion completion) {
  if (!platform::state().triggered) return false;
  const bool put = direction == Direction::put;
  const Command command{Command::of(put ? Request::put : Request::get).bits | Command::amo(signal.op, 0).bits};
  return Group::any(Group::rank() == 0 &&
                    offer(command, channel, pe, offset_in(kGpuHeap, put ? to : from),
                          offset_in(kGpuHeap, put ? from : to), bytes,
                          signal.word != nullptr ? offset_in(kGpuHeap, signal.word) : 0, signal.value, completion));
}

}  // namespace triggered
}  // namespace device
}  // namespace kshmem
