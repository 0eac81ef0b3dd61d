#include "va_reservation.hpp"

#include <bit>
#include <fstream>

#include "src/support/limits.hpp"
#include "src/support/pages.hpp"

namespace kshmem {
namespace {

std::optional<u64> address_space_left() {
  const auto limit = soft_limit(RLIMIT_AS);
  if (!limit) return std::nullopt;
  u64 pages = 0;
  std::ifstream("/proc/self/statm") >> pages;
  return *limit - std::min<u64>(*limit, pages * page_size());
}

std::size_t place_among(const std::vector<int>& pes, int pe) {
  return static_cast<std::size_t>(std::ranges::lower_bound(pes, pe) - pes.begin());
}

}  // namespace

VaReservation::VaReservation(Segment& segment, Backing& backing, const Node& node, u64 bytes, Sharing sharing)
    : segment_(segment),
      backing_(backing),
      fixed_(backing.fixed()),
      node_(node),
      sharing_(std::move(sharing)),
      domain_{node.my_pe()} {
  Descriptor file;
  std::string problem = attempt([&] {
    fixed_ != nullptr ? allocate_fixed(bytes) : reserve(bytes);
    segment.copies.assign(static_cast<std::size_t>(node.n_pes()), nullptr);
    segment.base = segment.copies[node.my_pe()] = fixed_ != nullptr ? ranges_.front().data() : slot_of(node.my_pe());
  });
  if (problem.empty()) problem = create(0, bytes, nullptr, file);
  problem = node.bootstrap().first_problem(problem);
  if (!problem.empty()) {
    close();
    throw Error(problem);
  }
  if (!sharing_.pes.empty()) probe_peers(bytes, file);

  // Collectives take shortcuts within the run, so all of its PEs must find the same.
  const auto in_run = [&](int pe) { return fixed_ == nullptr && std::ranges::binary_search(domain_, pe); };
  int first = node.my_pe(), end = first + 1;
  while (in_run(first - 1)) --first;
  while (in_run(end)) ++end;
  segment.first_mapped = first;
  segment.mapped_count = end - first;
  segment.size = bytes;
  chunks_.push_back({0, bytes});
}

char* VaReservation::slot_of(int pe) const { return first_slot_ + place_among(sharing_.pes, pe) * segment_.reserved; }

// Under a limit, a heap takes a third of the address space that is left, since the program and the other heap need
// some.
void VaReservation::reserve(u64 bytes) {
  const u64 slots = std::max<u64>(1, sharing_.pes.size()), most = std::max(backing_.capacity(), bytes);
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
  const u64 all = segment_.reserved * slots + alignment_;
  char* range = ranges_.emplace_back(backing_.reserve(all), all).data();
  first_slot_ = range + (round_up(address_bits(range), alignment_) - address_bits(range));
}

void VaReservation::allocate_fixed(u64 bytes) try {
  alignment_ = kGranule;
  segment_.reserved = round_up(bytes + sharing_.fixed_bytes, kGranule);
  ranges_.emplace_back(fixed_->allocate(segment_.reserved), segment_.reserved);
} catch (const Error& error) {
  throw Error("cannot have a GPU heap of ", size_text(sharing_.fixed_bytes), ": ", error.what(),
              "; set KSHMEM_GPU_HEAP_SIZE to less");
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
  segment_.copies.clear();
  segment_.lacks_atomics.clear();
  if (backing_.release_detaches()) pieces_.clear();
  detach_after(0);
  for (; ranges_.size() > 1; ranges_.pop_back()) fixed_->close(ranges_.back().data());
  if (ranges_.empty()) return;
  fixed_ != nullptr ? fixed_->free(ranges_[0].data()) : backing_.release(ranges_[0].data(), ranges_[0].size());
}

std::string VaReservation::create(u64 offset, u64 bytes, void* memory, Descriptor& file) {
  return attempt([&] {
    const u64 addresses = segment_.reserved - offset;
    const u64 free = std::min(memory != nullptr || fixed_ != nullptr ? bytes : backing_.available(), addresses);
    if (bytes > free) {
      const auto [needed, had] = distinct_size_texts(bytes, free);
      throw Error(needed, " more is needed and ", had, " is free",
                  fixed_ != nullptr ? " of a heap whose size is fixed at the start; raise KSHMEM_GPU_HEAP_SIZE"
                  : limited_ && free == addresses
                      ? " of the addresses that the heap took under ulimit -v; raise that, or set SHMEM_SYMMETRIC_SIZE"
                      : "");
    }
    if (fixed_ != nullptr && memory == nullptr) return;
    file = memory != nullptr ? backing_.adopt(segment_.base + offset, bytes, memory)
                             : backing_.create(segment_.base + offset, bytes);
    pieces_.emplace_back(segment_.base + offset, bytes);
  });
}

// A PE whose memory cannot be shared still takes part, with a descriptor that nobody can attach.
VaReservation::Offers VaReservation::exchange(const Descriptor& file, const std::string& handle) const {
  Offers offers{node_.exchange(file ? file.get() : Descriptor(memfd_create("kshmem", MFD_CLOEXEC)).get()), {}};
  if (sharing_.by_handles) offers.handles = node_.bootstrap().allgather(handle);
  return offers;
}

// Returns where that PE's copy begins.
char* VaReservation::attach(int pe, u64 offset, u64 bytes, const Offers& offers) {
  const bool by_file = fixed_ == nullptr && std::ranges::binary_search(node_.pes(), pe);
  if (!by_file && offers.handles[pe].empty()) throw Error("its memory cannot be shared");
  if (fixed_ != nullptr) return ranges_.emplace_back(fixed_->open(offers.handles[pe]), segment_.reserved).data();
  char* at = slot_of(pe) + offset;
  by_file ? backing_.attach(at, bytes, offers.files[place_among(node_.pes(), pe)].get())
          : backing_.attach_by_handle(at, bytes, offers.handles[pe]);
  pieces_.emplace_back(at, bytes);
  return slot_of(pe);
}

void VaReservation::probe_peers(u64 bytes, const Descriptor& file) {
  std::string handle;
  const std::string unshared = attempt([&] {
    if (fixed_ != nullptr) {
      if (sharing_.pes.size() > 1) handle = fixed_->export_handle(segment_.base);
    } else if (!file) {
      throw Error("this memory cannot be shared");
    } else if (reaches_other_nodes()) {
      handle = backing_.export_handle(segment_.base);
    }
  });
  const Offers offers = exchange(file, handle);
  std::string found;  // an Access for each of the PEs
  for (const int pe : sharing_.pes) {
    Sharing::Terms terms = sharing_.terms && pe != node_.my_pe() ? sharing_.terms(pe) : Sharing::Terms{};
    if (pe != node_.my_pe() && terms.access != Access::none) {
      const bool by_file = file && std::ranges::binary_search(node_.pes(), pe);
      terms.refusal = !by_file && !unshared.empty()
                          ? unshared
                          : attempt([&] { segment_.copies[pe] = attach(pe, 0, bytes, offers); });
    }
    if (!terms.refusal.empty()) rejections_[pe] = terms.refusal;
    found += static_cast<char>(terms.refusal.empty() ? terms.access : Access::none);
  }
  agree_on_peers(found);
  if (!sharing_.prove) return;
  for (const auto& [pe, failure] : sharing_.prove(segment_)) {
    rejections_[pe] = failure;
    found[place_among(sharing_.pes, pe)] = static_cast<char>(Access::none);
  }
  agree_on_peers(found);
}

// Two PEs count as mapped only if it works both ways, so that both ends choose the same path.
void VaReservation::agree_on_peers(std::string& found) {
  const std::vector<int>& pes = sharing_.pes;
  const std::vector<std::string> all = node_.bootstrap().allgather(found);
  const auto between = [&](std::size_t one, std::size_t other) {
    return static_cast<Access>(std::min(all[pes[one]][other], all[pes[other]][one]));
  };
  const std::size_t mine = place_among(pes, node_.my_pe());
  job_lacks_atomics_ = std::ranges::any_of(
      all, [](const std::string& theirs) { return theirs.find(static_cast<char>(Access::stores)) != theirs.npos; });
  segment_.lacks_atomics.assign(job_lacks_atomics_ ? all.size() : 0, false);
  for (std::size_t place = 0; place < pes.size(); ++place) {
    const Access access = between(mine, place);
    found[place] = static_cast<char>(access);
    if (access == Access::stores) segment_.lacks_atomics[pes[place]] = true;
    if (access != Access::none) continue;
    segment_.copies[pes[place]] = nullptr;
    rejections_.try_emplace(pes[place], "it cannot map this PE's memory");
  }

  // Each PE joins the first domain all of whose members it maps.
  std::vector<std::vector<std::size_t>> domains;
  for (std::size_t place = 0; place < pes.size(); ++place) {
    const auto takes_it = [&](const std::vector<std::size_t>& members) {
      return std::ranges::none_of(members, [&](std::size_t member) { return between(member, place) == Access::none; });
    };
    const auto domain = std::ranges::find_if(domains, takes_it);
    (domain != domains.end() ? *domain : domains.emplace_back()).push_back(place);
  }
  domain_.clear();
  for (const std::vector<std::size_t>& members : domains) {
    if (!std::ranges::binary_search(members, mine)) continue;
    for (const std::size_t member : members) domain_.push_back(pes[member]);
  }
}

std::string VaReservation::fill(u64 offset, u64 bytes, void* memory) {
  const u64 size = segment_.size;
  const std::size_t before = pieces_.size();
  Descriptor file;
  std::string handle, problem = create(offset, bytes, memory, file);
  const auto is_far = [&](int pe) { return maps(pe) && !std::ranges::binary_search(node_.pes(), pe); };
  if (problem.empty() && std::ranges::any_of(sharing_.pes, is_far))
    problem = attempt([&] { handle = backing_.export_handle(segment_.base + offset); });
  problem = node_.bootstrap().first_problem(problem);
  if (problem.empty()) {
    const Offers offers = sharing_.pes.empty() ? Offers{} : exchange(file, handle);
    problem = attempt([&] {
      for (const int pe : sharing_.pes) {
        if (pe != node_.my_pe() && maps(pe) && fixed_ == nullptr) attach(pe, offset, bytes, offers);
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
  std::erase_if(pieces_, [&](std::span<char> piece) {
    if (static_cast<u64>(piece.data() - first_slot_) % segment_.reserved != offset) return false;
    backing_.detach(piece.data(), piece.size());
    return true;
  });
}

void VaReservation::detach_after(std::size_t count) noexcept {
  for (; pieces_.size() > count; pieces_.pop_back()) backing_.detach(pieces_.back().data(), pieces_.back().size());
}

std::string VaReservation::rejection(int pe) const {
  if (const auto found = rejections_.find(pe); found != rejections_.end()) return found->second;
  return std::ranges::binary_search(node_.pes(), pe) ? "mapping was not asked for" : "it is on another node";
}

}  // namespace kshmem
