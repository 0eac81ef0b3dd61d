#include "heap.hpp"

#include <algorithm>
#include <bit>

#include "src/diagnostics/settings.hpp"
#include "src/support/pages.hpp"

namespace kshmem {
namespace {

constexpr u64 kUnit = 256;  // what GPU allocators give; it also keeps two objects out of one cache line
constexpr u64 kLargestStep = u64{256} << 20;
constexpr u64 kBeyondAnyMachine = u64{1} << 60;

}  // namespace

Heap::Heap(Segment& segment, Backing& backing, const Node& node, u64 head, u64 initial, Sharing sharing) try
    : segment_(segment),
      backing_(backing),
      reservation_(segment, backing, node, round_up(head + initial + kGranule, kGranule), std::move(sharing)),
      allocator_(head, kUnit) {
  allocator_.extend_to(segment.size);
} catch (const Error& error) {
  if (initial == 0) throw;
  throw Error("cannot start with the heap of ", size_text(initial), " that ", variable_for("SHMEM_SYMMETRIC_SIZE"),
              " asks for: ", error.what(), ". Without that variable, the heap grows on demand");
}

// Another PE may be the one that lacks room, or something other than room may be lacking.
std::string Heap::refusal(u64 bytes, u64 alignment, const std::string& problem) const {
  const u64 largest = allocator_.largest_block(alignment, reservation_.room() / kGranule * kGranule);
  if (largest >= bytes) return text("asked for ", size_text(bytes), ", and the heap cannot grow (", problem, ")");
  const auto [asked, free] = distinct_size_texts(bytes, largest);
  return text("asked for ", asked, ", but only ", free, " is free for this PE in one piece (", problem, ")");
}

char* Heap::allocate(u64 bytes, u64 alignment) {
  if (!std::has_single_bit(alignment) || alignment > kMaxAlignment) {
    throw Error("alignment ", alignment, " is not a power of two up to ", size_text(kMaxAlignment));
  }
  if (alignment > kGranule && alignment > reservation_.common_alignment()) {
    throw Error("alignment ", alignment, " is more than the ", size_text(reservation_.common_alignment()),
                backing_.fixed() != nullptr ? " that a heap of fixed size has"
                                            : " that the heap has room for under ulimit -v; raise that");
  }
  for (;;) {
    if (const auto offset = allocator_.allocate(bytes, alignment)) return segment_.base + *offset;
    // Growing takes milliseconds, so small requests double the heap. If that much is not there, the least will do.
    const u64 least = round_up(allocator_.shortfall(std::min(bytes, kBeyondAnyMachine), alignment), kGranule);
    const u64 ample = std::max(least, std::min(segment_.size.load(), kLargestStep));
    std::string problem = reservation_.grow(ample);
    if (!problem.empty() && least < ample) problem = reservation_.grow(least);
    if (!problem.empty()) throw Error(refusal(bytes, alignment, problem));
    allocator_.extend_to(segment_.size);
  }
}

Chunk Heap::set_aside(u64 bytes) {
  const std::string problem = reservation_.grow(round_up(bytes, kGranule));
  if (!problem.empty()) throw Error("the heap cannot grow by ", size_text(bytes), ": ", problem);
  allocator_.skip_to(segment_.size);
  return reservation_.chunks().back();
}

char* Heap::adopt(void* memory, u64 bytes, const void* preferred) {
  std::optional<u64> offset = address_bits(preferred) - address_bits(segment_.base);
  if (*offset % kGranule != 0 || !guests_.allocate_at(*offset, bytes)) offset = guests_.allocate(bytes, kGranule);
  const u64 end = segment_.size;
  const std::string problem = reservation_.fill(offset.value_or(end), bytes, memory);
  if (!problem.empty()) {
    if (offset) guests_.release(*offset);
    throw Error(problem);
  }
  if (offset) return segment_.base + *offset;
  allocator_.skip_to(end + bytes);
  guests_.append(end, bytes);
  return segment_.base + end;
}

bool Heap::adopted(const void* block, u64 bytes) const {
  return guests_.size_of(address_bits(block) - address_bits(segment_.base)) == bytes;
}

void Heap::disown(const void* block) {
  const u64 offset = address_bits(block) - address_bits(segment_.base);
  guests_.release(offset);
  reservation_.vacate(offset);
}

u64 Heap::offset_of_block(const void* block) const {
  const u64 offset = address_bits(block) - address_bits(segment_.base);
  if (!allocator_.size_of(offset))
    throw Refusal(Refusal::argument, block, " is not the start of an allocation; was it freed already?");
  return offset;
}

u64 Heap::size_of(const void* block) const { return allocator_.size_of(offset_of_block(block)).value_or(0); }

void Heap::release(const void* block) { allocator_.release(offset_of_block(block)); }

bool Heap::resize(const void* block, u64 bytes) { return allocator_.resize(offset_of_block(block), bytes); }

}  // namespace kshmem
