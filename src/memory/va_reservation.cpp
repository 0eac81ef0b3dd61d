#include "va_reservation.hpp"

#include <bit>
#include <fstream>

#include "src/support/limits.hpp"
#include "src/support/pages.hpp"

namespace kshmem {
namespace {

// A PE whose memory cannot be shared still takes part, with a descriptor that nobody can attach.
std::vector<Descriptor> exchange(const Node& node, const Descriptor& file) {
  return node.exchange(file ? file.get() : Descriptor(memfd_create("kshmem", MFD_CLOEXEC)).get());
}

std::optional<u64> address_space_left() {
  const auto limit = soft_limit(RLIMIT_AS);
  if (!limit) return std::nullopt;
  u64 pages = 0;
  std::ifstream("/proc/self/statm") >> pages;
  return *limit - std::min<u64>(*limit, pages * page_size());
}

}  // namespace

VaReservation::VaReservation(Segment& segment, Backing& backing, const Node& node, u64 bytes, bool share,
                             const Veto& veto)
    : segment_(segment), backing_(backing), node_(node), share_(share) {
  const std::vector<int>& pes = node.pes();
  const int my_slot = share ? static_cast<int>(std::ranges::find(pes, node.my_pe()) - pes.begin()) : 0;
  Descriptor file;
  std::string problem = attempt([&] {
    reserve(bytes, share ? pes.size() : 1);
    segment.slots.assign(static_cast<std::size_t>(node.n_pes()), -1);
    segment.slots[node.my_pe()] = my_slot;
    segment.base = segment.of(node.my_pe());
  });
  if (problem.empty()) problem = create(0, bytes, nullptr, file);
  problem = node.bootstrap().first_problem(problem);
  if (!problem.empty()) {
    close();
    throw Error(problem);
  }
  if (share) probe_peers(bytes, file, veto);

  int first = node.my_pe(), end = first + 1;
  while (first > 0 && segment.mapped(first - 1)) --first;
  while (end < node.n_pes() && segment.mapped(end)) ++end;
  segment.first_mapped = first;
  segment.mapped_count = end - first;
  segment.size = bytes;
  chunks_.push_back({0, bytes});
}

// Under a limit, a heap takes a third of the address space that is left, since the program and the other heap need
// some.
void VaReservation::reserve(u64 bytes, u64 slots) {
  const u64 most = std::max(backing_.capacity(), bytes);
  const bool grows = most > bytes;
  alignment_ = grows ? kMaxAlignment : kGranule;
  segment_.reserved = round_up(most, alignment_);
  if (const auto left = address_space_left(); left && grows && *left / 3 / (slots + 1) < segment_.reserved) {
    const u64 share = std::max(*left / 3 / slots, bytes);
    limited_ = true;
    alignment_ = std::clamp(std::bit_floor(share / 8), kGranule, kMaxAlignment);
    segment_.reserved = round_up(std::min(share, most), alignment_);
  }
  if (segment_.reserved > (~u64{0} - alignment_) / slots) throw Error("no address space holds so much");
  range_.bytes = segment_.reserved * slots + alignment_;
  range_.at = backing_.reserve(range_.bytes);
  segment_.first_slot = range_.at + (round_up(address_bits(range_.at), alignment_) - address_bits(range_.at));
}

u64 VaReservation::common_alignment() {
  if (common_alignment_ != 0) return common_alignment_;
  u64 least = alignment_;
  for (const std::string& theirs : node_.bootstrap().allgather(text(alignment_)))
    least = std::min<u64>(least, std::stoull(theirs));
  return common_alignment_ = least;
}

VaReservation::~VaReservation() { close(); }

void VaReservation::close() noexcept {
  segment_.size = 0;
  segment_.slots.clear();
  if (backing_.release_detaches()) pieces_.clear();
  detach_after(0);
  if (range_.at != nullptr) backing_.release(range_.at, range_.bytes);
}

std::string VaReservation::create(u64 offset, u64 bytes, void* memory, Descriptor& file) {
  return attempt([&] {
    const u64 addresses = segment_.reserved - offset;
    const u64 free = std::min(memory != nullptr ? bytes : backing_.available(), addresses);
    if (bytes > free) {
      const auto [needed, had] = distinct_size_texts(bytes, free);
      throw Error(needed, " more is needed and ", had, " is free",
                  limited_ && free == addresses
                      ? " of the addresses that the heap took under ulimit -v; raise that, or set SHMEM_SYMMETRIC_SIZE"
                      : "");
    }
    file = memory != nullptr ? backing_.adopt(segment_.base + offset, bytes, memory)
                             : backing_.create(segment_.base + offset, bytes);
    pieces_.push_back({segment_.base + offset, bytes});
  });
}

void VaReservation::attach(std::size_t slot, u64 offset, u64 bytes, int fd) {
  char* at = segment_.first_slot + slot * segment_.reserved + offset;
  backing_.attach(at, bytes, fd);
  pieces_.push_back({at, bytes});
}

// Two PEs count as mapped only if it works both ways, so that both ends choose the same path.
void VaReservation::probe_peers(u64 bytes, const Descriptor& file, const Veto& veto) {
  const std::vector<int>& pes = node_.pes();
  const std::vector<Descriptor> files = exchange(node_, file);
  std::string worked(pes.size(), 'n');
  for (std::size_t slot = 0; slot < pes.size(); ++slot) {
    if (pes[slot] == node_.my_pe()) continue;
    std::string problem = veto ? veto(pes[slot]) : "";
    if (problem.empty())
      problem = file ? attempt([&] { attach(slot, 0, bytes, files[slot].get()); }) : "this memory cannot be shared";
    if (problem.empty()) {
      worked[slot] = 'y';
    } else {
      rejections_[pes[slot]] = problem;
    }
  }
  const std::vector<std::string> all = node_.bootstrap().allgather(worked);
  for (std::size_t slot = 0; slot < pes.size(); ++slot) {
    if (worked[slot] != 'y') continue;
    if (all[pes[slot]][segment_.slots[node_.my_pe()]] == 'y') {
      segment_.slots[pes[slot]] = static_cast<int>(slot);
    } else {
      rejections_[pes[slot]] = "it cannot map this PE's memory";
    }
  }
}

std::string VaReservation::fill(u64 offset, u64 bytes, void* memory) {
  const u64 size = segment_.size;
  const std::size_t before = pieces_.size();
  Descriptor file;
  std::string problem = node_.bootstrap().first_problem(create(offset, bytes, memory, file));
  if (problem.empty()) {
    const auto files = share_ ? exchange(node_, file) : std::vector<Descriptor>{};
    problem = attempt([&] {
      for (std::size_t slot = 0; slot < files.size(); ++slot) {
        if (files[slot] && segment_.mapped(node_.pes()[slot])) attach(slot, offset, bytes, files[slot].get());
      }
    });
    // Before agreeing: a PE that has agreed may use the new memory at once.
    segment_.size = std::max(size, offset + bytes);
    problem = node_.bootstrap().first_problem(problem);
  }
  if (!problem.empty()) {
    segment_.size = size;
    detach_after(before);
  } else if (memory == nullptr) {
    chunks_.push_back({offset, bytes});
  }
  return problem;
}

void VaReservation::vacate(u64 offset) noexcept {
  std::erase_if(pieces_, [&](const Piece& piece) {
    if (static_cast<u64>(piece.at - segment_.first_slot) % segment_.reserved != offset) return false;
    backing_.detach(piece.at, piece.bytes);
    return true;
  });
}

void VaReservation::detach_after(std::size_t count) noexcept {
  for (; pieces_.size() > count; pieces_.pop_back()) backing_.detach(pieces_.back().at, pieces_.back().bytes);
}

std::string VaReservation::rejection(int pe) const {
  if (const auto found = rejections_.find(pe); found != rejections_.end()) return found->second;
  return std::ranges::binary_search(node_.pes(), pe) ? "mapping was not asked for" : "it is on another node";
}

}  // namespace kshmem
