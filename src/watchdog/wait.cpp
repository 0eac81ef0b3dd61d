#include "wait.hpp"

#include <vector>

#include "src/support/text.hpp"
#include "src/teams/internal_collective.hpp"

namespace kshmem {
namespace {

constexpr std::size_t kMostNamed = 8;

std::string hex(u64 number) { return text("0x", std::hex, number); }

// See Watch::shape.
struct Shape {
  u32 bits;

  u32 size() const { return bits >> 4 & 15; }
  const char* comparison() const { return std::array{"==", "!=", ">", "<=", "<", ">="}[(bits & 15) % 6]; }
  std::string value(u64 word) const {
    const u32 unused = (64 - 8 * size()) % 64;
    return (bits >> 8 & 1) != 0 ? text(static_cast<long long>(word << unused) >> unused)
                                : text(word << unused >> unused);
  }
};

const char* heap_name(u32 space) { return space == kGpuHeap ? "the GPU heap" : "the host heap"; }

}  // namespace

u32 Wait::root_rank() const {
  switch (stall.kind()) {
    case Stall::operations: return 3;
    case Stall::word:
    case Stall::words:
    case Stall::round: return 2;
    case Stall::lock: return 1;
    default: return 0;
  }
}

std::string awaited(const Stall& stall) {
  const Shape shape{stall.detail()};
  switch (stall.kind()) {
    case Stall::word:
      return text("the ", shape.size(), "-byte word at ", hex(stall.subject), " to be ", shape.comparison(), ' ',
                  shape.value(stall.wanted), "; it holds ", shape.value(stall.seen));
    case Stall::words:
      return text("any of the ", stall.seen, " words of ", shape.size(), " bytes at ", hex(stall.subject), " to be ",
                  shape.comparison(), " its value; none is");
    case Stall::lock:
      return text("the lock at ", hex(stall.subject), "; it is held, and this caller is number ",
                  static_cast<u32>(stall.wanted - stall.seen), " in the queue",
                  stall.detail() != 0 ? ", or has moved up since it looked" : "");
    case Stall::round:
      return text("round ", stall.wanted, " of plan ", hex(stall.subject),
                  ", which may not have been fired, or be at its gate");
    case Stall::warps: return "the other warps of its group";
    case Stall::team_rendezvous: return text(stall.wanted, " PEs to come with the team's id; ", stall.seen, " have");
    case Stall::operations: return "this PE's operations to complete";
    case Stall::kernels: return "this PE's kernels to end";
    case Stall::driver: return "the GPU's driver to set this PE up; other processes may be holding the GPU";
    default: return "the other PEs to come to the same call";
  }
}

std::string describe(CollSignature signature) {
  const auto root = static_cast<u32>(signature.root());
  switch (static_cast<InternalCollective>(signature.internal())) {
    case InternalCollective::none: break;
    case InternalCollective::allocate:
      return text(" of ", signature.amount(), " bytes", root >> 2 > 1 ? text(" aligned to ", root >> 2) : "");
    case InternalCollective::free:
      return text(" of the block at offset ", offset_of(signature.amount()), " of ",
                  heap_name(space_of(signature.amount())));
    case InternalCollective::resize:
      return text(" of the block at offset ", root, " to ", signature.amount(), " bytes");
    case InternalCollective::disown: return text(" of ", signature.amount(), " bytes");
    default: return {};
  }
  if (is_sync(signature.pattern()) || signature.pattern() == Pattern::collect) return {};
  return text(" of ", signature.amount(), " bytes",
              signature.pattern() == Pattern::broadcast ? text(" from root ", root) : "");
}

std::string name_pes(std::span<const int> pes, std::size_t count) {
  pes = pes.first(std::min(pes.size(), kMostNamed));
  std::string names = count == 1 ? "PE " : "PEs ";
  for (std::size_t i = 0; i < pes.size(); ++i) names += text(i == 0 ? "" : i + 1 == count ? " and " : ", ", pes[i]);
  return count > pes.size() ? text(names, " and ", count - pes.size(), " more") : names;
}

std::string name_members(const Team& team) {
  std::vector<int> pes;
  while (pes.size() < std::min<std::size_t>(team.size, kMostNamed))
    pes.push_back(team.pe(static_cast<int>(pes.size())));
  return name_pes(pes, static_cast<std::size_t>(team.size));
}

}  // namespace kshmem
