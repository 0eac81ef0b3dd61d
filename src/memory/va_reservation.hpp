// One address range with a slot for each PE that may be mapped, into which a symmetric space is mapped as it grows.
// With a fixed backing there is no such range: each copy is mapped whole at the start, and the space grows into it.
#pragma once

#include <algorithm>
#include <span>

#include "backing.hpp"
#include "sharing.hpp"
#include "src/bootstrap/node.hpp"

namespace kshmem {

// Spaces grow by multiples of this, which suits every GPU's mapping granule.
constexpr u64 kGranule = u64{2} << 20;
// A heap's slots begin at multiples of this, so that an aligned offset is an aligned address on every PE. They keep to
// less where `ulimit -v` leaves little room.
constexpr u64 kMaxAlignment = u64{1} << 30;

class VaReservation {
 public:
  // Collective. Maps the first `bytes` and finds out by trial which peers can be mapped. With no PEs to share with, it
  // asks none. Throws on every PE or on none. It keeps `segment` up to date.
  VaReservation(Segment& segment, Backing& backing, const Node& node, u64 bytes, Sharing sharing);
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
  // The addresses of all copies.
  const std::vector<std::span<char>>& ranges() const { return ranges_; }

  // What this PE could still grow by.
  u64 room() const { return std::min(fixed_ != nullptr ? ~u64{0} : backing_.available(), addresses_left()); }
  // That of the slots of every PE. The first call is collective.
  u64 common_alignment();

  bool maps(int pe) const { return segment_.mapped(pe); }
  // Why a PE is not mapped.
  std::string rejection(int pe) const;
  // This PE's load/store domain: PEs that all map each other, in order. Each of them has the same.
  const std::vector<int>& domain() const { return domain_; }
  // Whether any two PEs of the job map each other without atomics.
  bool job_lacks_atomics() const { return job_lacks_atomics_; }

 private:
  // What the other PEs have handed out for one piece: descriptors by rank on the node, and handles by PE.
  struct Offers {
    std::vector<Descriptor> files;
    std::vector<std::string> handles;
  };

  u64 addresses_left() const { return segment_.reserved - segment_.size; }
  char* slot_of(int pe) const;
  void reserve(u64 bytes);
  void allocate_fixed(u64 bytes);
  std::string create(u64 offset, u64 bytes, void* memory, Descriptor& file);
  bool reaches_other_nodes() const { return sharing_.pes.size() > node_.pes().size(); }
  Offers exchange(const Descriptor& file, const std::string& handle) const;
  char* attach(int pe, u64 offset, u64 bytes, const Offers& offers);
  void probe_peers(u64 bytes, const Descriptor& file);
  void agree_on_peers(std::string& found);
  void detach_after(std::size_t count) noexcept;
  void close() noexcept;

  Segment& segment_;
  Backing& backing_;
  FixedBacking* fixed_;
  const Node& node_;
  Sharing sharing_;
  std::vector<std::span<char>> ranges_;  // this PE's own comes first
  char* first_slot_ = nullptr;
  u64 alignment_ = 0, common_alignment_ = 0;
  bool limited_ = false;  // by ulimit -v
  bool job_lacks_atomics_ = false;
  std::vector<std::span<char>> pieces_;
  std::vector<Chunk> chunks_;
  std::vector<int> domain_;
  std::map<int, std::string> rejections_;
};

}  // namespace kshmem
