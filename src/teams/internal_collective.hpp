// The host's collective calls that move no data of the program's, and the signature on which their members must agree.
#pragma once

#include "device/abi/operation.hpp"

namespace kshmem {

// Each names what it keeps as the amount and as the root.
enum class InternalCollective : u8 {
  none,
  allocate,  // the bytes; from the high bits down, the alignment (0 with a hint), whether they are zeroed, and the
             // space
  free,      // the Address
  resize,    // the bytes; the low bits of the Address
  adopt,
  disown,  // the bytes
  make_team,
  destroy_team,
  open_calls,
  close_calls,
  inner_finalize,
  finalize,
};

inline CollSignature signature_of(InternalCollective internal, u64 amount = 0, u64 root = 0) {
  return CollSignature::of(Pattern::barrier, {}, amount, static_cast<int>(root), static_cast<u8>(internal));
}

// An active set as one number, which is the same on its members.
struct SetCode {
  u64 bits;

  static SetCode of(int start, int log_stride, int size) {
    return {static_cast<u64>(start) << 35 | static_cast<u64>(size) << 6 | static_cast<u64>(log_stride)};
  }
  int start() const { return static_cast<int>(bits >> 35); }
  int size() const { return static_cast<int>(bits >> 6 & ((1U << 29) - 1)); }
  int stride() const { return 1 << (bits & 31); }
};

}  // namespace kshmem
