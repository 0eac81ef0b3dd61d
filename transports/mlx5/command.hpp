// The firmware commands that DevX passes on. rdma-core installs no header for them, so the places of their fields are
// given here. Linux's include/linux/mlx5/mlx5_ifc.h has the same names.
#pragma once

#include <array>
#include <cstdint>
#include <span>

namespace kshmem::mlx5 {

// In bits, from the most significant one of the first byte.
struct Field {
  unsigned at, width;
};

enum class Opcode : std::uint16_t {
  create_cq = 0x400,
  create_qp = 0x500,
  rst2init_qp = 0x502,
  init2rtr_qp = 0x503,
  rtr2rts_qp = 0x504,
};

namespace header {
constexpr Field kOpcode{0, 16};
}

namespace reply {
constexpr Field kStatus{0, 8}, kSyndrome{0x20, 32}, kNumber{0x48, 24};
}

namespace cq {
constexpr unsigned kContext = 0x80;
constexpr Field kDbrUmemValid{kContext + 0x6, 1}, kIgnoreOverrun{kContext + 0xe, 1}, kDbrUmemId{kContext + 0x20, 32},
    kLogSize{kContext + 0x63, 5}, kUarPage{kContext + 0x68, 24}, kEventQueue{kContext + 0xa0, 32},
    kDbrAddress{kContext + 0x1c0, 64}, kUmemOffset{0x280, 64}, kUmemId{0x2c0, 32}, kUmemValid{0x2e0, 1};
}  // namespace cq

namespace qp {
constexpr unsigned kContext = 0xc0, kPath = kContext + 0xc0;
constexpr Field kNumber{0x48, 24}, kOptional{0x80, 32}, kUmemOffset{0x800, 64}, kUmemId{0x840, 32},
    kUmemValid{0x860, 1};
constexpr Field kPmState{kContext + 0x13, 2}, kPd{kContext + 0x28, 24}, kMtu{kContext + 0x40, 3},
    kLogMsgMax{kContext + 0x43, 5}, kLogSqSize{kContext + 0x51, 4}, kTsFormat{kContext + 0x58, 2},
    kUarPage{kContext + 0x68, 24}, kRemoteQpn{kContext + 0xa8, 24}, kLogSraMax{kContext + 0x388, 3},
    kRetryCount{kContext + 0x38d, 3}, kRnrRetry{kContext + 0x390, 3}, kCqnSnd{kContext + 0x3e8, 24},
    kLogRraMax{kContext + 0x488, 3}, kAtomicMode{kContext + 0x48c, 4}, kRre{kContext + 0x490, 1},
    kRwe{kContext + 0x491, 1}, kRae{kContext + 0x492, 1}, kMinRnrNak{kContext + 0x4a3, 5},
    kCqnRcv{kContext + 0x4e8, 24}, kDbrAddress{kContext + 0x500, 64}, kRqType{kContext + 0x565, 3},
    kDbrUmemValid{kContext + 0x683, 1}, kDbrUmemId{kContext + 0x720, 32};
constexpr Field kGrh{kPath + 0x28, 1}, kRlid{kPath + 0x30, 16}, kAckTimeout{kPath + 0x40, 5},
    kSrcAddrIndex{kPath + 0x48, 8}, kHopLimit{kPath + 0x58, 8}, kTclass{kPath + 0x64, 8}, kRgid{kPath + 0x80, 128},
    kDscp{kPath + 0x10a, 6}, kUdpSport{kPath + 0x110, 16}, kEthPrio{kPath + 0x121, 3}, kSl{kPath + 0x124, 4},
    kPort{kPath + 0x128, 8}, kRmac{kPath + 0x130, 48};

constexpr unsigned kMigrated = 3, kNoReceiveQueue = 3, kDefaultTimestamps = 1, kStandardAtomics = 1;
// In kOptional: the command sets the rights to read, to make atomics and to write.
constexpr unsigned kSetsRights = 1U << 1 | 1U << 2 | 1U << 3;
}  // namespace qp

template <std::size_t Bytes>
class Fields {
 public:
  Fields& set(Field field, std::uint64_t value) {
    for (unsigned bit = 0; bit < field.width; ++bit) {
      const unsigned at = field.at + field.width - 1 - bit;
      bytes_.at(at / 8) |= static_cast<std::uint8_t>((value >> bit & 1) << (7 - at % 8));
    }
    return *this;
  }
  Fields& set(Field field, std::span<const std::uint8_t> value) {
    for (unsigned byte = 0; byte < field.width / 8; ++byte) set({field.at + 8 * byte, 8}, value[byte]);
    return *this;
  }
  std::uint32_t get(Field field) const {
    std::uint32_t value = 0;
    for (unsigned at = field.at; at < field.at + field.width; ++at)
      value = value << 1 | (bytes_.at(at / 8) >> (7 - at % 8) & 1);
    return value;
  }

  std::uint8_t* data() { return bytes_.data(); }
  const std::uint8_t* data() const { return bytes_.data(); }
  static constexpr std::size_t size() { return Bytes; }

 private:
  alignas(8) std::array<std::uint8_t, Bytes> bytes_{};
};

// Those used here all have one size.
struct Command : Fields<0x110> {
  explicit Command(Opcode opcode) { set(header::kOpcode, static_cast<std::uint16_t>(opcode)); }
};
using Reply = Fields<0x10>;

}  // namespace kshmem::mlx5
