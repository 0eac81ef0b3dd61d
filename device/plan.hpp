// Fires plans and waits for them. The steps to direct PEs are carried out by the group that fires, and the rest by the
// slot's backend.
#pragma once

#include "dispatch.hpp"

namespace kshmem {
namespace device {
namespace plans {

// What a call needs of its slot. A plan may be committed while the kernel runs, so none of it comes from a cache.
struct View {
  u32 index, flags, threshold;
  u64 gate, doorbell;
};

KSHMEM_DEVICE View view(const char* call, u64 handle) {
  require_heap(call);
  const u32 index = slot_of_plan(handle);
  const auto* halves = reinterpret_cast<const Vector*>(&slots::table().slots[index]);
  const Vector front = platform::load_relaxed(halves), back = platform::load_relaxed(halves + 1);
  if (front.low != handle || handle == 0)
    fail(call, Fault::bad_plan, handle, front.low == (handle | TriggerSlot::kFreed));
  return {index, static_cast<u32>(back.high), static_cast<u32>(back.high >> 32), front.high, back.low};
}

// The acquires pair with the fence in carry_out(), and with the host's release.
KSHMEM_DEVICE bool is_complete(u32 index, u32 flags, u64 round) {
  if ((flags & TriggerSlot::kHasBackend) != 0 && !slots::is_done(index, flags, round)) return false;
  return (flags & TriggerSlot::kHasCopies) == 0 ||
         platform::load_acquire(&slots::table().slots[index].copied) >= round ||
         platform::load_acquire(&slots::doorbells(index).passed) >= round;
}

// A long wait also looks whether the plan still exists.
KSHMEM_DEVICE void await_complete(const char* call, u64 handle, u32 flags, u64 round) {
  wait(
      slots::needs_host(flags), [=] { return is_complete(slot_of_plan(handle), flags, round); }, call,
      [=] {
        view(call, handle);
        return Stall::of(Stall::round, 0, handle, round);
      });
}

// With Completion::deferred it only looks.
KSHMEM_APART bool await(const char* call, u64 handle, u64 round, Completion completion) {
  const View plan = view(call, handle);
  if (round == kAllRounds) round = platform::load_relaxed(&slots::table().slots[plan.index].arrivals) / plan.threshold;
  if (completion == Completion::blocking) {
    await_complete(call, handle, plan.flags, round);
    return true;
  }
  if (is_complete(plan.index, plan.flags, round)) return true;
  idle(slots::needs_host(plan.flags));
  return false;
}

// Returns twice the round, and one more if the caller's group must carry out its steps.
KSHMEM_APART u64 arrive(const char* call, u64 handle) {
  const View plan = view(call, handle);
  platform::fence_system();  // the group's data comes before the last to arrive, and before the backend
  const u64 arrival = platform::atomic_add<true>(&slots::table().slots[plan.index].arrivals, u64{1});
  const u64 round = (plan.threshold == 1 ? arrival : arrival / plan.threshold) + 1;
  if (round * plan.threshold != arrival + 1) return 2 * round;
  await_complete(call, handle, plan.flags, round - 1);
  // The acquire pairs with the fence before the receiver's signal.
  const bool late = plan.gate != 0 && platform::load_acquire(reinterpret_cast<const u64*>(plan.gate)) < round;
  if (plan.threshold != 1) platform::fence_system();  // passes on the other groups' data
  if (late) {
    platform::store_relaxed(&slots::doorbells(plan.index).late, round);
    return 2 * round;
  }
  if ((plan.flags & TriggerSlot::kHasBackend) != 0) slots::fire(plan.index, plan.flags, plan.doorbell, round);
  return 2 * round + ((plan.flags & TriggerSlot::kHasCopies) != 0 ? 1 : 0);
}

KSHMEM_DEVICE char* pointer_at(const Address& address) {
  return reinterpret_cast<char*>(platform::load_relaxed(&address));
}

KSHMEM_DEVICE void apply_step(const Step& step, u64 round) {
  const Command command{platform::load_relaxed(&step.command.bits)};
  const bool counts = platform::load_relaxed(reinterpret_cast<const u32*>(&step.operand)) != 0;
  const u64 operand = platform::load_relaxed(&step.amount) + (counts ? round : 0);
  const u64 old = apply<true>(command.op(), command.size(), pointer_at(step.remote), operand, 0);
  if (command.fetches()) apply<false>(Atomic::store, command.size(), pointer_at(step.local), old, 0);
}

template <class Group>
KSHMEM_DEVICE void carry_out(u32 index, u64 round) {
  TriggerSlot& slot = slots::table().slots[index];
  const Step* steps = slots::table().steps[index - kLearntSlots];
  const u32 transfers = platform::load_relaxed(&slot.transfers), words = platform::load_relaxed(&slot.words);
  KSHMEM_NO_UNROLL
  for (const Step* step = steps; step < steps + transfers; ++step) {
    const bool get = Command{platform::load_relaxed(&step->command.bits)}.request() == Request::get;
    char *remote = pointer_at(step->remote), *local = pointer_at(step->local);
    copy_directly<Group>(get ? local : remote, get ? remote : local, platform::load_relaxed(&step->amount));
  }
  Group::sync();
  if (Group::rank() < words) platform::fence_system();  // pairs with the acquire of whoever waits for a signal
  KSHMEM_NO_UNROLL
  for (u32 word = Group::rank(); word < words; word += Group::size()) apply_step(steps[transfers + word], round);
  Group::sync();
  if (Group::rank() != 0) return;
  platform::fence_system();  // pairs with is_complete()
  platform::store_relaxed(&slot.copied, round);
}

KSHMEM_DEVICE u64 from_leader(Thread /*group*/, u64 value) { return value; }
KSHMEM_DEVICE u64 from_leader(Warp /*group*/, u64 value) {
  Warp::sync();
  return Warp::from_lane(value, 0);
}
// The sync at the start of the next call keeps the leader from writing it too soon.
KSHMEM_DEVICE u64 from_leader(Block /*group*/, u64 value) {
  __shared__ u64 told;
  if (Block::rank() == 0) told = value;
  Block::sync();
  return told;
}

template <class Group>
KSHMEM_DEVICE u64 fire(Group group, const char* call, u64 handle) {
  Group::sync();
  const u64 ticket = from_leader(group, Group::rank() == 0 ? arrive(call, handle) : 0);
  if (ticket % 2 != 0) carry_out<Group>(slot_of_plan(handle), ticket / 2);
  return ticket / 2;
}

// A lane's round waits for the one before, which may be its neighbour's. As a template, this brings no limiter into a
// file that fires nothing (see lean.hpp).
template <int = 0>
KSHMEM_DEVICE u64 fire(Thread thread, const char* call, u64 handle) {
  u64 round = 0;
  without_lock_step([&] { round = fire<Thread>(thread, call, handle); });
  return round;
}

}  // namespace plans
}  // namespace device
}  // namespace kshmem
