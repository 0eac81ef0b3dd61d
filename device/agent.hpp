// The agent of a device call. Typed calls and collective algorithms are written against an agent, and so run in
// kernels and on the host alike. All of a group call the methods that say so; the rest are for single threads.
#pragma once

#include "calls/regions.hpp"
#include "collectives/choose.hpp"
#include "dispatch.hpp"
#include "lean.hpp"
#include "plan.hpp"

namespace kshmem {
namespace device {

KSHMEM_DEVICE volatile Region& region_of_block() {
  __shared__ Region region;
  return region;
}

template <class G, u32 Paths = (KSHMEM_PATHS), class Channel = DefaultChannel>
struct Agent : Dispatch<G, Paths, Channel> {
  using Group = G;
  using Dispatch<G, Paths, Channel>::Dispatch;
  using Dispatch<G, Paths, Channel>::call;
  using Dispatch<G, Paths, Channel>::amo;
  // Collectives would use up the trigger slots, and count on a direct copy being over when it returns. They have no
  // registers to spare for a second way to write a word.
  using InCollective = Agent<G, (Paths & ~(KSHMEM_PATH_TRIGGERED | KSHMEM_PATH_TMA)) | kWithoutGdaWords>;
  static constexpr bool kOnHost = false;

  KSHMEM_DEVICE Agent<Thread, Paths, Channel> alone() const { return {call, *this}; }
  // A job may have fewer channels than a handle names, and then the default context's stands in.
  KSHMEM_DEVICE Agent<G, Paths, AnyChannel> on_channel(u32 channel) const {
    return {call, {channel < platform::state().rings ? channel : 0}};
  }
  [[noreturn]] KSHMEM_DEVICE void fail(Fault fault, u64 first, u64 second) const {
    device::fail(call, fault, first, second);
  }

  KSHMEM_DEVICE Team world() const {
    const State& state = platform::state();
    if (state.n_pes == 0) fail(Fault::no_gpu_heap, 0, 0);
    return {0, 1, state.n_pes, state.my_pe, state.node_size, state.scratch_bytes, nullptr};
  }
  // Its size is 0 if the slot holds none.
  KSHMEM_DEVICE Team team(u64 slot) const {
    if (slot == kWorldSlot) return world();
    if (slot < kLargeSlots) require_heap(call);
    return slot < platform::state().team_slots ? platform::state().teams[slot] : Team{};
  }

  KSHMEM_DEVICE static volatile Region& region() { return region_of_block(); }
  // It differs from what another block may have left in the same shared memory.
  KSHMEM_DEVICE static u64 region_key() {
    return stir(~(u64{blockIdx.z} << 48 | u64{blockIdx.y} << 32 | blockIdx.x) * 0x9e3779b97f4a7c15ULL);
  }

  KSHMEM_DEVICE static void lend(void* shared, u64 bytes) { tma::lend(shared, bytes); }
  KSHMEM_DEVICE static void take_back() { tma::take_back(); }

  // For the group.
  // Between two places that the caller can address. The group has been synchronized.
  KSHMEM_DEVICE static void copy(char* to, const char* from, u64 bytes) {
    copy_directly<G>(to, from, bytes);
    G::sync();
  }
  template <Pattern P, class Op>
  KSHMEM_DEVICE void collective(PatternTag<P> tag, Op op, const Team& team, const Collective& c) const {
#ifdef KSHMEM_LEAN
    limit_barriers();
#endif
    require_heap(call);
    if (check_collective(*this, P, team, c))
      run_checked(tag, coll(team, c.slot), op, c, CollSignature::of(P, Op::reduction(), c.bytes, c.root));
  }
  KSHMEM_DEVICE u64 fire(u64 plan) const { return plans::fire(G{}, call, plan); }
  KSHMEM_DEVICE bool await_round(u64 plan, u64 round, Completion completion) const {
    return G::any(G::rank() == 0 && plans::await(call, plan, round, completion));
  }
  KSHMEM_DEVICE TeamContext<InCollective> coll(const Team& team, u32 slot) const {
    const State& state = platform::state();
    return {{call},
            team,
            TeamArea::of(state.team_areas, slot),
            TeamArea::scratch_of(state.team_areas, state.team_slots, slot, team)};
  }
  KSHMEM_DEVICE static const Hierarchy& hierarchy(u32 slot) { return platform::state().hierarchies[slot]; }

  // A thread has nowhere to keep an open request, so the result is stored at once.
  template <class T>
  KSHMEM_DEVICE void amo_into(T* result, Command command, const void* target, u64 operand, u64 expected, int pe) const {
    if (result == nullptr) fail(Fault::null_buffer, sizeof(T), 0);
    const u64 old = amo(command, target, operand, expected, pe);
    if (addressable(result)) {
      *result = from_bits<T>(old);
    } else {
      amo(Command::put_scalar(sizeof(T)), result, old, 0, platform::state().my_pe);
    }
  }
  // Makes this thread's own stores visible before whatever it issues next.
  KSHMEM_DEVICE static void release() { platform::fence_system(); }
  template <class Done, class Describe>
  KSHMEM_DEVICE void wait(Done done, Describe describe) const {
    device::wait(platform::state().proxied, done, call, describe);
  }
  // No lane in lock step can use its lock until all have theirs. So they must want different ones, and take them in an
  // order that all warps agree on.
  template <class Acquire>
  KSHMEM_DEVICE void locking(const long* lock, Acquire acquire) const {
    if (!platform::in_lock_step()) return acquire();
    const Lanes lanes;
    const u64 mine = symmetric_address(call, lock, sizeof(long));
    u32 turn = 0, same = 0;
    lanes.visit_all(mine, [&](u64 theirs, u32 /*rank*/) {
      turn += theirs < mine ? 1 : 0;
      same += theirs == mine ? 1 : 0;
    });
    if (same > 1) fail(Fault::lanes_share_lock, address_bits(lock), same);
    lanes.take_turns(turn, acquire);
  }
  KSHMEM_DEVICE static bool job_lacks_atomics() { return platform::state().lacks_atomics != nullptr; }
  KSHMEM_DEVICE static void idle() { device::idle(platform::state().proxied); }

  // Fails unless the range is symmetric.
  KSHMEM_DEVICE void check(const void* pointer, u64 bytes) const {
    if (!fits(offset_in(kGpuHeap, pointer), bytes, platform::state().spaces[kGpuHeap].known))
      check_slowly(call, pointer, bytes);
  }
  // Whether it is memory that only an NVSHMEM program may give as a collective's source.
  KSHMEM_DEVICE static bool is_private(const void* pointer) { return stands_in_for_symmetric(pointer); }
  KSHMEM_DEVICE static bool symmetric(const void* pointer) {
    KSHMEM_NO_UNROLL
    for (u32 space = 0; space < kSpaces; ++space) {
      if (lies_in(space, pointer))
        return offset_in(space, pointer) < platform::load_relaxed(&platform::state().pinned->space_bytes[space]);
    }
    return false;
  }
  // Whether the caller can load and store a symmetric object of its own PE.
  KSHMEM_DEVICE static bool addressable(const void* pointer) { return !on_host(pointer); }
  // Null if the peer's copy is not mapped.
  KSHMEM_DEVICE static void* pointer(const void* object, int pe) {
    if (!lies_in(kGpuHeap, object)) return nullptr;
    if (is_mapped_peer(pe)) return peer_pointer(object, pe);
    const long long distance = pe == platform::state().my_pe ? 0 : platform::state().route(pe);
    return distance == kByProxy ? nullptr : const_cast<char*>(static_cast<const char*>(object)) + distance;
  }
  KSHMEM_DEVICE static PeerArray peer_array(const Team& team, const void* object) {
    if (team.list != nullptr || !lies_in(kGpuHeap, object)) return {};
    if (!is_mapped_peer(team.start) || !is_mapped_peer(team.place(team.size - 1))) return {};
    return {peer_pointer(object, team.start), peer_distance(team.stride), team.size};
  }
};

}  // namespace device
}  // namespace kshmem

#ifdef KSHMEM_LEAN
// See lean.hpp.
template <>
struct kshmem_lean_calls<kshmem::device::kBarrierLimiter> {
  KSHMEM_DEVICE static void make(char* pointer, kshmem::u64 bytes, int number) {
    using namespace kshmem;
    disseminate(device::Agent<Thread>::InCollective{pointer}, *reinterpret_cast<Team*>(pointer + bytes),
                reinterpret_cast<TeamSignals*>(pointer + number), bytes);
  }
};
#endif
