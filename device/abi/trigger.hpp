// A slot is where kernels meet armed work: they ring its doorbell once for each round, and a backend reports the round
// done. A slot has one round under way at a time. It belongs to a plan, or to an ordinary call that has been learnt.
#pragma once

#include "cell.hpp"

namespace kshmem {

constexpr u32 kLearntSlots = 16, kPlanSlots = 64, kTriggerSlots = kLearntSlots + kPlanSlots;
constexpr u32 kPlanSteps = 128;

// A plan's handle is a serial number over its slot.
KSHMEM_SHARED u32 slot_of_plan(u64 handle) { return kLearntSlots + static_cast<u32>(handle % kPlanSlots); }
constexpr u64 kAllRounds = ~u64{0};

// One operation of a round: a word, a put or a get.
struct Step {
  enum class Operand : u32 { fixed, plus_round, from_slot };
  Address remote, local;  // `local` takes what a word fetches. In a step that kernels carry out, both are pointers.
  u64 amount;             // bytes, or the operand
  int pe;
  Command command;
  Operand operand;

  KSHMEM_SHARED bool is_amo() const { return command.request() == Request::amo; }
  KSHMEM_SHARED bool is_get() const { return command.request() == Request::get; }
  KSHMEM_SHARED u64 value_in(u64 round) const { return operand == Operand::plus_round ? amount + round : amount; }
};

// All that is fixed about an ordinary call, as offsets into the GPU heap. A signal's offset is 0 if there is none.
struct OpKey {
  static constexpr u32 kOffsetBits = 40, kLengthBits = 27;
  u64 a, b, c;

  KSHMEM_SHARED static bool can_hold(int pe, u64 remote, u64 local, u64 bytes, u64 signal) {
    return ((remote | local | signal) >> kOffsetBits | bytes >> kLengthBits | static_cast<u32>(pe) >> 24 |
            signal % 8) == 0;
  }
  KSHMEM_SHARED static OpKey make(Command command, int pe, u64 remote, u64 local, u64 bytes, u64 signal) {
    return {remote << 24 | static_cast<u32>(pe), local << 24 | command.bits, signal << 24 | bytes};
  }
  KSHMEM_SHARED Command command() const { return {static_cast<u32>(b) & 0xffffff}; }
  KSHMEM_SHARED int pe() const { return static_cast<int>(a & 0xffffff); }
  KSHMEM_SHARED u64 remote() const { return a >> 24; }
  KSHMEM_SHARED u64 local() const { return b >> 24; }
  KSHMEM_SHARED u64 bytes() const { return c % (u64{1} << kLengthBits); }
  KSHMEM_SHARED u64 signal() const { return (c >> kLengthBits) * 8; }

  KSHMEM_SHARED u64 hash() const { return stir(stir(stir(a) + b) + c); }
  // Never 0.
  KSHMEM_SHARED static u8 tag(u64 hash) { return static_cast<u8>(hash >> 56 | 1); }
  // The same for all calls that write one word, as their target or their signal. 0 for a call that has neither.
  KSHMEM_SHARED u8 word_tag() const {
    return tag_of_word(command().request() == Request::amo ? remote() : signal(), pe());
  }
  KSHMEM_SHARED static u8 tag_of_word(u64 word, int pe) {
    return word != 0 ? tag(stir(word << 24 | static_cast<u32>(pe))) : 0;
  }
};

// The part in GPU memory.
struct alignas(128) TriggerSlot {
  static constexpr u64 kClosed = u64{1} << 63;  // in `arrivals` of a learnt slot
  static constexpr u64 kFreed = u64{1} << 63;   // in `handle`
  static constexpr u32 kHasBackend = 1, kOnGpu = 2, kHasCopies = 4;

  u64 handle;
  u64 gate;      // a pointer to the word, if whoever fires must look at it
  u64 doorbell;  // a pointer to a NIC's, if there is one
  u32 flags, threshold;
  u32 transfers, words;  // the steps that kernels carry out themselves, in this order
  OpKey key;
  u64 arrivals;
  u64 copied;  // the last round whose steps kernels have carried out
  // With kOnGpu, these stand in for their namesakes in pinned memory.
  u64 operand;
  alignas(128) u64 fired;
  alignas(128) u64 done;
};

// The part in pinned memory. All but the operand are numbers of rounds.
struct Doorbells {
  alignas(64) u64 fired;
  u64 operand;
  u64 late;  // it was fired before its gate had opened, and is left to the host
  alignas(64) u64 done;
  u64 passed;  // the host has seen a late round's gate open, and has carried out the kernels' steps
};

// A call that kernels have seen again, and would like to find armed. The hash tells whether it is whole.
struct ArmRequest {
  OpKey key;
  u64 hash;
};
constexpr u32 kArmRequests = 256, kSeenCalls = 4096;

struct TriggerTable {
  alignas(128) u8 tags[kLearntSlots];  // 0 for a slot that is not in use
  u8 word_tags[kLearntSlots];
  alignas(128) u32 seen[kSeenCalls];
  TriggerSlot slots[kTriggerSlots];
  Step steps[kPlanSlots][kPlanSteps];
};

}  // namespace kshmem
