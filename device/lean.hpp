// Holds the library's out-of-line functions to 32 registers under CUDA's -rdc.
//
// There a kernel takes as many registers as anything that it calls. Programs from NVSHMEM count on 32, at which two
// blocks of 1024 threads fit a multiprocessor. A function cannot be given a limit, but it is held to the lowest among
// the kernels of its file that call it. So a limiter, a kernel that is never launched, calls each of them.
#pragma once

#include "dispatch.hpp"

#ifdef KSHMEM_LEAN
namespace kshmem {
namespace device {

using FileDispatch = Dispatch<Thread, (KSHMEM_PATHS), DefaultChannel>;

// The loads in flight that fit.
constexpr u32 kLeanDepth = 4;

template <class Group>
KSHMEM_APART void copy_leanly(char* to, const char* from, u64 bytes) {
  copy<Group, kLeanDepth>(to, from, bytes);
}

// That one saves some 50 bytes of registers for each thread, which is more than a brief copy moves. This saves none.
// Inlined, it would take kernels past the limit.
template <class Group>
KSHMEM_APART void copy_few_vectors(char* to, const char* from, u32 bytes) {
  copy_as<Group, Vector>(to, from, bytes);
}

// Each group has a limiter of its own, so that a file compiles only those that it uses.
template <class Group>
struct LeanTransfers {
  KSHMEM_DEVICE static void make(char* pointer, u64 bytes, int number) {
    char* other = pointer + number;
    copy_leanly<Group>(pointer, other, bytes);
    copy_few_vectors<Group>(other, pointer, static_cast<u32>(number));
    if (FileDispatch::kHasTma) tma::try_copy(Group{}, other, pointer, bytes, number > 0);
    transfer_remotely<Group, FileDispatch::kHasGda>(pointer, Command{static_cast<u32>(number + 1)}, Route{~bytes},
                                                    other, bytes, number);
  }
};

template <class Group>
KSHMEM_APART void move_strided_apart(const char* call, u32 channel, Direction direction, char* to, const char* from,
                                     Strides strides, int pe) {
  move_strided(DispatchWithoutTma<Group, (KSHMEM_PATHS), AnyChannel>{call, {channel}}, direction, to, from, strides,
               pe);
}

template <class Group>
struct LeanStrides {
  KSHMEM_DEVICE static void make(char* pointer, u64 bytes, int number) {
    move_strided_apart<Group>(pointer, static_cast<u32>(number), static_cast<Direction>(bytes % 2), pointer + number,
                              pointer + bytes, {bytes, bytes + 1, bytes + 2, bytes + 3}, number + 1);
  }
};

constexpr int kStridesLimiters = 3, kBarrierLimiter = 7;
KSHMEM_SHARED constexpr int limiter_of(Thread /*group*/) { return 1; }
KSHMEM_SHARED constexpr int limiter_of(Warp /*group*/) { return 2; }
KSHMEM_SHARED constexpr int limiter_of(Block /*group*/) { return 3; }

}  // namespace device
}  // namespace kshmem

template <>
struct kshmem_lean_calls<0> {
  KSHMEM_DEVICE static void make(char* pointer, kshmem::u64 bytes, int number) {
    using namespace kshmem::device;
    check_slowly(pointer, pointer + number, bytes);
    const kshmem::Command command{static_cast<kshmem::u32>(bytes)};
    const kshmem::u64 answer = proxy::take_answer(command.bits, static_cast<kshmem::u32>(number));
    signal_slowly<FileDispatch::kHasProxy, FileDispatch::kHasGda>(pointer, command, pointer + number, answer, number,
                                                                  number > 0);
    proxy::fence(command.bits);
    proxy::flush(command.bits, number);
    gda::complete(command.bits, number);
    report_stall(pointer, static_cast<kshmem::u32>(number), bytes, bytes + 1, bytes + 2,
                 static_cast<kshmem::u32>(bytes));
    if (triggered::try_to_fire({bytes, bytes + 1, kshmem::address_bits(pointer)}, answer, bytes, command))
      triggered::quiet();
  }
};
template <>
struct kshmem_lean_calls<1> : kshmem::device::LeanTransfers<kshmem::Thread> {};
template <>
struct kshmem_lean_calls<2> : kshmem::device::LeanTransfers<kshmem::device::Warp> {};
template <>
struct kshmem_lean_calls<3> : kshmem::device::LeanTransfers<kshmem::device::Block> {};
template <>
struct kshmem_lean_calls<4> : kshmem::device::LeanStrides<kshmem::Thread> {};
template <>
struct kshmem_lean_calls<5> : kshmem::device::LeanStrides<kshmem::device::Warp> {};
template <>
struct kshmem_lean_calls<6> : kshmem::device::LeanStrides<kshmem::device::Block> {};

namespace kshmem {
namespace device {

template <class Group>
KSHMEM_DEVICE void copy_directly(char* to, const char* from, u64 bytes) {
  (void)&kshmem_limiter<limiter_of(Group{})>;
  // A call would cost a thread's single number several times as much as the copy.
  if (limiter_of(Group{}) == limiter_of(Thread{}) && bytes >= 4 &&
      is_word(address_bits(to) | address_bits(from), bytes))
    return bytes == 8 ? copy_one<u64>(to, from) : copy_one<u32>(to, from);
  if (is_brief<Group>(to, from, bytes)) return copy_few_vectors<Group>(to, from, static_cast<u32>(bytes));
  copy_leanly<Group>(to, from, bytes);
}

template <class Group>
KSHMEM_DEVICE void move_strided_leanly(const char* call, u32 channel, Direction direction, char* to, const char* from,
                                       Strides strides, int pe) {
  (void)&kshmem_limiter<kStridesLimiters + limiter_of(Group{})>;
  move_strided_apart<Group>(call, channel, direction, to, from, strides, pe);
}

// Nothing calls it: naming the limiter is enough.
KSHMEM_DEVICE void limit_words() { (void)&kshmem_limiter<0>; }

// A template, so that only a file with a collective compiles it.
template <int Limiter = kBarrierLimiter>
KSHMEM_DEVICE void limit_barriers() {
  (void)&kshmem_limiter<Limiter>;
}

}  // namespace device
}  // namespace kshmem
#endif
