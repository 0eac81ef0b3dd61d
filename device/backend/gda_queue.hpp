// One queue pair as kernels use it: they reserve slots, write requests, ring the doorbell and poll for completions.
#pragma once

#include "../group.hpp"

namespace kshmem {
namespace device {
namespace gda {

// A doorbell is left to the next request if there is one, but not past a multiple of this.
constexpr u32 kMostUnrung = 64;
// A producer that finds the queue full waits for this much more room, so that the next ones need not look.
constexpr u32 kSlack = 128;
static_assert(2 * 64 + kSlack + 2 * kMostUnrung <= kGdaDepth, "it may only wait for requests that have been rung");

KSHMEM_DEVICE GdaQueue& queue(u32 number) { return platform::state().gda.queues[number]; }
KSHMEM_DEVICE GdaCursors& cursors(u32 number) { return platform::state().gda.cursors[number]; }

// The NIC needs nothing of the host, so unlike other waits this does not serve the inbox.
template <class Done>
KSHMEM_DEVICE void poll(Done done) {
  KSHMEM_NO_UNROLL
  while (!done()) platform::relax();
  platform::resume();
}

// Waits until the requests before `end` are complete. The acquires pair with the NIC's write of the entry. One
// that has failed never is: the host finds it, and ends the job.
KSHMEM_DEVICE void await_inline(u32 number, u32 end) {
  poll([=] {
    u32 completed = platform::load_acquire(&cursors(number).completed);
    if (reached(completed, end)) return true;
    // An owner bit tells only two laps apart. The producers before `end` wait for room, and so move the cursor on.
    if (end - completed > kGdaDepth) {
      platform::sleep(smaller(end - completed, 8192U));
      return false;
    }
    const u64 status = platform::load_acquire(&queue(number).completions[(end - 1) % kGdaDepth].status);
    if (!wqe::Entry::succeeded(status, (end - 1) / kGdaDepth)) return false;
    KSHMEM_NO_UNROLL
    while (!reached(completed, end))
      completed = platform::atomic_compare_swap(&cursors(number).completed, completed, end);
    return true;
  });
}
KSHMEM_APART void await(u32 number, u32 end) { await_inline(number, end); }

KSHMEM_DEVICE GdaCursors look_at(u32 number) {
  const Vector both = platform::load_relaxed(reinterpret_cast<const Vector*>(&cursors(number)));
  return {static_cast<u32>(both.low), static_cast<u32>(both.low >> 32), static_cast<u32>(both.high),
          static_cast<u32>(both.high >> 32)};
}

// Waits for what any thread has posted so far.
KSHMEM_DEVICE void await_all(u32 number) {
  const GdaCursors seen = look_at(number);
  if (seen.awaits(seen.reserved)) await(number, seen.reserved);
}

// The first busy queue from `number` on, or else the last before `end`. Most are idle, and one round trip to memory
// passes over several.
KSHMEM_DEVICE u32 skip_idle(u32 number, u32 end) {
  constexpr u32 kAtOnce = 8;
  KSHMEM_NO_UNROLL
  for (; number + 1 < end; number += kAtOnce) {
    u32 busy = 0;
    KSHMEM_UNROLL
    for (u32 i = 0; i < kAtOnce; ++i) {
      const u64 both = platform::load_relaxed(reinterpret_cast<const u64*>(&cursors(smaller(number + i, end - 1))));
      busy |= static_cast<u32>(both) != both >> 32 ? 1U << i : 0;
    }
    if (busy != 0) return number + platform::lowest_lane(busy);
  }
  return end - 1;
}

// One slot for each of the lanes, which all name this queue. A full queue makes them wait here.
KSHMEM_DEVICE u32 reserve(Lanes lanes, u32 number) {
  u32 first = 0;
  if (lanes.rank() == 0) {
    // It is in flight during the atomic, which acquires.
    const u32 completed = platform::load_relaxed(&cursors(number).completed);
    first = platform::atomic_add<true>(&cursors(number).reserved, lanes.size());
    if (first + lanes.size() - completed > kGdaDepth) await(number, first + lanes.size() + kSlack - kGdaDepth);
  }
  lanes.sync();
  return lanes.from_leader(first) + lanes.rank();
}

// For the thread whose turn it is, after the fence behind its requests. The last to ring has fenced its doorbell before
// it let go, so these stores cannot pass that.
KSHMEM_DEVICE void ring(u32 number, u32 end, u64* doorbell, u64 header) {
  platform::store_relaxed(&queue(number).send_record, wqe::record(end));
  platform::release_device();  // the record comes before the doorbell
  platform::store_relaxed(doorbell, header);
  platform::store_relaxed(platform::state().gda.used, u64{1});
  platform::release_device();  // and the doorbell before the next thread's
}

// Hands over the requests from `first` to `end`, after those that were reserved before them.
KSHMEM_DEVICE void publish_in_turn(u32 number, u32 first, u32 end, u64 header, bool has_atomic) {
  u64* const doorbell = queue(number).link.doorbell;
  GdaCursors seen = look_at(number);  // it is in flight during the fence
  platform::release_device();  // the requests and their data come before the record, which the NIC may read at any time
  poll([&] { return seen.published == first || (seen = look_at(number)).published == first; });
  if (has_atomic) platform::store_relaxed(&cursors(number).atomics, end);
  if (seen.reserved == end || first / kMostUnrung != end / kMostUnrung) ring(number, end, doorbell, header);
  platform::store_relaxed(&cursors(number).published, end);
}

// Once each of the lanes has written its request. The last rings for all.
KSHMEM_DEVICE void publish(Lanes lanes, u32 number, u32 index, u64 header, bool is_unawaited_atomic) {
  const bool has_atomic = lanes.first(is_unawaited_atomic) != lanes.size();
  lanes.sync();
  if (lanes.rank() + 1 == lanes.size()) publish_in_turn(number, index - lanes.rank(), index + 1, header, has_atomic);
  lanes.sync();
}

// The thread that used it a lap earlier may not have read it yet. The acquire pairs with the fence in give_back().
KSHMEM_DEVICE GdaResult& take_result(u32 number, u32 index) {
  GdaResult& result = queue(number).results[index % kGdaDepth];
  poll([&] { return platform::load_acquire(&result.taken) == 0; });
  platform::store_relaxed(&result.taken, 1U);
  return result;
}

KSHMEM_DEVICE void give_back(GdaResult& result) {
  platform::fence_device();
  platform::store_relaxed(&result.taken, 0U);
}

}  // namespace gda
}  // namespace device
}  // namespace kshmem
