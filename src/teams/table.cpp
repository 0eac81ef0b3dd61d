#include "table.hpp"

#include <algorithm>

namespace kshmem {
namespace {

static_assert(kTeamSlots == 64, "a set of slots is one word");

bool evenly_spaced(const std::vector<int>& pes) {
  return pes.size() < 3 ||
         std::ranges::adjacent_find(pes, [&](int a, int b) { return b - a != pes[1] - pes[0]; }) == pes.end();
}

}  // namespace

TeamTable::TeamTable(const Node& node, const Segment& host_heap) : node_(node) {
  taken_ = u64{1} << kWorldSlot | u64{1} << kSharedSlot;
  teams_[kWorldSlot] = describe(0, 1, node.n_pes());
  // A team is a strided set. Where the node's PEs are none, the shared team is the run of them around this PE.
  const std::vector<int>& pes = node.pes();
  teams_[kSharedSlot] = evenly_spaced(pes)
                            ? describe(pes[0], pes.size() > 1 ? pes[1] - pes[0] : 1, static_cast<int>(pes.size()))
                            : describe(host_heap.near_first, 1, host_heap.near_count);
}

Team TeamTable::describe(int start, int stride, int size) const {
  Team team{start, size == 1 ? 1 : stride, size, 0, 1};
  team.rank = team.member(node_.my_pe());
  const auto node_of = [&](int member) { return node_.leaders()[team.pe(member)]; };
  int run = 1;
  while (run < size && node_of(run) == node_of(0)) ++run;
  bool even = size % run == 0;
  for (int member = run; even && member < size; ++member) even = node_of(member) == node_of(member - member % run);
  team.node_size = even ? run : 1;
  return team;
}

u64 TeamTable::free_slots() const {
  const std::lock_guard lock(mutex_);
  return ~taken_;
}

bool TeamTable::hold(u32 slot) {
  const std::lock_guard lock(mutex_);
  return (std::exchange(taken_, taken_ | u64{1} << slot) >> slot & 1) == 0;
}

void TeamTable::fill(u32 slot, const Team& team, int contexts_promised) {
  const std::lock_guard lock(mutex_);
  teams_[slot] = team;
  promised_[slot] = contexts_promised;
}

void TeamTable::release(u32 slot) {
  const std::lock_guard lock(mutex_);
  teams_[slot] = {};
  taken_ &= ~(u64{1} << slot);
  std::erase_if(contexts_, [&](const auto& context) { return context.second == slot; });
}

u64 TeamTable::create_context(u32 slot) {
  const std::lock_guard lock(mutex_);
  return contexts_.emplace(++last_context_ << 8 | (slot + 1), slot).first->first;
}

bool TeamTable::destroy_context(u64 handle) {
  const std::lock_guard lock(mutex_);
  return contexts_.erase(handle) != 0;
}

}  // namespace kshmem
