// One address range with a slot for each PE of the node, into which a symmetric space is mapped as it grows.
#pragma once

#include <algorithm>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "backing.hpp"
#include "segment.hpp"
#include "src/bootstrap/node.hpp"

namespace kshmem {

// Spaces grow by multiples of this, which suits every GPU's mapping granule.
constexpr u64 kGranule = u64{2} << 20;
// A heap's slots begin at multiples of this, so that an aligned offset is an aligned address on every PE. They keep to
// less where `ulimit -v` leaves little room.
constexpr u64 kMaxAlignment = u64{1} << 30;

class VaReservation {
 public:
  // Says why a PE's memory is not to be mapped, or nothing.
  using Veto = std::function<std::string(int pe)>;

  // Collective. Maps the first `bytes` and finds out by trial which peers can be mapped, if `share`. Throws on every PE
  // or on none. It keeps `segment` up to date.
  VaReservation(Segment& segment, Backing& backing, const Node& node, u64 bytes, bool share, const Veto& veto = {});
  VaReservation(const VaReservation&) = delete;
  VaReservation& operator=(const VaReservation&) = delete;
  ~VaReservation();

  // Collective. Returns why some PE could not, and then changes nothing.
  std::string grow(u64 bytes) { return fill(segment_.size, bytes, nullptr); }
  // The same at the end or in a hole, with new memory or with the program's.
  std::string fill(u64 offset, u64 bytes, void* memory);
  // Makes a hole of what one fill has mapped.
  void vacate(u64 offset) noexcept;

  // What it has grown by, in order, and without the program's own memory.
  using Chunk = kshmem::Chunk;
  const std::vector<Chunk>& chunks() const { return chunks_; }

  // What this PE could still grow by.
  u64 room() const { return std::min(backing_.available(), segment_.reserved - segment_.size); }
  // That of the slots of every PE. The first call is collective.
  u64 common_alignment();

  bool maps(int pe) const { return segment_.mapped(pe); }
  // Why a PE is not mapped.
  std::string rejection(int pe) const;

 private:
  struct Piece {
    char* at;
    u64 bytes;
  };

  void reserve(u64 bytes, u64 slots);
  std::string create(u64 offset, u64 bytes, void* memory, Descriptor& file);
  void attach(std::size_t slot, u64 offset, u64 bytes, int fd);
  void probe_peers(u64 bytes, const Descriptor& file, const Veto& veto);
  void detach_after(std::size_t count) noexcept;
  void close() noexcept;

  Segment& segment_;
  Backing& backing_;
  const Node& node_;
  bool share_;
  Piece range_{};
  u64 alignment_ = 0, common_alignment_ = 0;
  bool limited_ = false;  // by ulimit -v
  std::vector<Piece> pieces_;
  std::vector<Chunk> chunks_;
  std::map<int, std::string> rejections_;
};

}  // namespace kshmem
